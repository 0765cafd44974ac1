//! The runtime of whatever speaks gRPC.

use std::io;
use tokio::runtime::{Builder, Runtime};

/// It has no thread of its own: most commands are over before one would pay off.
pub fn new() -> io::Result<Runtime> {
    // tokio panics if the last few of its descriptors cannot be had.
    drop([io::pipe()?, io::pipe()?, io::pipe()?]);
    Builder::new_current_thread().enable_all().build()
}

pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    Ok(new()?.block_on(work))
}
