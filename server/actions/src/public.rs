//! The paths outside a build about which a workstation tells its farm: the system's and the
//! compiler's.

use bstr::ByteSlice;
use shadercache_key::Job;
use shadercache_key::reach::Tidy;
use shadercache_key::runtime::is_locale_data;
use shadercache_model::{AccessKind, FileQuery, file_name, holds};

/// What packages install is no secret.
const PACKAGE_FOLDERS: [&str; 3] = ["/lib", "/lib64", "/usr"];
/// Compilers look for SDKs and tools here too.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/etc", "/opt", "/sbin"];
/// The files in `/etc` by which clang tells the distribution.
const RELEASE_ENDINGS: [&str; 3] = ["-release", "_version", "-version"];

pub struct Public {
    /// Where the compiler is installed, with its headers and late libraries.
    prefix: Option<Tidy>,
    /// The toolchain's own ways up, such as `PREFIX/bin/..`.
    climbs: Vec<Tidy>,
    /// Those of `PATH`, and those in which the toolchain has parts.
    folders: Vec<Tidy>,
    /// What the compiler looks for in the folders above its own.
    own_files: &'static [&'static str],
}

impl Public {
    pub fn with_compiler_of(job: &Job) -> Self {
        let (toolchain, tidy) = (&job.toolchain, |path: &[u8]| Tidy::new(b"", path));
        let folder = tidy(&toolchain.program).parent();
        let parts = || toolchain.parts.iter().map(|part| tidy(&part.path));
        let climbs = parts().filter_map(|part| part.last_climb());
        let path = toolchain.ambient_variables.iter().filter(|set| set.name == "PATH");
        let path = path.flat_map(|set| set.value.split_str(":")).map(tidy);
        Self {
            prefix: Some(folder.parent()).filter(|prefix| prefix.as_bytes() != b"/"),
            climbs: climbs.chain([folder.join(b"..")]).collect(),
            folders: path.chain(parts().map(|part| part.collapsed().parent())).collect(),
            own_files: job.compiler.own_files,
        }
    }

    /// Whether the answer, with its digest, may be told.
    pub fn allows(&self, query: &FileQuery) -> bool {
        let Some(path) = self.plain(&query.path) else { return false };
        let name = path.as_bytes();
        let is_in = |folders: &[&str]| folders.iter().any(|at| holds(at.as_bytes(), name));
        // The prefix itself may be a home folder.
        let in_prefix = self.prefix.as_ref().and_then(|prefix| path.below(prefix));
        let top = in_prefix.and_then(|parts| parts.first().copied());
        is_in(&PACKAGE_FOLDERS)
            || is_release_file(&path)
            || matches!(top, Some(b"lib" | b"lib64" | b"include"))
            || match query.access {
                AccessKind::Content => false,
                AccessKind::Listing => name == b"/opt",
                _ => {
                    is_in(&SYSTEM_FOLDERS)
                        || self
                            .folders
                            .iter()
                            .any(|at| *at == path.parent() || at.below(&path).is_some())
                        || self.own_files.iter().any(|own| name.ends_with_str(own))
                }
            }
    }

    /// Whether a file's content may be sent. Links lead from the public folders to private ones,
    /// but not to headers or locales.
    pub fn may_send(&self, path: &[u8]) -> bool {
        let is_compiler_input = |plain: Tidy| {
            let name = plain.as_bytes();
            let is_locale = name.contains_str("/locale/") || is_locale_data(name);
            name.ends_with(b".h") || is_locale || is_release_file(&plain)
        };
        self.allows(&FileQuery::new(AccessKind::Content, path))
            && self.plain(path).is_some_and(is_compiler_input)
    }

    /// The path without `..`. After a link that could lead anywhere, so only the toolchain's own
    /// are taken.
    fn plain(&self, path: &[u8]) -> Option<Tidy> {
        let tidy = Tidy::new(b"", path);
        let is_known = tidy.last_climb().is_none_or(|climb| self.climbs.contains(&climb));
        (path.starts_with(b"/") && is_known).then(|| tidy.collapsed())
    }
}

fn is_release_file(path: &Tidy) -> bool {
    let name = file_name(path.as_bytes());
    path.parent().as_bytes() == b"/etc" && RELEASE_ENDINGS.iter().any(|end| name.ends_with_str(end))
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::{Invocation, Part, Toolchain, Variable};

    #[test]
    fn nothing_in_a_home_folder_is_public_however_it_is_spelled() {
        let toolchain = Toolchain {
            program: "/home/me/bin/clang".into(),
            parts: vec![Part { path: "/usr/lib/llvm/bin/../lib/a.so".into(), ..Part::default() }],
            ambient_variables: vec![Variable {
                name: "PATH".into(),
                value: "/home/me/.cargo/bin".into(),
            }],
            ..Toolchain::default()
        };
        let clang = shadercache_compilers::named("clang").unwrap();
        let job = Job::new(clang, vec![], Invocation::default(), "/".into(), toolchain).unwrap();
        let public = Public::with_compiler_of(&job);
        for (look, path, is_public) in [
            (AccessKind::Content, "/usr/lib/llvm/bin/../lib/b.h", true),
            (AccessKind::Content, "/home/me/bin/../lib/b.h", true),
            (AccessKind::Executable, "/home/me/.cargo/bin/ptxas", true),
            (AccessKind::Kind, "/opt/rocm", true),
            (AccessKind::Content, "/etc/shadow", false),
            (AccessKind::Content, "/etc/../usr/lib/ssl/certs/../../../home/me/a.h", false),
            (AccessKind::Content, "/home/me/bin/../.ssh/a.h", false),
            (AccessKind::Kind, "/home/me/plans.txt", false),
            (AccessKind::Executable, "/home/me/.cargo/credentials", false),
        ] {
            assert_eq!(public.allows(&FileQuery::new(look, path)), is_public, "{path}");
            assert_eq!(
                public.may_send(path.as_bytes()),
                is_public && path.ends_with(".h"),
                "{path}"
            );
        }
    }
}
