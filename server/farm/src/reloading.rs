//! A value that follows the files it is made from.

use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Content is compared, not times: mounted secrets are swapped through links.
const RECHECK_AFTER: Duration = Duration::from_millis(100);

type Parse<T> = fn(&[Vec<u8>]) -> Result<T, String>;

pub struct Reloading<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    seen: Result<Vec<Vec<u8>>, String>,
    checked: Instant,
}

impl<T> Reloading<T> {
    pub fn open(paths: Vec<PathBuf>, parse: Parse<T>) -> Result<Self, String> {
        let contents = read_all(&paths)?;
        let value = Arc::new(parse(&contents)?);
        let state = Mutex::new(State { value, seen: Ok(contents), checked: Instant::now() });
        Ok(Self { paths, parse, state })
    }

    /// The newest value that could be made.
    pub fn current(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= RECHECK_AFTER {
            state.checked = Instant::now();
            let now = read_all(&self.paths);
            if now != state.seen {
                match now.as_deref().map_err(String::clone).and_then(self.parse) {
                    Ok(value) => {
                        tracing::info!(files = ?self.paths, "reloaded");
                        state.value = Arc::new(value);
                    }
                    Err(why) => tracing::warn!(files = ?self.paths, "not reloaded: {why}"),
                }
                state.seen = now;
            }
        }
        state.value.clone()
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>, String> {
    let read = |path: &PathBuf| {
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    paths.iter().map(read).collect()
}
