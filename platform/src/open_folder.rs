//! A folder that is asked about many names. Most of a `stat` goes into walking to the folder.

pub use system::OpenFolder;

#[cfg(target_os = "linux")]
use crate::linux::open_folder as system;

#[cfg(not(target_os = "linux"))]
mod system {
    use crate::stamp::Stamp;

    /// Here each path is walked.
    pub enum OpenFolder {}

    impl OpenFolder {
        pub fn open(_: &[u8]) -> Option<Self> {
            None
        }

        pub fn stamp_of_link(&self, _: &[u8]) -> std::io::Result<Stamp> {
            match *self {}
        }

        pub fn stamp(&self) -> Option<Stamp> {
            match *self {}
        }

        pub fn is_proven_by(&self, _: &Stamp) -> bool {
            match *self {}
        }
    }
}
