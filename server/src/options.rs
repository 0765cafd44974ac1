//! The daemon's command line.

use crate::logging::LogOptions;
use shadercache_farm::FarmOptions;
use std::path::PathBuf;

/// The shadercache daemon. The client starts one when it is needed; run it by hand for a farm, or
/// to see its log.
#[derive(clap::Parser)]
#[command(name = "shadercached", version)]
pub struct Options {
    /// The cache folder [default: SHADERCACHE_DIR, or the XDG cache folder]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,

    /// The least severe events to log: error, warn, info, debug or trace [default: SHADERCACHE_LOG_LEVEL, or info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,

    #[command(flatten)]
    pub log: LogOptions,

    /// Write the manual page into this folder, and do nothing else
    #[arg(long, value_name = "DIR", exclusive = true)]
    pub manual: Option<PathBuf>,

    /// Load the binary on standard input on this machine's driver, and do nothing else.
    #[arg(long, hide = true, exclusive = true)]
    pub load: bool,

    /// Compile the bundle in the working folder, as an action of a Remote Execution API service.
    #[arg(long, hide = true, exclusive = true)]
    pub bundle: bool,

    /// Started by a client, with the idle time in milliseconds, `max_size`, `jobs` or 0, and
    /// `worker_memory`. The daemon reads no settings, logs to a file, and closes standard output
    /// when it is ready.
    #[arg(long, hide = true, num_args = 2..=4, requires = "dir")]
    pub for_client: Option<Vec<u64>>,

    /// The folder for the socket and the notes, if the cache folder is mounted read-only.
    #[arg(long, hide = true, requires = "for_client")]
    pub private: Option<PathBuf>,

    #[command(flatten)]
    pub farm: FarmOptions,
}
