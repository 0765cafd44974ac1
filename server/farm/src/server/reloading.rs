//! A value that follows the files it is made from.

use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Content is compared, not times: mounted secrets are swapped through links.
const RECHECK_AFTER: Duration = Duration::from_millis(100);

type Parse<T> = fn(&[Vec<u8>]) -> anyhow::Result<T>;

pub struct Reloading<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    /// Absent while a file cannot be read.
    seen: Option<Vec<Vec<u8>>>,
    checked: Instant,
}

impl<T> Reloading<T> {
    pub fn open(paths: Vec<PathBuf>, parse: Parse<T>) -> anyhow::Result<Self> {
        let contents = read_all(&paths)?;
        let value = Arc::new(parse(&contents)?);
        let state = Mutex::new(State { value, seen: Some(contents), checked: Instant::now() });
        Ok(Self { paths, parse, state })
    }

    /// The newest value that could be made.
    pub fn current(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= RECHECK_AFTER {
            state.checked = Instant::now();
            let now = read_all(&self.paths);
            if now.as_ref().ok() != state.seen.as_ref() {
                state.seen = now.as_ref().ok().cloned();
                match now.and_then(|contents| (self.parse)(&contents)) {
                    Ok(value) => {
                        tracing::info!(files = ?self.paths, "reloaded");
                        state.value = Arc::new(value);
                    }
                    Err(why) => tracing::warn!(files = ?self.paths, "not reloaded: {why}"),
                }
            }
        }
        state.value.clone()
    }
}

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Vec<u8>>> {
    let read = |path: &PathBuf| {
        std::fs::read(path)
            .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))
    };
    paths.iter().map(read).collect()
}
