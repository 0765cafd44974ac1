//! Reads a command line against a table of flags.

use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{Binding, Invocation, OutputKind, STANDARD_INPUT, Uncacheable, Word};
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;

/// How a flag takes its values.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// `-c`
    Switch,
    /// `-std=450`: the rest of the word, which may be empty.
    Joined,
    /// `-o FILE`: that many further words.
    Separate(usize),
    /// `-Idir` or `-I dir`
    JoinedOrSeparate,
    /// For grammars of their own: counts the further words that belong to the flag.
    Counted(fn(&[BString]) -> usize),
}

/// What a flag and its values mean to the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Keyed,
    /// Keyed, and puts paths into the result.
    Binds(Binding),
    /// Keyed, and part of [`Invocation::worker_class`].
    ShapesTables,
    Folder,
    File,
    Source,
    /// Names an output; the last occurrence wins.
    Writes(OutputKind),
    /// Names a make target of the depfile.
    DepfileTarget,
    /// The command runs uncached.
    TooHard,
}

/// One row of a table: the names, separated by spaces, of flags that have one shape and one role.
pub type Flag = (&'static str, Shape, Role);

pub type Respelling = fn(&[u8]) -> Option<Vec<u8>>;

/// One flag with its values. A word that is no flag has the name `""` and is its own value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found<'a> {
    pub name: &'static str,
    /// The name as it was typed.
    pub spelling: &'a BStr,
    pub role: Role,
    pub joined: bool,
    pub values: SmallVec<[&'a BStr; 1]>,
}

impl Found<'_> {
    /// The arguments from which it was read.
    pub fn words(&self) -> Vec<BString> {
        let (tail, further) = self.values.split_at(usize::from(self.joined));
        let first = bstr::concat([&self.spelling].into_iter().chain(tail));
        [first.into()].into_iter().chain(further.iter().map(|&value| value.into())).collect()
    }
}

/// A command line, split into flags and sources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flags<'a>(pub Vec<Found<'a>>);

impl<'a> Flags<'a> {
    /// The longest name that fits a word wins.
    pub fn read(table: &[Flag], args: &'a [BString]) -> Result<Self, Uncacheable> {
        Self::read_respelled(table, args, |_| None)
    }

    /// For compilers with several spellings of each flag, such as `/Fo` for `-Fo`. A word that fits
    /// no name is tried again as `respell` gives it, which must not change the length of a value.
    pub fn read_respelled(
        table: &[Flag],
        mut args: &'a [BString],
        respell: Respelling,
    ) -> Result<Self, Uncacheable> {
        let table = &Names::of(table);
        let mut found = Vec::with_capacity(args.len());
        while let Some((word, rest)) = args.split_first() {
            let (flag, taken) = read_one(table, word.as_bstr(), rest, respell)?;
            found.push(flag);
            args = &rest[taken..];
        }
        Ok(Self(found))
    }

    /// For compilers that pass over an empty argument, unless it is a flag's value.
    pub fn without_empty_words(mut self) -> Self {
        self.0.retain(|flag| !(flag.name.is_empty() && flag.values[0].is_empty()));
        self
    }

    /// For a flag that makes standard input a source.
    pub fn add_standard_input(&mut self) {
        let (spelling, values) = (BStr::new(""), smallvec![BStr::new("-")]);
        self.0.push(Found { name: "", spelling, role: Role::Source, joined: true, values });
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|flag| flag.name == name)
    }

    /// The value of the last occurrence of a flag.
    pub fn last(&self, name: &str) -> Option<&'a BStr> {
        let flag = self.0.iter().rfind(|flag| flag.name == name)?;
        flag.values.first().copied()
    }

    /// The first value of each occurrence of a flag.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a BStr> {
        let occurrences = self.0.iter().filter(move |flag| flag.name == name);
        occurrences.filter_map(|flag| flag.values.first().copied())
    }

    /// Applies each flag's role. The compiler's module adds the outputs that no flag names.
    pub fn invocation(&self, binding: Binding) -> Result<Invocation, Uncacheable> {
        let words = Vec::with_capacity(2 * self.0.len());
        let mut invocation = Invocation { words, binding, ..Invocation::default() };
        for (position, flag) in self.0.iter().enumerate() {
            let repeated = || self.0[position + 1..].iter().any(|later| later.name == flag.name);
            let spelling =
                [flag.spelling.as_bytes(), if flag.joined { b"" } else { b" " }].concat();
            invocation.words.push(Word::Text(spelling.into()));
            match flag.role {
                Role::Binds(binding) => invocation.bind(binding),
                Role::ShapesTables => invocation.worker_class.push(flag.name.into()),
                _ => {}
            }
            for &value in &flag.values {
                let word = match flag.role {
                    Role::File if value == "-" => return Err(Uncacheable::StandardInput),
                    Role::Source if value == STANDARD_INPUT => {
                        return Err(Uncacheable::TooHard("a file named <stdin>"));
                    }
                    Role::Source if value == "-" => Word::Source(STANDARD_INPUT.into()),
                    Role::Source => Word::Source(value.into()),
                    Role::File => Word::File(value.into()),
                    Role::Folder => Word::Folder(value.into()),
                    // Standard output, which is stored with the diagnostics.
                    Role::Writes(_) if value == "-" => Word::Text(value.into()),
                    Role::Writes(kind) => {
                        if !repeated() {
                            invocation.writes(value, kind);
                        }
                        Word::Output(value.into())
                    }
                    Role::DepfileTarget => {
                        invocation.depfile_targets.push(value.into());
                        Word::Output(value.into())
                    }
                    Role::ShapesTables => {
                        invocation.worker_class.push(value.into());
                        Word::Text(value.into())
                    }
                    _ => Word::Text(value.into()),
                };
                invocation.words.push(word);
            }
        }
        if invocation.sources().next().is_none() {
            return Err(Uncacheable::NoSource);
        }
        Ok(invocation)
    }
}

/// A table with one name in each row.
struct Names {
    rows: Vec<Flag>,
    /// Every name starts with a dash, and its next byte rules most rows out. Zero stands for none.
    letters: Vec<u8>,
}

impl Names {
    fn of(table: &[Flag]) -> Self {
        let mut rows = Vec::with_capacity(table.len());
        for &(names, shape, role) in table {
            // Every hit pays for this, and most rows have one name.
            if names.as_bytes().contains(&b' ') {
                rows.extend(names.split_ascii_whitespace().map(|name| (name, shape, role)));
            } else {
                rows.push((names, shape, role));
            }
        }
        let letters = rows.iter().map(|(name, ..)| letter_of(name.as_bytes())).collect();
        Self { rows, letters }
    }

    /// The flag with the longest name that fits a word, and the length of the word's rest.
    fn look_up(&self, word: &[u8]) -> Option<(Flag, usize)> {
        if !word.starts_with(b"-") {
            return None;
        }
        let fits = |&(name, shape, _): &Flag| {
            let takes_tail = matches!(shape, Shape::Joined | Shape::JoinedOrSeparate);
            word.starts_with(name.as_bytes()) && (takes_tail || name.len() == word.len())
        };
        let rows = memchr::memchr2_iter(letter_of(word), 0, &self.letters);
        let rows = rows.map(|row| self.rows[row]).filter(fits);
        let best = rows.min_by_key(|(name, ..)| Reverse(name.len()))?;
        Some((best, word.len() - best.0.len()))
    }
}

fn letter_of(word: &[u8]) -> u8 {
    word.get(1).copied().unwrap_or(0)
}

/// Returns the flag that starts at `word`, and how many words of `rest` it takes.
fn read_one<'a>(
    table: &Names,
    word: &'a BStr,
    rest: &'a [BString],
    respell: Respelling,
) -> Result<(Found<'a>, usize), Uncacheable> {
    let known = table.look_up(word).or_else(|| table.look_up(&respell(word)?));
    let Some(((name, shape, role), tail)) = known else {
        if word.len() > 1 && word.starts_with(b"-") {
            // Without its value, which would make every call a reason of its own.
            let name = word.split_str("=").next().unwrap_or(word);
            return Err(Uncacheable::UnknownFlag(name.into()));
        }
        let (spelling, values) = (BStr::new(""), smallvec![word]);
        return Ok((Found { name: "", spelling, role: Role::Source, joined: true, values }, 0));
    };
    if role == Role::TooHard {
        return Err(Uncacheable::TooHard(name));
    }
    let (spelling, tail) =
        (word[..word.len() - tail].as_bstr(), word[word.len() - tail..].as_bstr());
    let joined = matches!(shape, Shape::Joined) || !tail.is_empty();
    let taken = match shape {
        Shape::Separate(count) => count,
        Shape::Counted(count) => count(rest),
        Shape::JoinedOrSeparate if !joined => 1,
        _ => 0,
    };
    let further = rest.get(..taken).ok_or(Uncacheable::MissingValue(name))?;
    let values = joined.then_some(tail).into_iter();
    let values = values.chain(further.iter().map(|value| value.as_bstr())).collect();
    Ok((Found { name, spelling, role, joined, values }, taken))
}
