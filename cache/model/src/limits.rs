//! The limits of a compile, and the errors that name them.

use bytesize::ByteSize;
use std::time::Duration;

/// What one compile may use. Each field has a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of one input file.
    pub file_bytes: u64,
    /// The size of all inputs.
    pub input_bytes: u64,
    /// The size of all that the compiler writes and prints.
    pub result_bytes: u64,
    /// The number of input files.
    pub files: u64,
    /// The nesting of includes.
    pub include_depth: u64,
    /// The compiler's CPU time.
    pub compile_millis: u64,
    /// The compiler's memory.
    pub compile_memory_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Limits {
    /// Those of a user who sets none.
    pub const DEFAULT: Self = Self {
        file_bytes: 64 << 20,
        input_bytes: 256 << 20,
        result_bytes: 256 << 20,
        files: 10_000,
        include_depth: 200,
        compile_millis: 600_000,
        compile_memory_bytes: 4 << 30,
    };

    /// For a run that is only observed.
    pub const NONE: Self = Self {
        file_bytes: u64::MAX,
        input_bytes: u64::MAX,
        result_bytes: u64::MAX,
        files: u64::MAX,
        include_depth: u64::MAX,
        compile_millis: u64::MAX,
        compile_memory_bytes: u64::MAX,
    };

    /// Lifts the limits of time and memory, unless the user has set them.
    pub fn for_heavy_compile(mut self) -> Self {
        if self.compile_millis == Self::DEFAULT.compile_millis {
            self.compile_millis = Self::NONE.compile_millis;
        }
        if self.compile_memory_bytes == Self::DEFAULT.compile_memory_bytes {
            self.compile_memory_bytes = Self::NONE.compile_memory_bytes;
        }
        self
    }

    /// [`Self::compile_millis`] as a duration.
    pub fn compile_time(&self) -> Duration {
        Duration::from_millis(self.compile_millis)
    }
}

/// A limit that a compile went past. Its text names the setting that raises it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum LimitExceeded {
    #[error("{path} is larger than the limit of {} (SHADERCACHE_MAX_FILE_SIZE)", ByteSize(*limit))]
    File { path: String, limit: u64 },
    #[error("the inputs are larger than the limit of {} (SHADERCACHE_MAX_INPUT_SIZE)", ByteSize(*.0))]
    Input(u64),
    #[error("the result is larger than the limit of {} (SHADERCACHE_MAX_RESULT_SIZE)", ByteSize(*.0))]
    Result(u64),
    #[error("the compile reads more than the limit of {0} files (SHADERCACHE_MAX_FILES)")]
    Files(u64),
    #[error(
        "{path} is included deeper than the limit of {limit}, as in a cycle (SHADERCACHE_MAX_INCLUDE_DEPTH)"
    )]
    Depth { path: String, limit: u64 },
    #[error("the compiler ran past the time limit of {0:?} (SHADERCACHE_MAX_COMPILE_TIME)")]
    Time(Duration),
    #[error("the compiler did nothing for {0:?} (SHADERCACHE_MAX_COMPILE_TIME)")]
    Asleep(Duration),
    #[error("the compiler went past the memory limit of {} (SHADERCACHE_MAX_COMPILE_MEMORY)", ByteSize(*.0))]
    Memory(u64),
}

impl LimitExceeded {
    /// Whether it is a limit of size, which a compile that would finish may pass too.
    pub fn is_size(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Input(_) | Self::Result(_) | Self::Files(_))
    }
}

/// Counts the input files of one compile against the limits.
#[derive(Clone)]
pub struct InputBudget {
    limits: Limits,
    files: u64,
    bytes: u64,
}

impl InputBudget {
    /// Starts with nothing counted.
    pub fn new(limits: Limits) -> Self {
        Self { limits, files: 0, bytes: 0 }
    }

    /// Counts one more file.
    pub fn admit(&mut self, path: &[u8], size: u64) -> Result<(), LimitExceeded> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size);
        if size > self.limits.file_bytes {
            let path = String::from_utf8_lossy(path).into_owned();
            Err(LimitExceeded::File { path, limit: self.limits.file_bytes })
        } else if self.bytes > self.limits.input_bytes {
            Err(LimitExceeded::Input(self.limits.input_bytes))
        } else if self.files > self.limits.files {
            Err(LimitExceeded::Files(self.limits.files))
        } else {
            Ok(())
        }
    }
}
