//! One line of a ShaderMake config, after its braces have been expanded.

use super::group::Problem;
use super::shadermake_options::{SHADER_MODEL, shader_model};
use shadercache_model::{FilePath, resolved};
use std::path::Path;

const PROFILES: [&str; 9] = ["vs", "ps", "gs", "hs", "ds", "cs", "ms", "as", "lib"];

#[derive(Default)]
pub struct LineOptions {
    pub source: String,
    pub profile: String,
    pub entry: String,
    pub defines: Vec<String>,
    pub level: Option<u8>,
    pub model: Option<(u16, u16)>,
    pub for_dxil: Vec<String>,
    pub for_spirv: Vec<String>,
    folder: Option<String>,
    suffix: String,
}

impl LineOptions {
    pub fn read(line: &str) -> Result<Self, Problem> {
        let mut words = words(line).into_iter();
        let source = words.next().ok_or(Problem::Syntax("the line names no shader"))?;
        let mut options = Self { source: path(&source)?, entry: "main".into(), ..Self::default() };
        while let Some(word) = words.next() {
            let split = if word.starts_with("--") {
                word.split_once('=')
            } else {
                word.split_at_checked(2)
            };
            let (flag, joined) = split.unwrap_or((&word, ""));
            let mut value = || match joined {
                "" => words.next().ok_or_else(|| Problem::MissingValue(flag.into())),
                _ => Ok(joined.to_owned()),
            };
            match flag {
                "-T" | "--profile" => options.profile = value()?,
                "-E" | "--entryPoint" => options.entry = value()?,
                "-D" | "--define" => options.defines.push(value()?),
                "-o" | "--output" => options.folder = Some(path(&value()?)?),
                "-s" | "--outputSuffix" => options.suffix = value()?,
                "-O" | "--optimization" => {
                    let level = value()?;
                    let unknown = |_| Problem::unknown(&level, "an optimisation level");
                    options.level = Some(level.parse().map_err(unknown)?);
                }
                "-m" | "--shaderModel" => {
                    let model = value()?;
                    let unknown = || Problem::unknown(&model, SHADER_MODEL);
                    options.model = Some(shader_model(&model).ok_or_else(unknown)?);
                }
                "--compilerOptionsDXIL" => options.for_dxil.push(value()?),
                "--compilerOptionsSPIRV" => options.for_spirv.push(value()?),
                _ => return Err(Problem::unknown(&word, "an option of a config line")),
            }
        }
        match options.profile.as_str() {
            "" => Err(Problem::Syntax("the line has no profile, such as `-T cs`")),
            profile if PROFILES.contains(&profile) => Ok(options),
            other => Err(Problem::unknown(other, "a profile")),
        }
    }

    /// The path in the output folder that all permutations share, without the extension.
    pub fn shader_name(&self, flatten: bool) -> String {
        // No `..` leads out of the output folder.
        let source = resolved(b"/", self.source.as_bytes()).to_string();
        let mut stem = Path::new(&source[1..]).with_extension("");
        if flatten || self.folder.is_some() {
            let folder = Path::new(self.folder.as_deref().unwrap_or_default());
            stem = folder.join(stem.file_name().unwrap_or_default());
        }
        let entry = if self.entry == "main" { String::new() } else { format!("_{}", self.entry) };
        format!("{}{entry}{}", stem.display(), self.suffix)
    }
}

/// Configs are often written on Windows.
fn path(word: &str) -> Result<String, Problem> {
    let path = FilePath::from_windows(word.as_bytes());
    Ok(path.ok_or_else(|| Problem::unknown(word, "a path"))?.to_string())
}

/// Splits at blanks outside double quotes. Backslashes are part of paths.
fn words(line: &str) -> Vec<String> {
    let mut quoted = false;
    let words = line.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}
