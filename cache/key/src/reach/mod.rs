//! What belongs to one build, and so what a farm may have a workstation look at.
//!
//! A farm names paths in manifest entries and while it compiles, and is not trusted with either. The build
//! is what the command line names, and what its sources name in turn.

mod paths;
mod scan;

pub use paths::Tidy;
pub use scan::includes_of;

use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_model::{folder_of, holds};
use std::collections::HashSet;

/// The files and folders of one build, as far as they are known.
pub struct Reach {
    working_folder: Vec<u8>,
    module_extensions: &'static [&'static str],
    /// Where includes are looked for, as spelled.
    search_folders: Vec<Vec<u8>>,
    folders: Vec<Tidy>,
    /// What the command line or a directive leads to, wherever it lies.
    named: HashSet<Tidy>,
    unread: Vec<Vec<u8>>,
    scanned: HashSet<Tidy>,
    /// The command line's words, and the sources read so far.
    texts: Vec<Bytes>,
}

impl Reach {
    /// Starts with nothing in reach. A file with one of the compiler's `module_extensions` counts
    /// as mentioned.
    pub fn new(working_folder: &[u8], module_extensions: &'static [&'static str]) -> Self {
        Self {
            working_folder: working_folder.into(),
            module_extensions,
            search_folders: Vec::new(),
            folders: Vec::new(),
            named: HashSet::new(),
            unread: Vec::new(),
            scanned: HashSet::new(),
            texts: Vec::new(),
        }
    }

    /// A search folder of the command line.
    pub fn add_folder(&mut self, folder: &[u8]) {
        let tidy = self.tidy(folder);
        if !self.folders.contains(&tidy) {
            self.search_folders.push(folder.into());
            self.folders.extend([tidy.collapsed(), tidy]);
        }
    }

    /// An input of the command line.
    pub fn add_file(&mut self, path: &[u8]) {
        self.add_folder(folder_of(path));
        self.name(path.into());
    }

    /// Any other word of the command line. It may define a macro that names a file.
    pub fn add_text(&mut self, text: &[u8]) {
        self.texts.push(Bytes::copy_from_slice(text));
    }

    /// The paths that have been named since the last call. Pass the files among them to
    /// [`Self::learn`], until none are left.
    pub fn take_unread(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.unread)
    }

    /// Takes in the files that a source names.
    pub fn learn(&mut self, path: &[u8], content: &Bytes) {
        // Collapsed, or a cycle through `..` would spell ever longer paths.
        if !self.scanned.insert(self.tidy(path).collapsed()) {
            return;
        }
        let paths: Vec<_> = includes_of(path, content, &self.search_folders).flatten().collect();
        paths.into_iter().for_each(|path| self.name(path.to_vec()));
        self.texts.push(content.clone());
    }

    /// Whether the file's digest may be compared with one that the farm names.
    pub fn holds(&self, path: &[u8]) -> bool {
        let path = self.tidy(path);
        self.named.contains(&path) || self.folders.iter().any(|at| path.below(at).is_some())
    }

    /// Whether the path is a folder on the way to the build.
    pub fn passes(&self, path: &[u8]) -> bool {
        let (path, here) = (self.tidy(path), self.tidy(b""));
        let mut ends = self.folders.iter().chain(&self.named).chain([&here]);
        path == here || ends.any(|end| *end != path && holds(path.as_bytes(), end.as_bytes()))
    }

    /// Whether the file's content may leave the machine. Lying beside a source is not enough,
    /// for that could be a home folder: some text of the build has to mention it.
    pub fn may_send(&self, path: &[u8]) -> bool {
        let path = self.tidy(path);
        let mut ways = self.folders.iter().filter_map(|folder| path.below(folder));
        self.named.contains(&path)
            || ways.any(|parts| {
                parts.iter().all(|part| !part.starts_with(b"."))
                    && parts.last().is_some_and(|name| self.mentions(name))
            })
    }

    fn mentions(&self, name: &[u8]) -> bool {
        self.module_extensions.iter().any(|extension| name.ends_with_str(extension))
            // Without an extension, any identifier would pass for a mention.
            || name.contains(&b'.') && self.texts.iter().any(|text| scan::mentions(text, name))
    }

    fn name(&mut self, path: Vec<u8>) {
        let tidy = self.tidy(&path);
        let collapsed = tidy.collapsed();
        if self.named.insert(tidy) {
            self.named.insert(collapsed);
            self.unread.push(path);
        }
    }

    fn tidy(&self, path: &[u8]) -> Tidy {
        Tidy::new(&self.working_folder, path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(source: &'static str) -> Reach {
        let mut reach = Reach::new(b"/home/me/build", &[]);
        reach.add_file(b"../game/a.frag");
        reach.add_folder(b"/sdk/include/");
        reach.add_text(b"-DTABLE=\"tables/big.inc\"");
        assert_eq!(reach.take_unread(), [b"../game/a.frag"]);
        reach.learn(b"../game/a.frag", &source.into());
        reach
    }

    #[test]
    fn what_the_sources_name_is_foreseen_and_may_be_sent() {
        let mut reach = reach("#include \"../common/x.h\"\n#include TABLE\n");
        let unread = reach.take_unread();
        assert_eq!(unread, [&b"../game/../common/x.h"[..], b"/sdk/include/../common/x.h"]);
        for path in ["../game/.././common//x.h", "/home/me/common/x.h", "../game/tables/big.inc"] {
            assert!(reach.holds(path.as_bytes()) && reach.may_send(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn nothing_outside_the_build_is_held_or_sent() {
        let reach = reach("#include \"../common/x.h\" // key.pem");
        for path in [
            "/home/me/key.pem",
            "key.pem",
            "../game/../key.pem",
            "../game/link/../key.pem",
            "../game2/key.pem",
            "../common/key.pem",
            "/sdk/include/../../key.pem",
        ] {
            assert!(!reach.holds(path.as_bytes()) && !reach.may_send(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn a_file_beside_the_sources_is_not_sent_unless_they_mention_it() {
        let reach = reach("float credentials, my.notes.txt; // config.toml");
        for name in ["notes.txt", "credentials", ".git/config.toml", "other.h"] {
            let path = format!("../game/{name}");
            assert!(reach.holds(path.as_bytes()) && !reach.may_send(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn a_cycle_through_parent_folders_ends() {
        let text = "#include \"../game/a.frag\"";
        let mut reach = reach(text);
        for _ in 0..3 {
            let found = reach.take_unread().into_iter().filter(|path| path.starts_with(b"../"));
            found.for_each(|path| reach.learn(&path, &text.into()));
        }
        assert!(reach.take_unread().is_empty());
    }
}
