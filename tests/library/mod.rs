//! Any compiler's command line on files from memory. The oracle is the bare compiler on a disk.

mod compiling;
mod fallback;
mod languages;
mod scheduling;

use crate::support::{DAEMON, Project};
use bstr::BString;
use shadercache_client::library::{Address, Compiled, FileTable, Files, Library, Request};
use shadercache_settings::Settings;

pub type Sources = Vec<(String, String)>;

/// A program that uses the library, in a project whose folder stays empty.
pub struct Caller {
    pub library: Library,
    pub project: Project,
}

impl Caller {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut project = Project::new();
        // The library is in this process, and shares entries only with a launcher that has its variables.
        let is_keyed = |name: &str| ["LANG", "LC_", "LD_"].iter().any(|it| name.starts_with(it));
        project.env.extend(std::env::vars().filter(|(name, _)| is_keyed(name)));
        let mut settings = Settings::in_folder(project.cache.clone());
        settings.daemon = Some(DAEMON.into());
        adjust(&mut settings);
        let library = Library::new(&Address::With { settings: settings.into(), start: true });
        Self { library: library.unwrap(), project }
    }

    pub fn request(&self, line: &[impl AsRef<str>], files: Files) -> Request {
        let words = line.iter().map(|word| word.as_ref());
        Request { working_folder: Some(self.project.root.clone()), ..Request::new(words, files) }
    }

    #[track_caller]
    pub fn compile(&self, line: &[impl AsRef<str>], files: Files) -> Compiled {
        self.library.compile(&self.request(line, files)).unwrap()
    }

    /// The sources are on the disk only while `work` runs.
    pub fn on_disk<T>(&self, sources: &Sources, work: impl FnOnce(&Project) -> T) -> T {
        sources.iter().for_each(|(path, text)| drop(self.project.write(path, text)));
        let done = work(&self.project);
        std::fs::remove_dir_all(&self.project.root).unwrap();
        std::fs::create_dir(&self.project.root).unwrap();
        done
    }

    /// `files` must do what `sources` on a disk do for the bare compiler.
    #[track_caller]
    pub fn like_bare(&self, line: &[impl AsRef<str>], sources: &Sources, files: Files) -> Compiled {
        let line: Vec<&str> = line.iter().map(AsRef::as_ref).collect();
        let bare = self.on_disk(sources, |project| project.assert_like_bare(&line, 0));
        let compiled = self.compile(&line, files);
        assert_eq!(
            (
                Some(compiled.status),
                BString::from(&compiled.stdout[..]),
                BString::from(&compiled.stderr[..])
            ),
            (bare.status, bare.stdout, bare.stderr),
            "{line:?}: {}",
            compiled.notice
        );
        let outputs = compiled.outputs.iter();
        let outputs = outputs
            .map(|(path, it)| (self.project.path(path.to_string()), Some(BString::from(&it[..]))));
        assert_eq!(bare.files, outputs.collect(), "{line:?}");
        compiled
    }
}

pub fn table(sources: &Sources) -> Files {
    Files::default().with_table(FileTable::from_iter(sources.clone()))
}

pub fn callback(sources: &Sources) -> Files {
    let sources = sources.clone();
    Files::default().with_callback(move |path| {
        let (_, text) = sources.iter().find(|(name, _)| name.as_bytes() == path)?;
        Some(text.clone().into())
    })
}
