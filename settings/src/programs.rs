//! The table `[programs.NAME]`.

use std::collections::BTreeMap;

/// How the program with one file name is cached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramSettings {
    /// The known compiler that it is. With none, it is cached as by `exec`.
    pub like: Option<String>,
    /// Variables that it sees and that are keyed, beside the usual ones.
    pub variables: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramsError {
    #[error("programs: each program needs a table, such as [programs.NAME]")]
    NoTable,
    #[error("programs.{0}: give the program's file name, without its folder")]
    Path(String),
    #[error("programs.{0}: `{1}` is not `like` or `variables`; a name with a dot needs quotes")]
    UnknownKey(String, String),
    #[error("programs.{0}: `like` takes a compiler's name")]
    Like(String),
    #[error("programs.{0}: `variables` takes a list of names, without values")]
    Variables(String),
}

pub fn read(programs: &toml::Value) -> Result<BTreeMap<String, ProgramSettings>, ProgramsError> {
    let programs = programs.as_table().ok_or(ProgramsError::NoTable)?;
    programs.iter().map(|(name, table)| Ok((name.clone(), read_one(name, table)?))).collect()
}

fn read_one(name: &str, table: &toml::Value) -> Result<ProgramSettings, ProgramsError> {
    if name.contains('/') {
        return Err(ProgramsError::Path(name.into()));
    }
    let mut program = ProgramSettings::default();
    for (key, value) in table.as_table().ok_or(ProgramsError::NoTable)? {
        match key.to_ascii_lowercase().as_str() {
            "like" => {
                let like = value.as_str().ok_or_else(|| ProgramsError::Like(name.into()))?;
                program.like = Some(like.into());
            }
            "variables" => {
                let variable = |item: &toml::Value| {
                    item.as_str().filter(|text| is_variable_name(text)).map(String::from)
                };
                let names = value.as_array().and_then(|list| list.iter().map(variable).collect());
                program.variables = names.ok_or_else(|| ProgramsError::Variables(name.into()))?;
            }
            _ => return Err(ProgramsError::UnknownKey(name.into(), key.clone())),
        }
    }
    Ok(program)
}

pub fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(['=', '\0'])
}
