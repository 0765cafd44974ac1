//! The options of llvm-spirv, which translates LLVM IR to SPIR-V.

use super::error::Error;
use super::target::Version;
use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The last occurrence wins. With the value that equals leaving the flag out, if one does.
    Choice(&'static [&'static str], Option<&'static str>),
    Extensions,
    Intrinsics,
    /// On whenever it is present, even with `=false`.
    Presence,
    /// Has an effect only when SPIR-V is translated back.
    Reverse,
}

const BOOLEAN: &[&str] = &["true", "false"];
const VERSIONS: &[&str] = &["1.0", "1.1", "1.2", "1.3", "1.4", "1.5", "1.6"];
const DEBUG_KINDS: &[&str] =
    &["legacy", "ocl-100", "nonsemantic-shader-100", "nonsemantic-shader-200"];
const MAX_VERSION: &str = "--spirv-max-version";
const MEM2REG: &str = "--spirv-mem2reg";
const EXT_INST: &str = "--spirv-ext-inst";
const REPLACE_FMULADD: &str = "--spirv-replace-fmuladd-with-ocl-mad";
const TYPE_STRINGS: &str = "--preserve-ocl-kernel-arg-type-metadata-through-string";

const TABLE: &[(&str, Kind)] = &[
    (MAX_VERSION, Kind::Choice(VERSIONS, None)),
    (MEM2REG, Kind::Choice(BOOLEAN, None)),
    (EXT_INST, Kind::Choice(&["none", "OpenCL.std"], None)),
    (REPLACE_FMULADD, Kind::Choice(BOOLEAN, Some("true"))),
    (TYPE_STRINGS, Kind::Presence),
    ("--spirv-ext", Kind::Extensions),
    ("--spirv-fp-contract", Kind::Choice(&["on", "off", "fast"], Some("on"))),
    ("--spirv-allow-unknown-intrinsics", Kind::Intrinsics),
    ("--spirv-allow-extra-diexpressions", Kind::Choice(BOOLEAN, Some("false"))),
    ("--spirv-debug-info-version", Kind::Choice(DEBUG_KINDS, Some("ocl-100"))),
    ("--spirv-preserve-auxdata", Kind::Choice(BOOLEAN, Some("false"))),
    ("--spirv-emit-function-ptr-addr-space", Kind::Presence),
    ("--spirv-gen-kernel-arg-name-md", Kind::Reverse),
    ("--spirv-target-env", Kind::Reverse),
    ("--spirv-builtin-format", Kind::Reverse),
    ("--spec-const", Kind::Reverse),
];

/// Finds a word's flag, which may have one dash or two, and its value.
fn find(word: &BStr) -> Option<(&'static str, Kind, Option<&str>)> {
    let word = word.to_str().ok()?.strip_prefix('-')?;
    let word = word.strip_prefix('-').unwrap_or(word);
    let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
    TABLE.iter().find(|row| row.0[2..] == *name).map(|&(flag, kind)| (flag, kind, value))
}

pub(super) fn knows(word: &BStr) -> bool {
    find(word).is_some()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TranslatorOptions {
    chosen: BTreeMap<String, String>,
    /// What the last `+all` or `-all` said. An extension that is refused differs from one unset.
    all_extensions: Option<char>,
    extensions: BTreeMap<String, char>,
    /// Prefixes of names. The empty one allows all.
    intrinsics: BTreeSet<String>,
}

impl TranslatorOptions {
    /// Reads words that the translator [`knows`]. Also returns the flags that have no effect.
    pub(super) fn read(words: &[&BStr]) -> Result<(Self, Vec<&'static str>), Error> {
        let (mut options, mut idle) = (Self::default(), Vec::new());
        let found: Vec<_> = words.iter().filter_map(|word| find(word)).collect();
        let count = |flag| found.iter().filter(|row| row.0 == flag).count();
        if count(EXT_INST) > 0 && count(EXT_INST) + count(REPLACE_FMULADD) > 1 {
            return Err(Error::Conflict(
                "--spirv-ext-inst is given once, and without --spirv-replace-fmuladd-with-ocl-mad",
            ));
        }
        for (flag, kind, value) in found {
            match kind {
                Kind::Choice(values, default) => options.choose(flag, values, default, value)?,
                Kind::Extensions => options.add_extensions(value.unwrap_or_default())?,
                Kind::Intrinsics => {
                    options.intrinsics.extend(value.unwrap_or_default().split(',').map(Into::into));
                }
                Kind::Presence => drop(options.chosen.insert(flag.into(), "true".into())),
                Kind::Reverse => idle.push(flag),
            }
        }
        Ok((options, idle))
    }

    fn choose(
        &mut self,
        flag: &'static str,
        values: &'static [&'static str],
        default: Option<&str>,
        value: Option<&str>,
    ) -> Result<(), Error> {
        let value = value.or((values == BOOLEAN).then_some("true"));
        let value = value.ok_or_else(|| Error::MissingValue(flag.into()))?;
        let known = values.iter().find(|known| **known == value);
        let known = known.ok_or_else(|| Error::value(flag, value, values.join(", ")))?;
        if default == Some(value) {
            self.chosen.remove(flag);
        } else {
            self.chosen.insert(flag.into(), known.to_string());
        }
        Ok(())
    }

    fn add_extensions(&mut self, list: &str) -> Result<(), Error> {
        for item in list.split(',') {
            let sign = item.chars().next().filter(|sign| matches!(sign, '+' | '-'));
            match sign.map(|sign| (sign, &item[1..])) {
                Some((sign, "all")) => {
                    self.all_extensions = Some(sign);
                    self.extensions.clear();
                }
                Some((sign, name)) if name.starts_with("SPV_") => {
                    self.extensions.insert(name.into(), sign);
                }
                _ => {
                    return Err(Error::value(
                        "--spirv-ext",
                        item,
                        "+SPV_NAME, -SPV_NAME, +all or -all",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Fills in the choices that differ from the translator's own defaults.
    pub(super) fn settle(
        &mut self,
        opencl: Version,
        debug: bool,
        optimise: bool,
    ) -> Result<(), Error> {
        // Debug info is announced with OpModuleProcessed, which SPIR-V 1.0 lacks.
        let least = if opencl == Version(2, 2) { "1.2" } else { VERSIONS[usize::from(debug)] };
        if *self.chosen.entry(MAX_VERSION.into()).or_insert(least.into()) == "1.0" && debug {
            return Err(Error::Conflict("debug info needs --spirv-max-version=1.1 or later"));
        }
        self.chosen.entry(MEM2REG.into()).or_insert(optimise.to_string());
        self.chosen.insert(TYPE_STRINGS.into(), "true".into());
        Ok(())
    }

    pub fn args(&self) -> Vec<String> {
        let mut args: Vec<_> = self.chosen.iter().map(|(flag, v)| format!("{flag}={v}")).collect();
        let all = self.all_extensions.map(|sign| format!("{sign}all"));
        let named = self.extensions.iter().map(|(name, sign)| format!("{sign}{name}"));
        let extensions: Vec<_> = all.into_iter().chain(named).collect();
        if !extensions.is_empty() {
            args.push(format!("--spirv-ext={}", extensions.join(",")));
        }
        let intrinsics = self.intrinsics.iter();
        args.extend(intrinsics.map(|name| format!("--spirv-allow-unknown-intrinsics={name}")));
        args
    }
}
