//! Remembers what the user was told, so that a build of a thousand calls says it once.
//!
//! The cache folder cannot hold that, as the line is about a folder that cannot be used. An empty file
//! in the temporary folder does.

use shadercache_model::Digest;
use shadercache_platform::folders::{self, Owner};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

/// A call that comes after this long a pause belongs to another build.
const PAUSE: Duration = Duration::from_secs(600);

/// Whether the line is to be printed. Asking again gives false.
pub fn is_news(line: &str) -> bool {
    static LAST: Mutex<String> = Mutex::new(String::new());
    if LAST.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, line.into()) == line) {
        return false;
    }
    for marker in markers(line) {
        match (File::create_new(&marker), age(&marker)) {
            (Ok(_), _) => return true,
            (Err(error), Some(age)) if error.kind() == ErrorKind::AlreadyExists => {
                let _ = File::open(&marker)
                    .and_then(|it| it.set_modified(std::time::SystemTime::now()));
                return age > PAUSE;
            }
            _ => {}
        }
    }
    true
}

pub fn was_told(line: &str) -> bool {
    markers(line).iter().filter_map(|marker| age(marker)).any(|age| age <= PAUSE)
}

fn markers(line: &str) -> [PathBuf; 3] {
    let name = format!("shadercache-{}-told-{}", folders::user_id(), Digest::of(line.as_bytes()));
    folders::temporary().map(|folder| folder.join(&name))
}

/// What another user has put there does not count.
fn age(marker: &Path) -> Option<Duration> {
    let found = fs::symlink_metadata(marker).ok()?;
    let is_ours = found.is_file() && folders::owner(marker, &found) == Owner::ThisUser;
    Some(found.modified().ok().filter(|_| is_ours)?.elapsed().unwrap_or_default())
}
