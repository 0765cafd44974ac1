//! Where the command line of an unknown tool leads, and so where a hit may write.

use crate::Job;
use bstr::ByteSlice;
use shadercache_model::{folder_of, holds, resolved};

/// What stands between the paths of one argument, as in `--out=a,b` or a shell's command.
const SEPARATORS: &[u8] = b" \t\n\"'=,:;<>|&()";

impl Job {
    /// Whether the path lies under the working folder, or at, under or beside a path in an argument.
    pub fn leads_to(&self, path: &[u8]) -> bool {
        let path = resolved(&self.working_folder, path);
        let is_near = |word: &[u8]| {
            let named = resolved(&self.working_folder, word);
            holds(&named, &path) || folder_of(&named) == folder_of(&path)
        };
        holds(&self.working_folder, &path) || self.possible_paths().any(is_near)
    }

    /// Each argument and each part of one that could be a path, without a flag such as `-o`.
    pub(crate) fn possible_paths(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.args.iter().flat_map(|arg| {
            let parts = arg.split(|byte| SEPARATORS.contains(byte));
            parts.filter(|part| part.len() < arg.len()).chain([arg.as_slice()])
        });
        let paths = words.filter_map(|word| match word {
            [b'-', ..] => word.find_byteset(b"./").map(|start| &word[start..]),
            _ => Some(word),
        });
        paths.filter(|path| !path.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_compilers::compilers::exec::COMPILER;

    #[test]
    fn a_command_line_leads_under_the_working_folder_and_to_its_own_paths() {
        let args = ["-o../gen/a.h", "--into=/out/x/", "cat a >/logs/a b", "/my dir/f"];
        let args = args.map(Into::into).to_vec();
        let invocation = (COMPILER.parse)(&args).unwrap();
        let job = Job::new(&COMPILER, args, invocation, "/co/build".into(), Default::default());
        let job = job.unwrap();
        for path in ["a", "sub/a", "/co/gen/a.c", "/out/x/y/z", "/logs/a", "/my dir/f"] {
            assert!(job.leads_to(path.as_bytes()), "{path}");
        }
        for path in ["../a", "sub/../../a", "/co/gen/sub/a", "/out/y/z", "/home/me/.profile"] {
            assert!(!job.leads_to(path.as_bytes()), "{path}");
        }
    }
}
