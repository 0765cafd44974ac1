//! Where the daemon's log goes.

use shadercache_settings::Places;
use std::fs::File;
use std::sync::Mutex;

pub fn to_standard_error() {
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
}

/// On a full disk there is no log.
pub fn to_file(places: &Places) {
    if let Ok(file) = File::options().append(true).create(true).open(places.log()) {
        tracing_subscriber::fmt().with_ansi(false).with_writer(Mutex::new(file)).init();
    }
}
