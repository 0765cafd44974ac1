//! Every file that a compile could include, whichever way its conditions come out.

use super::snapshot::Snapshot;
use bstr::ByteSlice;
use shadercache_key::Mentions;
use shadercache_model::{
    AccessKind, Directives, FileKind, FilePath, Include, IncludeForm, InputBudget, NotStored,
    Observation, Search, folder_of, joined,
};
use shadercache_platform::{as_bytes, as_path};
use std::collections::{BTreeSet, HashMap};

/// The text that stands for the command line is the first of a survey's texts.
pub const PREAMBLE: usize = 0;

/// As many as the system follows in one path.
const MAX_LINKS: usize = 40;

/// A source or a header.
#[derive(Default)]
pub struct Text {
    pub content: Observation,
    pub directives: Directives,
    pub mentions: Mentions,
    /// Whether it may have `#pragma once`.
    pub may_be_read_once: bool,
    /// What its directives lead to, in their order.
    pub lookups: Vec<Lookup>,
    /// The folders of the texts that may be including it.
    includers: BTreeSet<FilePath>,
}

/// One path that is tried.
pub struct Lookup {
    pub seen: Observation,
    /// The index of the text that is there.
    pub text: Option<usize>,
    pub form: IncludeForm,
    pub is_conditional: bool,
}

pub struct Survey<'a, 's> {
    search: &'a Search,
    snapshot: &'a mut Snapshot<'s>,
    budget: &'a mut InputBudget,
    mentions_in: &'a dyn Fn(&[u8], &[u8]) -> Mentions,
    /// Whether the compiler tells files apart by their real paths.
    resolves_paths: bool,
    texts: Vec<Text>,
    /// By their collapsed paths, or a cycle through `..` would spell ever longer ones.
    indexes: HashMap<Vec<u8>, usize>,
    /// The texts whose lookups are not made yet, or have gained folders since.
    pending: BTreeSet<usize>,
}

impl<'a, 's> Survey<'a, 's> {
    /// `mentions_in` takes a path and its content.
    pub fn new(
        search: &'a Search,
        snapshot: &'a mut Snapshot<'s>,
        budget: &'a mut InputBudget,
        mentions_in: &'a dyn Fn(&[u8], &[u8]) -> Mentions,
        resolves_paths: bool,
    ) -> Self {
        let (texts, indexes, pending) = Default::default();
        Self { search, snapshot, budget, mentions_in, resolves_paths, texts, indexes, pending }
    }

    /// Returns all texts, and the lookups that lead to the sources.
    pub fn run(mut self) -> Result<(Vec<Text>, Vec<Lookup>), NotStored> {
        let directives = (self.search.scan)(&self.search.preamble);
        self.texts.push(Text { directives, ..Text::default() });
        self.pending.insert(PREAMBLE);
        let mut sources = Vec::new();
        let named = Include { name: "".into(), form: IncludeForm::Unlisted, is_conditional: false };
        for source in &self.search.sources {
            self.try_path(source, &named, &mut sources)?;
        }
        while let Some(index) = self.pending.pop_first() {
            self.follow(index)?;
        }
        Ok((self.texts, sources))
    }

    fn follow(&mut self, index: usize) -> Result<(), NotStored> {
        let text = &self.texts[index];
        let own = match folder_of(&text.content.query.path) {
            b"" => FilePath::new(self.search.here),
            folder => FilePath::new(folder),
        };
        let mut includers = text.includers.clone();
        let mut lookups = Vec::new();
        for include in text.directives.includes.clone() {
            self.search_for(&include, &own, &includers, &mut lookups)?;
        }
        if self.search.searches_includers {
            includers.extend((index != PREAMBLE).then_some(own));
            for included in lookups.iter().filter_map(|lookup| lookup.text) {
                let known = &mut self.texts[included].includers;
                if !known.is_superset(&includers) {
                    known.extend(includers.iter().cloned());
                    self.pending.insert(included);
                }
            }
        }
        self.texts[index].lookups = lookups;
        Ok(())
    }

    fn search_for(
        &mut self,
        include: &Include,
        own: &FilePath,
        includers: &BTreeSet<FilePath>,
        lookups: &mut Vec<Lookup>,
    ) -> Result<(), NotStored> {
        let Search { quoted_folders, folders, unordered_folders, .. } = self.search;
        let name = &include.name[..];
        // Compilers and their releases differ on such names, so every reading of one is tried.
        let is_odd = name.starts_with(b"/") || name.find_byteset(b"\\:").is_some();
        let is_in_order =
            !is_odd && !matches!(include.form, IncludeForm::Anywhere | IncludeForm::Tested);
        let is_angled = is_in_order && include.form == IncludeForm::Angled;
        let nowhere = FilePath::default();
        // Each folder, and whether a file in it surely ends the search.
        let near = [(own, true)].into_iter().chain(includers.iter().map(|folder| (folder, false)));
        let near = near.chain(quoted_folders.iter().map(|folder| (folder, true)));
        let places = (is_odd.then_some((&nowhere, false)).into_iter())
            .chain(unordered_folders.iter().map(|folder| (folder, false)))
            .chain(near.filter(|_| !is_angled))
            .chain(folders.iter().map(|folder| (folder, true)));
        for (folder, ends_search) in places.filter(|_| !name.is_empty()) {
            let path = [folder, name].concat();
            if path.contains(&b'\\') {
                self.try_path(&path.replace("\\", "/"), include, lookups)?;
            }
            if self.try_path(&path, include, lookups)? && ends_search && is_in_order {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether a file is there that can be read.
    fn try_path(
        &mut self,
        path: &[u8],
        include: &Include,
        lookups: &mut Vec<Lookup>,
    ) -> Result<bool, NotStored> {
        let &Include { form, is_conditional, .. } = include;
        let lookup = |seen, text| Lookup { seen, text, form, is_conditional };
        let seen = self.snapshot.look(AccessKind::Kind, path);
        // Without a survey the compiler runs just once, and so finds a pipe full.
        if seen.state.kind == FileKind::Other {
            return Err(NotStored::OddInput);
        }
        if seen.state.kind != FileKind::File || form == IncludeForm::Tested {
            lookups.push(lookup(seen, None));
            return Ok(false);
        }
        let mut links = Vec::new();
        let key = self.collapse(path, &mut links)?;
        if self.resolves_paths {
            self.resolve(path, &mut links);
        }
        let index = match self.indexes.get(&key) {
            Some(&index) => index,
            None => self.add_text(path, key)?,
        };
        lookups.extend(links.into_iter().map(|seen| lookup(seen, None)));
        lookups.push(lookup(seen, Some(index)));
        Ok(self.texts[index].content.state.kind == FileKind::File)
    }

    fn add_text(&mut self, path: &[u8], key: Vec<u8>) -> Result<usize, NotStored> {
        let (content, bytes) = self.snapshot.read(path, self.budget)?;
        let index = self.texts.len();
        self.texts.push(Text {
            content,
            directives: (self.search.scan)(&bytes),
            mentions: (self.mentions_in)(path, &bytes),
            may_be_read_once: bytes.contains_str("once"),
            ..Text::default()
        });
        self.indexes.insert(key, index);
        self.pending.insert(index);
        Ok(index)
    }

    /// The path without `.`, and without each `folder/..` for which `links` shows that it is no link.
    fn collapse(
        &mut self,
        path: &[u8],
        links: &mut Vec<Observation>,
    ) -> Result<Vec<u8>, NotStored> {
        let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
        let spell = |parts: &[&[u8]]| [root, &parts.join(&b'/')].concat();
        let mut parts = Vec::new();
        for part in shadercache_model::parts(path) {
            if part == b".." && parts.last().is_some_and(|last| *last != b"..") {
                let left = self.snapshot.look(AccessKind::Link, &spell(&parts));
                let is_link = left.state.kind == FileKind::Link;
                links.push(left);
                if !is_link {
                    parts.pop();
                    continue;
                }
                if self.resolves_paths {
                    return Err(NotStored::Unsure("`..` after a link"));
                }
            }
            parts.push(part);
        }
        Ok(spell(&parts))
    }

    /// Makes the queries by which a program finds the real path of a file.
    fn resolve(&mut self, path: &[u8], links: &mut Vec<Observation>) {
        let parts_of = |path: &[u8]| Vec::from_iter(path.rsplit_str("/").map(Vec::from));
        let mut real = self.snapshot.whole(if path.starts_with(b"/") { b"/" } else { b"" });
        let mut ahead = parts_of(path);
        let mut links_left = MAX_LINKS;
        while let Some(part) = ahead.pop() {
            let next = shadercache_model::resolved(&real, &part);
            if !matches!(&part[..], b"" | b"." | b"..") {
                links.push(self.snapshot.look(AccessKind::Link, &next));
            }
            match as_path(&next).read_link() {
                Ok(target) if links_left > 0 => {
                    links_left -= 1;
                    if as_bytes(&target).starts_with(b"/") {
                        real = joined(b"/", b"");
                    }
                    ahead.extend(parts_of(as_bytes(&target)));
                }
                _ => real = next,
            }
        }
    }
}
