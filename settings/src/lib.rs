//! Settings from the environment and the configuration file.
//!
//! Each setting is a key of the file and, in capitals after `SHADERCACHE_`, a variable, which wins.

mod farm;
mod places;
mod programs;
mod storage;
mod values;

pub use farm::FarmFiles;
pub use places::{FolderError, Places};
pub use programs::{ProgramSettings, ProgramsError, is_variable_name};
pub use storage::DEFAULT_NAMESPACE;
pub use values::{ValueError, check_max_size, size as parse_size, time as parse_time};

use shadercache_model::{ExecutorAccess, FarmAccess, Limits, Preferences};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracing::Level;
use values::{count, duration, memory, share, size, switch, text, timeout};

const PREFIX: &str = "SHADERCACHE_";

/// Each running compile holds one of the daemon's 512 blocking threads, and the store needs some.
const MAX_JOBS: u64 = 384;

/// Where programs are looked for if `PATH` is not set.
pub const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone)]
pub struct Settings {
    /// Paths under it reach the compiler relative to the working folder.
    pub base_dir: Option<PathBuf>,
    pub dir: PathBuf,
    /// The `shadercached` to start, for a library that brings its own.
    pub daemon: Option<PathBuf>,
    /// Set if the private folder cannot be in [`Self::dir`].
    pub private: Option<PathBuf>,
    /// Whether keys leave out the system's C and C++ runtime libraries.
    pub ignores_runtime: bool,
    /// Whether the portable recorder runs even where compilers can be traced.
    pub never_traces: bool,
    pub disable: bool,
    /// How long a daemon that a client started stays without work.
    pub idle_time: Duration,
    /// See [`Self::jobs`].
    pub jobs: Option<usize>,
    /// The memory of all idle workers and fork servers.
    pub worker_memory: u64,
    /// The least severe events that a daemon logs.
    pub log_level: Level,
    /// Tools for occ's targets, by their names, in place of those on PATH.
    pub tools: BTreeMap<String, PathBuf>,
    /// Programs that are not known by their file names.
    pub programs: BTreeMap<String, ProgramSettings>,
    /// What travels with each request.
    pub preferences: Preferences,
    /// Variables with our prefix that are no setting.
    pub unknown_variables: Vec<String>,
    pub farm_files: FarmFiles,
    pub storage: storage::StorageSettings,
}

type Setter = fn(&mut Settings, &OsStr) -> Result<(), ValueError>;

const SETTINGS: &[(&str, Setter)] = &[
    ("base_dir", |s, v| values::path(v).map(|dir| s.base_dir = Some(dir))),
    ("cold", |s, v| switch(v).map(|on| s.preferences.cold = on)),
    ("dir", |s, v| values::path(v).map(|dir| s.dir = dir)),
    ("disable", |s, v| switch(v).map(|on| s.disable = on)),
    ("executor", |s, v| text(v).map(|url| s.executor_mut().url = url.into())),
    ("executor_headers", |s, v| values::pairs(v).map(|all| s.executor_mut().headers = all)),
    ("executor_properties", |s, v| values::pairs(v).map(|all| s.executor_mut().properties = all)),
    ("idle_time", |s, v| duration(v).map(|time| s.idle_time = time)),
    ("jobs", |s, v| count(v).map(|n| s.jobs = Some(n.min(MAX_JOBS) as usize))),
    ("log_level", |s, v| values::log_level(v).map(|level| s.log_level = level)),
    ("max_compile_memory", |s, v| memory(v).map(|n| s.preferences.limits.compile_memory_bytes = n)),
    ("max_compile_time", |s, v| {
        duration(v).map(|t| s.preferences.limits.compile_millis = t.as_millis() as u64)
    }),
    ("max_file_size", |s, v| size(v).map(|n| s.preferences.limits.file_bytes = n)),
    ("max_files", |s, v| count(v).map(|n| s.preferences.limits.files = n)),
    ("max_include_depth", |s, v| count(v).map(|n| s.preferences.limits.include_depth = n)),
    ("max_input_size", |s, v| size(v).map(|n| s.preferences.limits.input_bytes = n)),
    ("max_result_size", |s, v| size(v).map(|n| s.preferences.limits.result_bytes = n)),
    ("max_size", |s, v| size(v).and_then(check_max_size).map(|n| s.preferences.max_size = n)),
    ("read_only", |s, v| switch(v).map(|on| s.preferences.read_only = on)),
    ("recheck", |s, v| share(v).map(|share| s.preferences.recheck = share)),
    ("recorder", |s, v| values::is_portable(v).map(|it| s.never_traces = it)),
    ("remote_compile", |s, v| {
        s.preferences.remote_first = text(v)?.eq_ignore_ascii_case("always");
        s.farm_mut().remote_compile = s.preferences.remote_first || values::switch_or_always(v)?;
        Ok(())
    }),
    ("server", |s, v| text(v).map(|url| s.farm_mut().url = url.into())),
    ("server_timeout", |s, v| timeout(v).map(|t| s.farm_mut().timeout = t.min(farm::MAX_TIMEOUT))),
    ("storage", |s, v| text(v).map(|url| s.storage.url = url.into())),
    ("storage_also_read", |s, v| storage::namespaces(v).map(|names| s.storage.also_read = names)),
    ("storage_namespace", |s, v| {
        storage::namespace(v).map(|name| s.storage.namespace = Some(name))
    }),
    ("storage_token", |s, v| text(v).map(|token| s.storage.token = token.into())),
    ("system_runtime", |s, v| values::is_ignored(v).map(|it| s.ignores_runtime = it)),
    ("tls_ca", |s, v| values::path(v).map(|path| s.farm_files.ca = Some(path))),
    ("tls_cert", |s, v| values::path(v).map(|path| s.farm_files.certificate = Some(path))),
    ("tls_key", |s, v| values::path(v).map(|path| s.farm_files.private_key = Some(path))),
    ("token", |s, v| {
        s.farm_files.token = None;
        text(v).map(|token| s.farm_mut().token = token.into())
    }),
    ("token_file", |s, v| values::path(v).map(|path| s.farm_files.token = Some(path))),
    ("tools", |s, v| values::named_paths(v).map(|tools| s.tools.extend(tools))),
    ("worker_memory", |s, v| memory(v).map(|bytes| s.worker_memory = bytes)),
];

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{name}: {problem}")]
    Variable { name: String, problem: ValueError },
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: FileError },
}

/// What is wrong with the configuration file.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("line {line}: {message}")]
    Syntax { line: usize, message: String },
    #[error("`{0}` is not a setting")]
    UnknownKey(String),
    #[error(transparent)]
    Programs(#[from] ProgramsError),
    #[error("{key}: {problem}")]
    Value { key: String, problem: ValueError },
}

impl Settings {
    pub fn load() -> Result<Self, SettingsError> {
        Self::load_overridden(None)
    }

    /// As if the variable of this setting had this value.
    pub fn load_with(setting: &str, value: &str) -> Result<Self, SettingsError> {
        Self::load_overridden(Some((format!("{PREFIX}{setting}").into(), value.into())))
    }

    fn load_overridden(last: Option<(OsString, OsString)>) -> Result<Self, SettingsError> {
        let is_ours = |name: &OsStr| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
        let mut variables: Vec<_> = std::env::vars_os()
            .filter(|(name, value)| is_ours(name) && !value.is_empty())
            .collect();
        // As in the file, `token_file` then wins over `token`.
        variables.sort();
        variables.extend(last);
        let mut settings = Self::in_folder(places::default_dir());
        match variables.iter().find(|(name, _)| name == "SHADERCACHE_CONFIG") {
            Some((_, file)) => settings.apply_file(Path::new(file))?,
            None => places::default_config()
                .filter(|file| file.exists())
                .map_or(Ok(()), |file| settings.apply_file(&file))?,
        }
        settings.apply_variables(&variables)?;
        settings.private = settings.places().private_elsewhere();
        if !settings.storage.url.is_empty() {
            let (timeout, read_only) =
                (settings.farm_mut().timeout, settings.preferences.read_only);
            let mut access = settings.storage.access(timeout, read_only);
            access.certificates = settings.farm_files.certificates(&mut access.unusable);
            settings.preferences.storage = Some(access);
        }
        settings.preferences.executor.take_if(|executor| executor.url.is_empty());
        if let Some(executor) = &mut settings.preferences.executor {
            executor.certificates = settings.farm_files.certificates(&mut executor.unusable);
        }
        settings.preferences.farm.take_if(|farm| farm.url.is_empty());
        if let Some(farm) = &mut settings.preferences.farm {
            settings.farm_files.read_into(farm);
        }
        Ok(settings)
    }

    /// This holds even if another setting is wrong.
    pub fn is_disabled_by_variable() -> bool {
        std::env::var_os("SHADERCACHE_DISABLE").is_some_and(|value| switch(&value) == Ok(true))
    }

    /// The defaults, for a cache in `dir`.
    pub fn in_folder(dir: PathBuf) -> Self {
        let preferences = Preferences { max_size: 10 << 30, ..Preferences::default() };
        Self {
            base_dir: None,
            dir,
            daemon: None,
            private: None,
            ignores_runtime: false,
            never_traces: false,
            disable: false,
            idle_time: Duration::from_secs(3 * 3600),
            jobs: None,
            worker_memory: 2 << 30,
            log_level: Level::INFO,
            tools: BTreeMap::new(),
            programs: BTreeMap::new(),
            preferences,
            unknown_variables: Vec::new(),
            farm_files: FarmFiles::default(),
            storage: Default::default(),
        }
    }

    pub fn places(&self) -> Places {
        match &self.private {
            Some(private) => Places { dir: self.dir.clone(), private: private.clone() },
            None => Places::new(&self.dir),
        }
    }

    /// How many compiles run at once.
    pub fn jobs(&self) -> usize {
        self.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn limits(&self) -> Limits {
        self.preferences.limits
    }

    fn farm_mut(&mut self) -> &mut FarmAccess {
        let timeout = farm::DEFAULT_TIMEOUT;
        self.preferences.farm.get_or_insert(FarmAccess { timeout, ..FarmAccess::default() })
    }

    fn executor_mut(&mut self) -> &mut ExecutorAccess {
        self.preferences.executor.get_or_insert_default()
    }

    fn apply_variables(&mut self, variables: &[(OsString, OsString)]) -> Result<(), SettingsError> {
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            match setter(&name[PREFIX.len()..]) {
                Some(set) => {
                    set(self, value).map_err(|problem| SettingsError::Variable { name, problem })?
                }
                None if name == "SHADERCACHE_CONFIG" => {}
                None => self.unknown_variables.push(name),
            }
        }
        Ok(())
    }

    fn apply_file(&mut self, path: &Path) -> Result<(), SettingsError> {
        let content = std::fs::read_to_string(path).map_err(FileError::from);
        let applied = content.and_then(|content| self.apply_toml(&content));
        applied.map_err(|problem| SettingsError::File { path: path.into(), problem })?;
        // Relative to the working folder, it would give each folder of a build its own cache.
        let folder = path.parent().unwrap_or(path);
        for path in self.tools.values_mut().chain([&mut self.dir]).chain(&mut self.base_dir) {
            *path = folder.join(&path);
        }
        self.farm_files.make_relative_to(folder);
        Ok(())
    }

    fn apply_toml(&mut self, content: &str) -> Result<(), FileError> {
        // The parser's own message quotes the line, which may hold the token.
        let table: toml::Table = content.parse().map_err(|error: toml::de::Error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = content.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
            FileError::Syntax { line, message: error.message().into() }
        })?;
        for (key, value) in table {
            if key.eq_ignore_ascii_case("programs") {
                self.programs.extend(programs::read(&value)?);
                continue;
            }
            let Some(set) = setter(&key) else { return Err(FileError::UnknownKey(key)) };
            let applied = match value {
                toml::Value::Array(_) | toml::Value::Table(_) => Err(ValueError::NotPlain),
                // As with a variable, an empty value counts as unset.
                toml::Value::String(text) if text.is_empty() => Ok(()),
                toml::Value::String(text) => set(self, text.as_ref()),
                other => set(self, other.to_string().as_ref()),
            };
            applied.map_err(|problem| FileError::Value { key, problem })?;
        }
        Ok(())
    }
}

fn setter(name: &str) -> Option<Setter> {
    SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, set)| set)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_toml(content: &str) -> Result<Settings, FileError> {
        let mut settings = Settings::in_folder("/cache".into());
        settings.apply_toml(content).map(|()| settings)
    }

    fn mistake(content: &str) -> String {
        from_toml(content).err().unwrap().to_string()
    }

    #[test]
    fn a_forgotten_unit_is_refused_where_it_would_do_harm() {
        assert_eq!(
            mistake("max_size = 50"),
            "max_size: a store does not fit into 50 bytes; give a size with a unit, such as 10G"
        );
        assert!(mistake("max_size = '50K'").contains("51200 bytes"));
        assert!(mistake("max_compile_memory = 4").contains("a compiler does not fit into 4 bytes"));
        assert_eq!(
            mistake("server_timeout = 250"),
            "server_timeout: `250` needs a unit: write 250ms or 250s"
        );
        assert!(mistake("max_compile_time = '5us'").contains("is not a time"));
        assert!(mistake("dir = ['a']").contains("a list or a table"));
        let settings = from_toml("max_size = 5000000\nserver_timeout = 2\ndir = ''").unwrap();
        assert_eq!((settings.preferences.max_size, settings.dir), (5_000_000, "/cache".into()));
    }

    #[test]
    fn a_file_works_as_people_save_it() {
        let settings =
            from_toml("\u{feff}Max_Size = \"500m\"\r\n\r\ndisable = true\r\nmax_files = 7\r\n")
                .unwrap();
        assert_eq!((settings.preferences.max_size, settings.disable), (500 << 20, true));
        assert_eq!(settings.limits().files, 7);
    }

    #[test]
    fn mistakes_are_named_and_the_token_is_not_shown() {
        assert_eq!(mistake("max_sise = 1"), "`max_sise` is not a setting");
        assert_eq!(
            mistake("max_size = 'big'"),
            "max_size: `big` is not a size such as 500M or 10G"
        );
        let error = mistake("\ntoken = secret");
        assert!(error.starts_with("line 2: ") && !error.contains("secret"), "{error}");
    }
}
