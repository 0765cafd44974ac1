//! Refuses OpenCL C that would get a 32-bit atomic operation on a 64-bit value.
//!
//! Where the 64-bit functions are not declared, clang picks the 32-bit ones with no more than a
//! warning. Options, pragmas and system headers can all hide a warning, so a source that calls
//! atomic functions is checked once more without any of them.

use crate::bitcode;
use crate::call::Call;
use crate::failure::Failure;
use crate::spirv::Module;
use crate::steps::{Products, Steps};
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{Family, Language, Product, Request};

/// Stands among the [`Product::Strings`] of a result with atomics. Release 0.1.0 stored such results
/// without this check, under the same keys.
const CHECKED: &[u8] = b"\0atomics were checked";

/// `preprocess` names the source with its macros and headers. `parse` has only the language.
pub(crate) fn check(
    steps: &Steps,
    module: &[u8],
    preprocess: Call,
    parse: Call,
) -> Result<(), Failure> {
    if !calls_atomics(module) {
        return Ok(());
    }
    // Without line markers, nothing is a system header any more.
    let call = preprocess.args(["-E", "-P", "-w"]).output("-o", "source.cl");
    let [text] = steps.quiet_front_end(&call)?;
    let call = parse
        .args(["-fsyntax-only", "-ferror-limit", "0", "-fno-caret-diagnostics"])
        .args(["-Wno-everything", "-Wincompatible-pointer-types"])
        .input("source.cl", without_diagnostic_pragmas(&text));
    if steps.diagnostics(&call)?.lines().any(tells_of_narrowing) {
        return Err(Failure::NarrowedAtomic);
    }
    Ok(())
}

/// Notes in the products that [`check`] has passed.
pub(crate) fn mark(request: &Request, products: &mut Products) {
    let has_atomics = |(product, content): &(Product, Bytes)| {
        *product == Product::Binary && needs_mark(request, content)
    };
    if !products.iter().any(has_atomics) {
        return;
    }
    match products.iter_mut().find(|(product, _)| *product == Product::Strings) {
        Some((_, strings)) => *strings = [strings, CHECKED].concat().into(),
        None => products.push((Product::Strings, CHECKED.into())),
    }
}

/// Whether a stored result has atomics that [`check`] never saw.
pub(crate) fn is_unchecked(request: &Request, binary: &[u8], strings: &[u8]) -> bool {
    needs_mark(request, binary) && !strings.ends_with(CHECKED)
}

/// The keys of PTX and host objects hold the content of `shadercache-llvm`, so no result of an
/// earlier release is found for them.
fn needs_mark(request: &Request, binary: &[u8]) -> bool {
    match (request.language, request.target.family()) {
        (Language::OpenClC, Family::Spir) => calls_atomics(binary),
        (Language::OpenClC, Family::OpenCl) => {
            Module::parse(binary).is_ok_and(|it| it.has_atomics())
        }
        _ => false,
    }
}

fn calls_atomics(module: &[u8]) -> bool {
    let names = bitcode::names(module);
    names.contains_str("atom_") || names.contains_str("atomic_")
}

/// The preprocessor has put each pragma on a line of its own, however the source made it.
fn without_diagnostic_pragmas(text: &[u8]) -> Vec<u8> {
    let is_kept = |line: &&[u8]| {
        !(line.trim_ascii_start().starts_with(b"#pragma") && line.contains_str("diagnostic"))
    };
    bstr::concat(text.lines_with_terminator().filter(is_kept))
}

fn tells_of_narrowing(line: &[u8]) -> bool {
    let types = line.split_once_str("incompatible pointer types passing").unwrap_or_default().1;
    let (given, taken) = types.split_once_str("to parameter of type 'volatile").unwrap_or_default();
    let points_to = |kind: &[u8], names: [&str; 2]| {
        let has = |name: &str, mark: &str| kind.contains_str(format!("{name}{mark}"));
        names.iter().any(|name| has(name, " *") || has(name, "["))
    };
    points_to(given, ["long", "double"]) && points_to(taken, ["int", "float"])
}
