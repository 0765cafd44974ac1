//! The keys and values of a TOML manifest.

use super::group::Problem;
use super::job::merge_args;
use serde::{Deserialize, Deserializer, de::Error};
use std::collections::BTreeMap;
use std::path::PathBuf;
use toml::{Spanned, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub out_dir: Option<PathBuf>,
    #[serde(default)]
    pub defaults: Table,
    #[serde(default)]
    pub shader: Vec<Spanned<Table>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    pub source: Option<Values>,
    pub entry: Option<Values>,
    pub target: Option<Values>,
    pub stage: Option<String>,
    pub compiler: Option<String>,
    pub output: Option<String>,
    pub include: Vec<PathBuf>,
    pub args: Vec<String>,
    pub defines: BTreeMap<Macro, Text>,
    pub matrix: BTreeMap<Macro, Values>,
    pub exclude: Vec<BTreeMap<String, Text>>,
    pub then: Option<Vec<Step>>,
}

/// A further program, whose source is the output of the one before it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub compiler: String,
    pub entry: Option<String>,
    pub target: Option<String>,
    pub stage: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Macro(pub String);

impl TryFrom<String> for Macro {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self, Problem> {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word && name.starts_with(|c: char| !c.is_ascii_digit()) {
            Ok(Self(name))
        } else {
            Err(Problem::unknown(&name, "a macro's name"))
        }
    }
}

/// A string, a number, or a boolean as 1 or 0.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = Problem;

    fn try_from(value: Value) -> Result<Self, Problem> {
        Ok(Self(match value {
            Value::String(text) => text,
            Value::Boolean(on) => u8::from(on).to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            other => {
                let kind = other.type_str();
                let text = format!("expected text, a number or a boolean, not this {kind}");
                return Err(Problem::Toml(text));
            }
        }))
    }
}

/// One value, or a list that is not empty.
#[derive(Clone)]
pub struct Values(pub Vec<String>);

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(input)? {
            Value::Array(values) if values.is_empty() => {
                return Err(Error::custom("the list is empty"));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        let texts = values.into_iter().map(|value| Text::try_from(value).map(|text| text.0));
        texts.collect::<Result<_, _>>().map(Self).map_err(Error::custom)
    }
}

impl Table {
    /// Lists and tables add to the defaults; the other keys replace them.
    pub fn over(self, defaults: &Self) -> Self {
        let mut defaults = defaults.clone();
        defaults.matrix.retain(|name, _| !self.defines.contains_key(name));
        Self {
            source: self.source.or(defaults.source),
            entry: self.entry.or(defaults.entry),
            target: self.target.or(defaults.target),
            stage: self.stage.or(defaults.stage),
            compiler: self.compiler.or(defaults.compiler),
            output: self.output.or(defaults.output),
            include: [self.include, defaults.include].concat(),
            args: merge_args(defaults.args, &self.args),
            defines: defaults.defines.into_iter().chain(self.defines).collect(),
            matrix: defaults.matrix.into_iter().chain(self.matrix).collect(),
            exclude: [defaults.exclude, self.exclude].concat(),
            then: self.then.or(defaults.then),
        }
    }
}
