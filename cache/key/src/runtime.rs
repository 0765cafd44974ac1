//! The system's C and C++ runtime libraries, which `system_runtime = "ignored"` leaves out of keys.

use crate::builder::KeyBuilder;
use bstr::ByteSlice;
use shadercache_model::{Digest, Toolchain, file_name};
use std::collections::BTreeSet;

/// The names before `.so`, of glibc, GCC's libraries and LLVM's.
const LIBRARIES: [&str; 10] = [
    "libc",
    "libc++",
    "libc++abi",
    "libdl",
    "libgcc_s",
    "libm",
    "libpthread",
    "librt",
    "libstdc++",
    "libutil",
];

/// Whether the file is one of those libraries, or the dynamic loader.
pub fn is_system_runtime(path: &[u8]) -> bool {
    let Some((name, _version)) = file_name(path).split_once_str(".so") else { return false };
    name.starts_with(b"ld-") || LIBRARIES.iter().any(|library| name == library.as_bytes())
}

/// What glibc reads to set a locale. It looks there wherever the program is installed.
pub fn is_locale_data(path: &[u8]) -> bool {
    path.starts_with(b"/usr/lib/locale/")
        || path == b"/usr/share/locale/locale.alias"
        || (path.starts_with(b"/usr/lib") && path.contains_str("/gconv/gconv-modules"))
}

/// The digest of a toolchain's other parts. What a script does depends on more than its parts, so
/// a toolchain with one keeps its whole digest.
pub fn digest_without_runtime(toolchain: &Toolchain) -> Digest {
    if toolchain.scripted {
        return toolchain.digest;
    }
    let mut digest = KeyBuilder::new("toolchain without runtime");
    digest.field(file_name(&toolchain.program));
    let parts = toolchain.parts.iter().filter(|part| !is_system_runtime(&part.path));
    for (name, content) in BTreeSet::from_iter(parts.map(|it| (file_name(&it.path), it.digest))) {
        digest.field(name).field(content);
    }
    digest.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_own_libraries_are_no_part_of_the_runtime() {
        for path in ["/lib/libc.so.6", "libstdc++.so.6.0.30", "/lib64/ld-linux-x86-64.so.2"] {
            assert!(is_system_runtime(path.as_bytes()), "{path}");
        }
        for path in ["/lib/libclang.so.1", "libc.so/glslc", "libmlir.so", "/bin/ld-new", "libc"] {
            assert!(!is_system_runtime(path.as_bytes()), "{path}");
        }
    }
}
