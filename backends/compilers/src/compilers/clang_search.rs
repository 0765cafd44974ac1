//! Where clang and its family look for files, for the portable recorder.
//!
//! A run before the compile only preprocesses. It prints the include folders, and fails on a clock
//! macro that no scan would find.

use crate::directives::{self, definitions};
use crate::flags::{Flag, Flags, Found, Role::*, Shape::*};
use crate::makefile::Escapes;
use crate::search_list::{self, value_of};
use bstr::{BString, ByteSlice};
use shadercache_model::NotStored::Unsure;
use shadercache_model::{
    FilePath, NotStored, OutputKind, PortableRules, Search, SearchRequest, folder_of, joined,
};

pub const ESCAPES: Escapes = Escapes { special: b" #", after_backslashes: b" " };

/// The driver's main function has this flag, and no wrapper needs it.
pub const SIGNATURE: &str = "-cc1as";

pub const NEEDS_TOOLKIT: NotStored = Unsure("clang's search for a toolkit");

/// For `clang -cc1`, as pipelines start it.
pub const FRONT_END: PortableRules = PortableRules {
    own_files: &["../lib/clang/*/include/opencl-c*.h"],
    query: |args| {
        let flags = Flags::read(FRONT_END_TABLE, args)?;
        if flags.has("-include-pch") {
            return Err(Unsure("a precompiled header"));
        }
        Ok(Some(query_with(&flags, "-Eonly")))
    },
    plan: |request| {
        let flags = Flags::read(FRONT_END_TABLE, request.args)?;
        let mut search = search(&flags, request)?;
        search
            .args
            .extend(["-MT", "out", "-sys-header-deps", "-dependency-file"].map(BString::from));
        search.args.push(request.depfile.into());
        search.depfiles = vec![request.depfile.into()];
        Ok(search)
    },
    ..PortableRules::without_includes(SIGNATURE)
};

/// The flags that pipelines give it. Any other has no value in a word of its own.
const FRONT_END_TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("-D -I -U -include -isystem -x", JoinedOrSeparate, Keyed),
    (
        "-aux-triple -ferror-limit -include-pch -main-file-name -target-cpu -target-feature -triple",
        Separate(1),
        Keyed,
    ),
    ("-E -P -S -fsyntax-only -w", Switch, Keyed),
    ("- -W -emit-", Joined, Keyed),
];

/// These choose what is written, or which warnings are errors.
const NOT_FOR_QUERY: [&str; 10] =
    ["-E", "-MD", "-MMD", "-MP", "-P", "-S", "-W", "-emit-", "-fsyntax-only", "-w"];

fn query_with(flags: &Flags, action: &str) -> Vec<BString> {
    let is_kept = |flag: &&Found| {
        !matches!(flag.role, Writes(_) | DepfileTarget) && !NOT_FOR_QUERY.contains(&flag.name)
    };
    let kept = flags.0.iter().filter(is_kept).flat_map(Found::words);
    kept.chain([action, "-v", "-Werror=date-time"].map(BString::from)).collect()
}

/// For the driver.
pub fn query(flags: &Flags) -> Result<Option<Vec<BString>>, NotStored> {
    // `-M` would turn all warnings off.
    Ok(Some(query_with(flags, "-E")))
}

/// Refuses what makes the driver look for a toolkit, or start another program.
pub fn check_self_contained(flags: &Flags) -> Result<(), NotStored> {
    let target = flags.last("--target=").or(flags.last("-target")).unwrap_or_default();
    let is_text = flags.has("-emit-llvm") || flags.has("-S");
    let is_self_contained = match target.split_str("-").next().unwrap_or_default() {
        b"spir" | b"spir64" => true,
        b"spirv32" | b"spirv64" => flags.has("-emit-llvm") || flags.has("-fintegrated-objemitter"),
        b"nvptx" | b"nvptx64" => is_text && flags.has("--cuda-feature="),
        b"amdgcn" | b"r600" => flags.has("-nogpulib"),
        _ => is_text,
    };
    if is_self_contained { Ok(()) } else { Err(NEEDS_TOOLKIT) }
}

/// For the driver.
pub fn plan(flags: &Flags, request: &SearchRequest) -> Result<Search, NotStored> {
    let mut search = search(flags, request)?;
    let answer = request.answer;
    let asks_already = flags.has("-MD") || flags.has("-MMD");
    if asks_already == search.depfiles.is_empty() || flags.has("-MF") && !asks_already {
        return Err(Unsure("a compile that lists no dependencies"));
    }
    if value_of(answer, "Configuration file: ").is_some() {
        return Err(Unsure("a configuration file or a precompiled header"));
    }
    if request.variables.iter().any(|variable| variable.name == "CCC_OVERRIDE_OPTIONS") {
        return Err(Unsure("CCC_OVERRIDE_OPTIONS"));
    }
    search.ask_for_depfile(&["-MD", "-MF"], request);
    search.lists_every_file = !flags.has("-MMD");
    let target = value_of(answer, "Target: ").unwrap_or_default();
    let starts = ["System configuration file directory: ", "User configuration file directory: "];
    let folders = starts.into_iter().filter_map(|start| value_of(answer, start));
    for folder in folders.chain([request.program_folder]) {
        for name in ["clang", "clang++", "TARGET", "TARGET-clang", "TARGET-clang++"] {
            let name = [&name.as_bytes().replace("TARGET", target)[..], b".cfg"].concat();
            search.forbidden.push(joined(folder, &name));
        }
    }
    for header in flags.all("-include") {
        let precompiled = [".gch", ".pch"].map(|end| [header, end.as_bytes()].concat().into());
        search.forbidden.extend::<[FilePath; 2]>(precompiled);
    }
    let linked = flags.0.iter().filter(|flag| flag.name == "-Xclang" && flag.values.len() == 3);
    let linked = linked.filter(|flag| flag.values[0].starts_with(b"-mlink"));
    search.files.extend(linked.map(|flag| FilePath::from(flag.values[2])));
    // Apple's `metal` has a front end of its own in another folder.
    let front_ends =
        answer.lines().filter_map(|line| line.strip_prefix(b" \"")?.split_once_str("\" "));
    let others = front_ends.filter(|(path, _)| folder_of(path) != request.program_folder);
    search.programs.extend(others.map(|(path, _)| vec![path.into()]));
    Ok(search)
}

fn search(flags: &Flags, request: &SearchRequest) -> Result<Search, NotStored> {
    let mut search = Search::of(request, directives::scan);
    search_list::adopt(&mut search, request.answer)?;
    let mut preamble = definitions(flags, "-D");
    // The driver has OpenCL's base header included, and without built-in declarations the large one.
    let forced = flags.all("-include").chain(flags.all("-imacros")).map(|name| name.as_bytes());
    for name in [&b"opencl-c-base.h"[..], b"opencl-c.h"].into_iter().chain(forced) {
        preamble.extend([b"#include \"", name, b"\"\n"].concat());
    }
    let sources = flags.all("").filter(|source| !source.is_empty()).map(FilePath::from);
    Ok(Search {
        sources: if search.sources.is_empty() { sources.collect() } else { search.sources },
        preamble,
        here: "./",
        read_depfile: |text| ESCAPES.prerequisites(text),
        ..search
    })
}
