//! The daemon's threads.

use anyhow::{Context, Result};
use parking_lot::RwLock;
use std::io;
use tokio::runtime::{Builder, Runtime};

/// For the store, the watchdog and the first compile.
const OTHER_THREADS: usize = 6;
const PIPES: usize = 16;

pub fn start() -> Result<Runtime> {
    // Compilers and clients need cores too, and with each further thread a hit pays for more wake-ups.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    // tokio panics if it cannot get a thread or a descriptor, so they are tried first.
    let pipes: io::Result<Vec<_>> = (0..PIPES).map(|_| io::pipe()).collect();
    drop(pipes.context("a daemon cannot open enough files (ulimit -n)")?);
    try_threads(threads + OTHER_THREADS)
        .context("a daemon cannot start its threads (ulimit -u)")?;
    let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async { keep_a_blocking_thread() });
    Ok(runtime)
}

fn try_threads(count: usize) -> io::Result<()> {
    let gate = RwLock::new(());
    std::thread::scope(|scope| {
        let closed = gate.write();
        let wait = || drop(gate.read());
        let spawn = |_| std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, wait);
        let threads: io::Result<Vec<_>> = (0..count).map(spawn).collect();
        drop(closed);
        threads?.into_iter().for_each(|thread| drop(thread.join()));
        Ok(())
    })
}

/// Call it every few seconds. When tokio cannot start a thread, blocking work waits for one that it
/// has, and it ends those that are idle.
pub fn keep_a_blocking_thread() {
    drop(tokio::task::spawn_blocking(|| ()));
}
