//! Replaces the response files of a command line by the words in them.

use bstr::BString;
use shadercache_model::{Compiler, Uncacheable};
use shadercache_platform::launcher::typed_arguments;

/// The compiler is given the expanded words too, so that an edit of the file cannot come between.
pub fn expand<'a>(
    compiler: &Compiler,
    mut args: impl Iterator<Item = &'a [u8]>,
    content_of: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<Vec<BString>, Uncacheable> {
    let mut expanded = Vec::with_capacity(args.size_hint().0);
    while let Some(arg) = args.next() {
        let file = match compiler.response_file_flags {
            [] => arg.strip_prefix(b"@"),
            flags => flags.iter().find_map(|flag| match arg.strip_prefix(flag.as_bytes())? {
                [] => Some(args.next().unwrap_or_default()),
                rest => rest.strip_prefix(b"="),
            }),
        };
        let Some((read, file)) = compiler.response_file.zip(file) else {
            expanded.push(arg.into());
            continue;
        };
        let unreadable = Uncacheable::TooHard("a response file that cannot be read");
        let content = content_of(file).ok_or(unreadable)?;
        let words = read(&content)?;
        // Where each program splits its own line, each has its own rules for escapes too.
        let marks = |text: &[u8]| text.iter().filter(|byte| b"\\'".contains(byte)).count();
        if marks(&content) != marks(&words.concat()) && typed_arguments(&[]).is_some() {
            return Err(Uncacheable::TooHard("an unusual response file"));
        }
        expanded.extend(words);
    }
    Ok(expanded)
}
