//! What follows `--` for the languages of the C family: OpenCL's build options and a few of clang's.

use super::error::Error;
use super::language::Language;
use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};
use shadercache_model::{FilePath, Word};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DebugInfo {
    #[default]
    None,
    Lines,
    Full,
}

/// Each group keeps its order only where the order matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelOptions {
    /// `-DNAME=VALUE` and `-UNAME`.
    pub macros: Vec<BString>,
    pub folders: Vec<FilePath>,
    /// The files of `-include`.
    pub includes: Vec<FilePath>,
    /// `-W` flags.
    pub warnings: Vec<String>,
    pub switches: BTreeSet<String>,
    /// The value of `-cl-std=` or `-std=`.
    pub standard: Option<String>,
    /// The items of `-cl-ext=`.
    pub extensions: Vec<String>,
    /// The character after `-O`, unless it is the default, 2.
    pub level: Option<char>,
    pub debug: DebugInfo,
    /// Whether `-triple` chose SPIR with 32-bit pointers.
    pub narrow: bool,
    /// The file name of `-s`.
    pub source_name: Option<BString>,
    /// The `include` folder of a CUDA toolkit.
    pub toolkit_headers: Option<FilePath>,
}

const OPENCL_SWITCHES: &[&str] = &[
    "-cl-single-precision-constant",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-unsafe-math-optimizations",
    "-cl-uniform-work-group-size",
    "-cl-denorms-are-zero",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
];
/// They change nothing, or ask for what is always done.
const DROPPED: &[&str] = &[
    "-cl-kernel-arg-info",
    "-cl-no-subgroup-ifp",
    "-cl-strict-aliasing",
    "-spir-std=1.0",
    "-spir-std=1.2",
];
const OPENCL_C: &[&str] = &["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0"];
const OPENCL_CPP: &[&str] = &["CLC++1.0", "CLC++2021"];
const CPP: &[&str] = &["c++11", "c++14", "c++17", "c++20", "c++23"];

impl KernelOptions {
    pub(super) fn read(words: &[&BStr], language: Language) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut rest = words.iter().copied();
        let mut disabled = false;
        while let Some(word) = rest.next() {
            let mut value = || rest.next().ok_or_else(|| Error::MissingValue(word.into()));
            let text = word.to_str().unwrap_or_default();
            disabled |= text == "-cl-opt-disable";
            let known = options.read_level(text, language)
                || (language.has_preprocessor() && options.read_common(word, &mut value)?)
                || (language.is_opencl() && options.read_opencl(text, &mut value)?)
                || (language == Language::Cuda && options.read_cuda(text, &mut value)?);
            if !known {
                return Err(Error::UnknownOption { option: word.into(), language });
            }
        }
        if disabled {
            options.level = Some('0');
        }
        Ok(options)
    }

    fn read_level(&mut self, word: &str, language: Language) -> bool {
        match word {
            "-O2" => self.level = None,
            "-O0" | "-O1" | "-O3" | "-Os" => self.level = word.chars().last(),
            _ => return word == "-cl-opt-disable" && language.is_opencl(),
        }
        true
    }

    fn read_common<'a>(
        &mut self,
        word: &'a BStr,
        value: &mut impl FnMut() -> Result<&'a BStr, Error>,
    ) -> Result<bool, Error> {
        let (flag, joined) = word.split_at(word.len().min(2));
        let mut operand = || if joined.is_empty() { value() } else { Ok(joined.as_bstr()) };
        match (flag, word.to_str().unwrap_or_default()) {
            (b"-D", _) => {
                let definition = operand()?.trim_ascii_start();
                let default: &[u8] = if definition.contains(&b'=') { b"" } else { b"=1" };
                self.macros.push([flag, definition, default].concat().into());
            }
            (b"-U", _) => self.macros.push([flag, operand()?].concat().into()),
            (b"-I", _) => self.folders.push(operand()?.into()),
            (_, "-include") => self.includes.push(value()?.into()),
            (_, "-w") => drop(self.switches.insert("-w".into())),
            (b"-W", name) if name.len() > 2 && !name.contains([',', ' ']) => {
                self.warnings.push(name.into());
            }
            (_, "-g") => self.debug = DebugInfo::Full,
            (_, "-gline-tables-only" | "-profiling" | "-coverage") => self.debug = DebugInfo::Lines,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read_opencl<'a>(
        &mut self,
        word: &str,
        value: &mut impl FnMut() -> Result<&'a BStr, Error>,
    ) -> Result<bool, Error> {
        match word.split_once('=').unwrap_or((word, "")) {
            ("-cl-std", name) => {
                let name = if name.eq_ignore_ascii_case("CLC++") { OPENCL_CPP[0] } else { name };
                self.standard = Some(one_of("-cl-std", name, &[OPENCL_C, OPENCL_CPP].concat())?);
            }
            ("-cl-ext", list) => {
                let signed = |name: &str| {
                    [if name.starts_with(['+', '-']) { "" } else { "+" }, name].concat()
                };
                self.extensions.extend(list.split(',').filter(|n| !n.is_empty()).map(signed));
            }
            ("-s", "") => {
                let name = value()?.rsplit(|c| b"/\\".contains(c)).next().filter(|n| !n.is_empty());
                self.source_name = name.map(Into::into).or(self.source_name.take());
            }
            ("-triple", "") => {
                let triple = value()?.to_str_lossy();
                let architecture = triple.split('-').next().unwrap_or_default();
                self.narrow = one_of("-triple", architecture, &["spir", "spir64"])? == "spir";
            }
            ("-target-triple", "") => drop(value()?),
            ("-x", "") => drop(one_of("-x", &value()?.to_str_lossy(), &["spir"])?),
            _ => match OPENCL_SWITCHES.iter().find(|known| **known == word) {
                Some(switch) => drop(self.switches.insert(switch.to_string())),
                None => return Ok(DROPPED.contains(&word)),
            },
        }
        Ok(true)
    }

    fn read_cuda<'a>(
        &mut self,
        word: &str,
        value: &mut impl FnMut() -> Result<&'a BStr, Error>,
    ) -> Result<bool, Error> {
        match word.split_once('=').unwrap_or((word, "")) {
            ("-std", name) => self.standard = Some(one_of("-std", name, CPP)?),
            ("-default-device", "") => self.macros.push("-D__SHADERCACHE_DEFAULT_DEVICE=1".into()),
            ("-ffast-math", "")
            | ("-ffp-contract", "off")
            | ("-fdenormal-fp-math-f32", "preserve-sign") => {
                self.switches.insert(word.into());
            }
            ("-toolkit-headers", "") => self.toolkit_headers = Some(value()?.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The normal spelling, which reads back as these options.
    pub(super) fn words(&self, language: Language) -> Vec<Word> {
        let text = |text: &str| Word::Text(text.into());
        let mut words: Vec<_> = self.macros.iter().cloned().map(Word::Text).collect();
        words.extend(self.folders.iter().flat_map(|f| [text("-I"), Word::Folder(f.clone())]));
        words.extend(self.includes.iter().flat_map(|f| [text("-include"), Word::File(f.clone())]));
        let toolkit = self.toolkit_headers.iter().cloned();
        words.extend(toolkit.flat_map(|f| [text("-toolkit-headers"), Word::Folder(f)]));
        words.extend(self.switches.iter().map(|switch| text(switch)));
        words.extend(self.warnings.iter().map(|warning| text(warning)));
        let flag = if language == Language::Cuda { "-std" } else { "-cl-std" };
        words.extend(self.standard.as_ref().map(|standard| text(&format!("{flag}={standard}"))));
        words.extend(self.extensions.iter().map(|item| text(&format!("-cl-ext={item}"))));
        words.extend(self.level.map(|level| text(&format!("-O{level}"))));
        match self.debug {
            DebugInfo::None => {}
            DebugInfo::Lines => words.push(text("-gline-tables-only")),
            DebugInfo::Full => words.push(text("-g")),
        }
        if self.narrow {
            words.extend([text("-triple"), text("spir")]);
        }
        words.extend(self.source_name.iter().flat_map(|n| [text("-s"), Word::Text(n.clone())]));
        words
    }
}

fn one_of(flag: &'static str, value: &str, known: &[&str]) -> Result<String, Error> {
    let found = known.iter().find(|name| name.eq_ignore_ascii_case(value));
    found.map(ToString::to_string).ok_or_else(|| Error::value(flag, value, known.join(", ")))
}

/// Splits a build string as OpenCL does: at spaces and tabs, outside double quotes. A backslash
/// disarms the quote after it, and stays.
pub fn split_build_string(text: &[u8]) -> Vec<BString> {
    let mut words = vec![BString::default()];
    let (mut quoted, mut escaped) = (false, false);
    for &byte in text {
        match byte {
            b'"' if !escaped => quoted = !quoted,
            b' ' | b'\t' if !quoted => words.push(BString::default()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(byte)),
        }
        escaped = byte == b'\\';
    }
    words.retain(|word| !word.is_empty());
    words
}
