//! `--fubar`: one source for many targets. Each target is a request of its own.

use super::files::{print, protect_source, read_file, renamed, tell, write_output};
use super::{load, single, targets};
use crate::builder::Builder;
use crate::cli::messages::complain;
use crate::compile::Compiled;
use crate::fallback::NoResult;
use anyhow::{Context, Result, anyhow, ensure};
use bstr::{BStr, ByteSlice};
use futures_util::future::join_all;
use shadercache_compilers::occ::{
    Args, Error, Language, Product, Request, Resolved, Switch, split_build_string,
};
use shadercache_fubar::{
    Archive, Entry, FunctionKind, Options, Target, TargetSet, Version, Word, parse_targets,
};
use shadercache_settings::Settings;
use std::collections::HashSet;

/// The LLVM of the worker. Other entries state the least release that libfloor loads.
const WORKER_TOOLCHAIN: u32 = 220_100;
const LEAST_TOOLCHAIN: u32 = 140_000;

struct Member {
    target: Target,
    word: Word,
    request: Request,
}

pub async fn build(given: &Args, set: &BStr, settings: &Settings) -> Result<bool> {
    let language = given.language()?;
    let source = given.src.as_ref().ok_or(Error::NoSource)?;
    let output = given.out.clone().unwrap_or_else(|| renamed(source.as_ref(), "fubar"));
    protect_source(source.as_ref(), output.as_ref())?;
    let version = match given.fubar_version.unwrap_or(7) {
        number @ (4 | 7) => Version::try_from(number)?,
        other => {
            return Err(anyhow!("invalid value '{other}' for --fubar-version: expected 7 or 4"));
        }
    };
    let options = read_options(given)?;
    let args = with_options(given, &options);
    let members = plan(args, &select(set, language, version)?, version)?;
    let settings = single::with_cuda_sdk(given, settings);
    let builder = Builder::new(&settings, [output.as_slice()]);
    let results = join_all(members.iter().map(|member| builder.build(&member.request))).await;
    let quiet = options.silence_debug_output && given.verbose < 2;
    let Some(entries) = gather(&members, results, quiet, given.verbose)? else { return Ok(false) };
    let archive =
        Archive { version, compressed: given.fubar_compress || options.compress_binaries, entries };
    write_output(output.as_ref(), &archive.write()?)?;
    if given.verbose > 1 && output != "-" {
        print(archive.to_string().as_bytes())?;
    }
    if given.test { load::test_entries(archive.entries.iter().enumerate()) } else { Ok(true) }
}

fn read_options(args: &Args) -> Result<Options> {
    let Some(path) = &args.fubar_options else { return Ok(Options::default()) };
    let options = Options::parse(&read_file(path.as_ref())?).with_context(|| path.to_string())?;
    let foreign = [
        ("pch", !options.pch.is_empty()),
        ("vulkan.pre_structurization_pass", options.vulkan.pre_structurization_pass),
    ];
    let foreign = foreign.into_iter().filter(|(_, set)| *set).map(|(key, _)| key.to_string());
    for key in options.ignored_keys().into_iter().chain(foreign) {
        complain(format_args!("warning: {path}: {} has no effect", key.escape_debug()));
    }
    Ok(options)
}

/// Flags override the file.
fn with_options(given: &Args, options: &Options) -> Args {
    // The list of SPIR's functions is asked for as by -vv.
    let mut args = Args { out: None, verbose: 2, ..given.clone() };
    let switches = [
        (Switch::Warnings, options.enable_warnings),
        (Switch::Assert, options.enable_assert),
        (Switch::DebugInfo, options.debug.emit_debug_info),
        (Switch::Condense, options.debug.preprocess_condense),
        (Switch::KeepComments, options.debug.preprocess_preserve_comments),
        (Switch::LongPointers, !options.cuda.short_ptr),
    ];
    args.switches.0.extend(switches.into_iter().filter(|(_, on)| *on).map(|(switch, _)| switch));
    args.cuda_max_registers =
        given.cuda_max_registers.or(Some(options.cuda.max_registers).filter(|&limit| limit > 0));
    args.options = [split_build_string(options.cli.as_bytes()), given.options.clone()].concat();
    args
}

fn select(name: &BStr, language: Language, version: Version) -> Result<Vec<Target>> {
    let Some(set) = name.to_str().ok().and_then(TargetSet::named) else {
        let file =
            read_file(name).context("--fubar takes all, minimal, graphics or a JSON file")?;
        return parse_targets(&file).with_context(|| name.to_string());
    };
    let mut chosen = set.targets(version);
    chosen.retain(|target| targets::is_in_set(target, language));
    ensure!(!chosen.is_empty(), "the set {name} has no target for {language}");
    Ok(chosen)
}

/// Checks every target before any is compiled.
fn plan(mut args: Args, chosen: &[Target], version: Version) -> Result<Vec<Member>> {
    let mut ignored = targets::take_target_flags(&mut args);
    let mut idle_everywhere: Option<Vec<String>> = None;
    let (mut members, mut seen) = (Vec::new(), HashSet::new());
    for target in chosen.iter().map(|&target| targets::with_flags(target, &args)) {
        let resolve = || -> Result<_> {
            let resolved = targets::command_line(&target, &args)?.resolve()?;
            Ok((target.word(version)?, resolved))
        };
        let (word, Resolved { request, idle }) = resolve().with_context(|| target.to_string())?;
        idle_everywhere.get_or_insert_with(|| idle.clone()).retain(|flag| idle.contains(flag));
        if seen.insert(word.0) {
            members.push(Member { target, word, request });
        }
    }
    // What the targets themselves put on their command lines is not the user's doing.
    let own = ["--simd-width", "--image-rw", "--depth-compare", "--cl-std", "--no-double"];
    ignored
        .extend(idle_everywhere.into_iter().flatten().filter(|flag| !own.contains(&flag.as_str())));
    for flag in ignored {
        complain(format_args!("warning: {flag} has no effect on this archive"));
    }
    Ok(members)
}

/// Prints each distinct message once. `None` if a compile failed.
fn gather(
    members: &[Member],
    results: Vec<Result<Compiled, NoResult>>,
    quiet: bool,
    verbose: u8,
) -> Result<Option<Vec<Entry>>> {
    let (mut entries, mut failed, mut printed) = (Vec::new(), Vec::new(), HashSet::new());
    for (member, built) in members.iter().zip(results) {
        let built = built.with_context(|| member.target.to_string())?;
        let succeeded = built.run.status == 0;
        if !(succeeded && quiet) && printed.insert(built.diagnostics()) {
            tell(&built.diagnostics());
        }
        if verbose > 0 {
            tell(
                format!("{}: {}\n", member.target, if built.hit { "hit" } else { "miss" })
                    .as_bytes(),
            );
        }
        if succeeded {
            entries.push(entry(member, &built).with_context(|| member.target.to_string())?);
        } else {
            failed.push(member.target);
        }
    }
    if let Some(first) = failed.first() {
        complain(format_args!(
            "{} of {} targets failed, first {first}; no archive was written",
            failed.len(),
            members.len()
        ));
    }
    Ok(failed.is_empty().then_some(entries))
}

fn entry(member: &Member, built: &Compiled) -> Result<Entry> {
    let (binary, functions) = (single::binary(built)?, single::functions(built)?);
    let is_known = functions.iter().all(|function| function.kind != FunctionKind::default());
    ensure!(is_known, "an archive cannot hold geometry or ray tracing shaders");
    let (toolchain, payload) = match member.target {
        Target::Cuda(cuda) if cuda.is_ptx => (WORKER_TOOLCHAIN, [&binary[..], b"\0"].concat()),
        Target::Cuda(_) => {
            (WORKER_TOOLCHAIN, built.product(Product::Cubin).context("no cubin")?.to_vec())
        }
        Target::Host(_) => (WORKER_TOOLCHAIN, binary.into()),
        Target::Vulkan(_) => (LEAST_TOOLCHAIN, single::container(built)?),
        Target::OpenCl(_) | Target::Metal(_) => (LEAST_TOOLCHAIN, binary.into()),
    };
    Ok(Entry { word: member.word, toolchain, functions, payload })
}
