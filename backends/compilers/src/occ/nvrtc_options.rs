//! NVRTC's options, put into the words that [`super::KernelOptions`] reads.

use super::error::Error;
use bstr::{BString, ByteSlice};

#[derive(Default)]
pub(super) struct NvrtcOptions {
    /// Such as `sm_86`.
    pub architecture: Option<String>,
    pub max_registers: Option<u8>,
    /// All other options.
    pub words: Vec<BString>,
}

enum Meaning {
    /// These words, none if it changes nothing here.
    Words(&'static [&'static str]),
    /// This flag, and the value as the next word.
    Flag(&'static str),
    /// With this value, `true` or `false`, it is that word. The other value is the default.
    Choice(&'static str, &'static str),
    /// It changes nothing here, whatever its value.
    IdleValue,
    Architecture,
    MaxRegisters,
    Standard,
}

use Meaning::{Architecture, Choice, Flag, IdleValue, MaxRegisters, Standard, Words};

/// The names are without their one or two dashes.
const OPTIONS: &[(&str, Meaning)] = &[
    ("gpu-architecture arch", Architecture),
    ("maxrregcount", MaxRegisters),
    ("std", Standard),
    ("define-macro D", Flag("-D")),
    ("undefine-macro U", Flag("-U")),
    ("include-path I", Flag("-I")),
    ("pre-include include", Flag("-include")),
    ("toolkit-headers", Flag("-toolkit-headers")),
    ("device-as-default-execution-space", Words(&["-default-device"])),
    ("use_fast_math", Words(&["-ffast-math"])),
    ("disable-warnings", Words(&["-w"])),
    ("device-debug G", Words(&["-g"])),
    ("generate-line-info lineinfo", Words(&["-gline-tables-only"])),
    ("fmad", Choice("false", "-ffp-contract=off")),
    ("ftz", Choice("true", "-fdenormal-fp-math-f32=preserve-sign")),
    // Precise division and roots serve where approximate ones are allowed.
    ("prec-div prec-sqrt dopt diag-suppress builtin-move-forward", IdleValue),
    ("builtin-initializer-list split-compile", IdleValue),
    (
        "restrict extra-device-vectorization device-int128 minimal no-source-include \
         no-display-error-number no-err-no Wno-deprecated-gpu-targets rdc=false \
         relocatable-device-code=false",
        Words(&[]),
    ),
];

impl NvrtcOptions {
    /// A value follows `=`, or is the next word. What is not NVRTC's is passed on.
    pub fn read(words: &[BString]) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut rest = words.iter();
        while let Some(word) = rest.next() {
            let Some((meaning, joined)) = look_up(word) else {
                options.words.push(word.clone());
                continue;
            };
            let mut value = || {
                let value = joined.or_else(|| rest.next().map(|next| &next[..]));
                value.map(BString::from).ok_or_else(|| Error::MissingValue(word.clone()))
            };
            match *meaning {
                Words(words) => options.words.extend(words.iter().copied().map(BString::from)),
                Flag(flag) => options.words.extend([flag.into(), value()?]),
                Standard => options.words.push(format!("-std={}", value()?).into()),
                IdleValue => drop(value()?),
                Choice(on, word) => {
                    let value = value()?;
                    if value != "true" && value != "false" {
                        return Err(Error::value("--fmad or --ftz", value, "true or false"));
                    }
                    options.words.retain(|earlier| earlier != word);
                    options.words.extend((value == on).then(|| word.into()));
                }
                Architecture => {
                    options.architecture = Some(value()?.to_string().replace("compute_", "sm_"));
                }
                MaxRegisters => {
                    let count = value()?.to_string();
                    let mistake = |_| Error::value("--maxrregcount", &count, "0 to 255");
                    options.max_registers = Some(count.parse().map_err(mistake)?);
                }
            }
        }
        Ok(options)
    }
}

/// Also returns what follows `=`.
fn look_up(word: &[u8]) -> Option<(&'static Meaning, Option<&[u8]>)> {
    let word = word.strip_prefix(b"--").or(word.strip_prefix(b"-"))?;
    let named = |name: &[u8]| {
        let has_it = |names: &str| names.split(' ').any(|known| known.as_bytes() == name);
        OPTIONS.iter().find(|(names, _)| has_it(names)).map(|(_, meaning)| meaning)
    };
    if let Some(meaning) = named(word) {
        return Some((meaning, None));
    }
    let (name, value) = word.split_once_str("=")?;
    Some((named(name).filter(|meaning| !matches!(meaning, Words(_)))?, Some(value)))
}
