//! The runtime of the commands that speak gRPC.

use std::io;

/// The runtime has no thread of its own: most commands are over before one would pay off.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    // tokio panics if the last few of its descriptors cannot be had.
    drop([io::pipe()?, io::pipe()?, io::pipe()?]);
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work))
}
