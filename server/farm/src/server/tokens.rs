//! The token file: a line `ROLE TOKEN [NAMESPACE [NAME]] [OPTION=VALUE…]` for each token.
//!
//! No message quotes the file, because a misplaced word may be a token.

use crate::server::reloading::Reloading;
use shadercache_key::{Digest, KeyBuilder};
use shadercache_model::Role;
use shadercache_settings::{DEFAULT_NAMESPACE, parse_time};
use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

pub use shadercache_engine::scoped;

/// What a token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub role: Role,
    pub namespace: String,
    /// Further namespaces whose entries it is served.
    pub also_reads: Vec<String>,
    /// Recorded as the producer of entries.
    pub name: String,
    /// Whether its metrics have the series of every namespace.
    pub sees_all_metrics: bool,
    /// Tokens are held and compared only as this hash, so timing tells nothing about them.
    fingerprint: Digest,
}

impl Grant {
    /// Whether it may see the metrics of a namespace. The empty one holds what belongs to none.
    pub fn sees_metrics_of(&self, namespace: &str) -> bool {
        self.sees_all_metrics
            || namespace.is_empty()
            || namespace == self.namespace
            || self.also_reads.iter().any(|other| other == namespace)
    }
}

/// One line of the file. The expiry is no part of the grant, so moving it ends no open stream.
#[derive(Clone, Debug)]
pub struct Listed {
    pub grant: Grant,
    pub expires: Option<SystemTime>,
}

impl Listed {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|time| time <= SystemTime::now())
    }
}

pub struct Tokens(Reloading<Table>);

#[derive(Default)]
struct Table {
    grants: HashMap<Digest, Listed>,
    mistakes: Vec<String>,
}

impl Tokens {
    /// Refuses a file with any mistake. On a reload only the mistaken lines are left out, so that
    /// a typo cannot keep a revoked token alive.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = Reloading::open(vec![path.into()], |contents| Ok(parse(&contents[0])))?;
        let table = file.current();
        if let Some(mistake) = table.mistakes.first() {
            anyhow::bail!("{}: {mistake}", path.display());
        }
        if table.grants.is_empty() {
            let path = path.display();
            anyhow::bail!("{path} holds no token; add a line `ROLE TOKEN [NAMESPACE]`");
        }
        Ok(Self(file))
    }

    /// The token's line, even if it has expired.
    pub fn find(&self, token: &str) -> Option<Listed> {
        self.0.current().grants.get(&fingerprint(token)).cloned()
    }

    pub fn all(&self) -> Vec<Listed> {
        self.0.current().grants.values().cloned().collect()
    }

    /// Whether an edit has left the file without a usable line.
    pub fn is_empty(&self) -> bool {
        self.0.current().grants.is_empty()
    }

    /// Completes when the token behind the grant is revoked, expires or stands for something else.
    pub async fn change_of(&self, grant: &Grant) {
        while self.still_holds(grant) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Whether the token behind an earlier grant still stands for the same.
    pub fn still_holds(&self, grant: &Grant) -> bool {
        let table = self.0.current();
        table
            .grants
            .get(&grant.fingerprint)
            .is_some_and(|it| it.grant == *grant && !it.has_expired())
    }
}

/// The name of a token that has none in the file, or is not in it.
pub fn default_name(token: &str) -> String {
    format!("token-{:.6}", fingerprint(token))
}

fn fingerprint(token: &str) -> Digest {
    KeyBuilder::new("token").field(token).finish()
}

fn parse(content: &[u8]) -> Table {
    let text = String::from_utf8_lossy(content);
    let mut table = Table::default();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words: Vec<_> =
            line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        if words.is_empty() {
            continue;
        }
        match parse_line(&words) {
            Ok(listed) if table.grants.contains_key(&listed.grant.fingerprint) => {
                table.mistakes.push(format!("line {number}: this token is listed twice"));
            }
            Ok(listed) => drop(table.grants.insert(listed.grant.fingerprint, listed)),
            Err(why) => table.mistakes.push(format!("line {number}: {why}")),
        }
    }
    for mistake in &table.mistakes {
        tracing::warn!("token file, {mistake}");
    }
    table
}

/// What is wrong with a line of the token file.
#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("the file looks like UTF-16; save it as UTF-8")]
    Utf16,
    #[error("expected `ROLE TOKEN [NAMESPACE [NAME]]`")]
    Words,
    #[error("the first word must be read, compile or write")]
    Role,
    #[error("a token must be printable ASCII")]
    Token,
    #[error("a name cannot contain @")]
    Name,
    #[error("a date belongs at the end of the line, as `expires=DATE`")]
    MisplacedDate,
    #[error("expected `reads=NAMESPACE`, with commas between several")]
    Reads,
    #[error("`expires=` is given twice")]
    TwoDates,
    #[error("expected `expires=2030-06-01` or `expires=2030-06-01T18:00:00Z`")]
    Date,
    #[error("expected `metrics=all`")]
    Metrics,
}

fn parse_line(mut words: &[&str]) -> Result<Listed, Mistake> {
    if words.iter().any(|word| word.contains('\0')) {
        return Err(Mistake::Utf16);
    }
    let mut options = Options::default();
    while let [before @ .., last] = words
        && before.len() >= 2
        && options.take(last)?
    {
        words = before;
    }
    let ([role, token, rest @ ..], ..=4) = (words, words.len()) else {
        return Err(Mistake::Words);
    };
    let role = [Role::Read, Role::Compile, Role::Write]
        .into_iter()
        .find(|&known| role.eq_ignore_ascii_case(known.name()))
        .ok_or(Mistake::Role)?;
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Mistake::Token);
    }
    let fingerprint = fingerprint(token);
    let namespace = rest.first().unwrap_or(&DEFAULT_NAMESPACE).to_string();
    let name = rest.get(1).map_or_else(|| default_name(token), |&name| name.into());
    if name.contains('@') {
        return Err(Mistake::Name);
    }
    // As a namespace or a name, it would leave the token valid for ever.
    if rest.iter().any(|word| word.split_once('=').and_then(|it| parse_time(it.1)).is_some()) {
        return Err(Mistake::MisplacedDate);
    }
    let Options { also_reads, expires, sees_all_metrics } = options;
    let grant = Grant { role, namespace, also_reads, name, sees_all_metrics, fingerprint };
    Ok(Listed { grant, expires })
}

#[derive(Default)]
struct Options {
    also_reads: Vec<String>,
    expires: Option<SystemTime>,
    sees_all_metrics: bool,
}

impl Options {
    /// Returns whether the word is an option.
    fn take(&mut self, word: &str) -> Result<bool, Mistake> {
        let Some((option, value)) = word.split_once('=') else { return Ok(false) };
        match option.to_ascii_lowercase().as_str() {
            "reads" if value.split(',').any(str::is_empty) => {
                return Err(Mistake::Reads);
            }
            "reads" => self.also_reads.extend(value.split(',').map(String::from)),
            "expires" if self.expires.is_some() => return Err(Mistake::TwoDates),
            "expires" => {
                self.expires = Some(parse_time(value).ok_or(Mistake::Date)?);
            }
            "metrics" if value.eq_ignore_ascii_case("all") => self.sees_all_metrics = true,
            "metrics" => return Err(Mistake::Metrics),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    impl Tokens {
        fn grant(&self, token: &str) -> Option<Grant> {
            self.find(token).map(|listed| listed.grant)
        }
    }

    fn open(content: impl AsRef<[u8]>) -> (tempfile::NamedTempFile, anyhow::Result<Tokens>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        let tokens = Tokens::open(file.path());
        (file, tokens)
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let text = "\u{feff}# studio\r\n\r\nREAD one\r\n  Write\ttw#o game ci # nightly\r\n";
        let (_file, tokens) = open(text);
        let tokens = tokens.unwrap();
        let (one, two) = (tokens.grant("one").unwrap(), tokens.grant("tw#o").unwrap());
        assert_eq!((one.role, &*one.namespace), (Role::Read, "default"));
        assert_eq!((two.role, &*two.namespace, &*two.name), (Role::Write, "game", "ci"));
        assert_eq!([tokens.grant("ONE"), tokens.grant(""), tokens.grant("ci")], [None, None, None]);
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_never_quoted() {
        let utf16: Vec<u8> = "read sesame".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (content, expected) in [
            (&b"\nsesame read"[..], "line 2: the first word must be read, compile or write"),
            (b"sesame", "line 1: expected `ROLE TOKEN [NAMESPACE [NAME]]`"),
            (b"read sesame a b c", "line 1: expected `ROLE TOKEN [NAMESPACE [NAME]]`"),
            (b"read sesame a reads=", "expected `reads=NAMESPACE`, with commas between several"),
            (b"read sesame expires=soon", "or `expires=2030-06-01T18:00:00Z`"),
            (b"read sesame a expire=2030-06-01", "at the end of the line, as `expires=DATE`"),
            (b"read sesame expires=2030-06-01 a", "at the end of the line, as `expires=DATE`"),
            (b"read sesame\nwrite sesame", "line 2: this token is listed twice"),
            (b"read sesame\xff", "line 1: a token must be printable ASCII"),
            (&utf16, "line 1: the file looks like UTF-16; save it as UTF-8"),
            (b"# sesame", "holds no token; add a line `ROLE TOKEN [NAMESPACE]`"),
        ] {
            let message = open(content).1.err().unwrap().to_string();
            assert!(message.ends_with(expected) && !message.contains("sesame"), "{message}");
        }
    }

    #[test]
    fn options_come_in_any_order_and_an_expired_token_no_longer_holds() {
        let (_file, tokens) = open(
            "read old Expires=2001-02-03 reads=a,b\nread new x=y metrics=all expires=2999-01-01",
        );
        let tokens = tokens.unwrap();
        let (old, new) = (tokens.grant("old").unwrap(), tokens.grant("new").unwrap());
        assert_eq!((&*old.namespace, old.also_reads.len(), &*new.namespace), ("default", 2, "x=y"));
        assert!(!tokens.still_holds(&old) && tokens.still_holds(&new));
        assert!(old.sees_metrics_of("b") && !old.sees_metrics_of("c") && new.sees_metrics_of("c"));
    }

    #[test]
    fn a_typo_does_not_keep_a_revoked_token_alive() {
        let (file, tokens) = open("write old\nwrite demoted");
        let tokens = tokens.unwrap();
        let demoted = tokens.grant("demoted").unwrap();
        std::fs::write(&file, "wirte typo\nread new\nread demoted").unwrap();
        std::thread::sleep(Duration::from_millis(110));
        assert!(tokens.grant("old").is_none() && tokens.grant("new").is_some());
        assert!(!tokens.still_holds(&demoted));
    }

    const PIECES: [&str; 11] =
        ["read", "write", " ", "\n", "\r\n", "#", "é", "\0", "@", "t", "\u{feff}"];

    proptest! {
        #[test]
        fn no_content_upsets_the_parser(pieces in vec(prop::sample::select(&PIECES[..]), 0..16)) {
            let text = pieces.concat();
            let table = parse(text.as_bytes());
            prop_assert!(table.grants.len() + table.mistakes.len() <= text.lines().count());
        }
    }
}
