//! How a manifest entry depends on where the caller and the toolchain are.

use crate::Job;
use crate::builder::KeyBuilder;
use bstr::ByteSlice;
use shadercache_model::Binding;
use shadercache_model::Digest;
use shadercache_model::{
    AccessKind, FileKind, FilePath, FileQuery, FileState, ManifestEntry, Observation, Step,
};
use shadercache_model::{holds, resolved};

/// Where tools keep their own files, beside the folders that they are installed in.
const SYSTEM_FOLDERS: [&str; 9] =
    ["/Applications", "/Library", "/System", "/bin", "/etc", "/lib", "/lib64", "/opt", "/usr"];

impl Job {
    /// A digest of as much of the caller's place as `binding` names.
    pub(crate) fn place(&self, binding: Binding) -> Digest {
        let mut key = KeyBuilder::new("place");
        key.number(binding as u64);
        if binding >= Binding::Inputs {
            key.list(self.roots.typed_anchors());
        }
        if binding >= Binding::CommandLine {
            key.list(&self.args);
        }
        if binding >= Binding::WorkingFolder {
            key.field(&self.working_folder).field(self.ambient("PWD"));
        }
        key.finish()
    }

    /// A digest of all that leads a toolchain to files of its own, such as built-in headers and late
    /// libraries. An equal toolchain in another place would look at other paths.
    pub(crate) fn installation(&self, steps: &[Step]) -> Digest {
        let toolchain = &self.toolchain;
        let mut key = KeyBuilder::new("installation");
        key.field(&toolchain.program);
        key.list(&toolchain.parts.iter().map(|part| &part.path).collect::<Vec<_>>());
        for variable in &toolchain.loader_variables {
            key.field(&variable.name).field(&variable.value);
        }
        if steps.iter().any(|step| step.access == AccessKind::Executable) {
            key.field("PATH").field(self.ambient("PATH"));
        }
        key.finish()
    }

    /// Whether the manifest entry is tied to no other place than this job's.
    pub fn is_at_home(&self, entry: &ManifestEntry) -> bool {
        let bindings = [Binding::Inputs, Binding::CommandLine, Binding::WorkingFolder];
        let is_here = |place| bindings.iter().any(|&binding| self.place(binding) == place);
        entry.bound_to.is_none_or(is_here)
            && entry.installation.is_none_or(|noted| self.installation(&entry.steps) == noted)
    }

    fn ambient(&self, name: &str) -> &[u8] {
        let variable = self.toolchain.ambient_variables.iter().find(|set| set.name == name);
        variable.map_or(b"", |variable| &variable.value)
    }

    /// Whether the step's path comes from somewhere else than the command line's folders.
    pub(crate) fn is_foreign(&self, step: &Step) -> bool {
        step.anchor == 0 && !self.roots.covers(&step.name)
    }

    /// Whether the compiler may have derived a foreign path from the caller's, in an unknown way.
    pub(crate) fn is_astray(&self, step: &Step) -> bool {
        let path = &step.name[..];
        if !path.starts_with(b"/") {
            return self.roots.anchors().iter().any(|anchor| !anchor.starts_with(b"/"));
        }
        let is_own = self.compiler.own_files.iter().any(|name| path.ends_with(name.as_bytes()))
            || (step.access == AccessKind::Link
                && self.toolchain_paths().any(|own| holds(path, &own)))
            || (step.access == AccessKind::Executable && step.kind == FileKind::Absent);
        !is_own && !self.is_installed(path)
    }

    /// Whether the path belongs to the system or the compiler, and cannot be part of the checkout.
    pub fn is_installed(&self, path: &[u8]) -> bool {
        let folders = self.installed_folders.get_or_init(|| self.find_installed_folders());
        folders.iter().any(|folder| holds(folder, path))
    }

    fn find_installed_folders(&self) -> Vec<Vec<u8>> {
        let up = |path: &[u8], levels: usize| {
            path.rsplitn_str(levels + 1, "/").nth(levels).filter(|p| !p.is_empty()).map(Vec::from)
        };
        let system = SYSTEM_FOLDERS.iter().map(|&folder| Vec::from(folder));
        let beside_parts = self.toolchain_paths().filter_map(|part| up(&part, 1));
        let folders = system.chain(up(&self.toolchain.program, 2)).chain(beside_parts);
        let own = self.real_roots().map(|(_, real)| real).chain([self.working_folder.clone()]);
        let own: Vec<_> = own.collect();
        folders.filter(|folder| !own.iter().any(|own| holds(folder, own))).collect()
    }

    fn toolchain_paths(&self) -> impl Iterator<Item = FilePath> {
        let parts = self.toolchain.parts.iter().map(|part| &part.path);
        parts.chain([&self.toolchain.program]).map(|path| resolved(b"/", path))
    }

    /// Each root, and its absolute path if there are no links in it.
    fn real_roots(&self) -> impl Iterator<Item = (&FilePath, FilePath)> {
        self.roots.all().map(|root| (root, resolved(&self.working_folder, root)))
    }

    /// Restates the file queries of a compiler that resolves its paths, so that they name no place.
    pub(crate) fn relative_observations(
        &self,
        seen: &[Observation],
    ) -> Vec<(FileQuery, FileState)> {
        let seen = seen.iter().cloned().map(|seen| (seen.query, seen.state));
        // clang checks whether $PWD is the working folder.
        let is_own_folder = |query: &FileQuery| {
            query.access == AccessKind::Kind
                && (query.path == self.working_folder || query.path == self.ambient("PWD"))
                && !self.roots.covers(&query.path)
        };
        let mut seen: Vec<_> = seen.filter(|(query, _)| !is_own_folder(query)).collect();
        let is_link_test = |query: &FileQuery| {
            query.access == AccessKind::Link
                && query.path.starts_with(b"/")
                && !self.roots.covers(&query.path)
        };
        if !seen.iter().any(|(query, _)| is_link_test(query)) {
            return seen;
        }
        let roots: Vec<_> = self.real_roots().collect();
        let is_above_root = |query: &FileQuery| {
            let above = |real: &FilePath| holds(&query.path, real) && query.path != real[..];
            is_link_test(query) && roots.iter().any(|(_, real)| above(real))
        };
        // Behind a link, the real paths are not known.
        if seen.iter().any(|(query, state)| is_above_root(query) && state.kind != FileKind::Folder)
        {
            return seen;
        }
        let was_tested = |real: &FilePath| {
            seen.iter().any(|(q, _)| q.access == AccessKind::Link && holds(real, &q.path))
        };
        let tested = roots.iter().filter(|(_, real)| was_tested(real));
        let unlinked: Vec<_> = tested
            .map(|(root, _)| {
                (FileQuery::new(AccessKind::Unlinked, root), FileState::of(FileKind::Folder))
            })
            .collect();
        let within_root = |path: &[u8]| {
            let (root, real) = roots.iter().find(|(_, real)| holds(real, path))?;
            let start = if root.is_empty() { b"." } else { &root[..] };
            Some([start, &path[real.len()..]].concat()).filter(|_| real != "/")
        };
        seen.retain_mut(|(query, _)| match within_root(&query.path) {
            Some(path) if is_link_test(query) => {
                query.path = path.into();
                true
            }
            _ => !is_above_root(query),
        });
        seen.extend(unlinked);
        seen
    }
}
