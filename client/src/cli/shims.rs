//! `shadercache shims`: links named after compilers, for builds that take one program path.

use super::messages::complain;
use super::occ;
use crate::{own_compiler, program};
use anyhow::{Context, Result, bail};
use shadercache_compilers::compilers;
use shadercache_platform::program::{self as system, ProgramKind, set_link};
use shadercache_settings::Settings;
use std::collections::BTreeSet;
use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// Where to make the links
    dir: PathBuf,
    /// Make links for these programs only, each tied to its program instead of searching PATH
    compilers: Vec<PathBuf>,
}

pub fn make(settings: &Settings, options: Options) -> Result<()> {
    let tied = options.compilers.iter().map(|given| {
        let found = program::find(given.as_os_str()).filter(|found| found.path.is_file());
        let found = found.with_context(|| format!("{}: no such compiler", given.display()))?;
        if !found.is_launcher && own_compiler::kind_of(&found, settings).is_err() {
            let name = found.file_name();
            complain(format_args!(
                "warning: {name} is not a known compiler, and runs uncached unless the settings \
                 have a table [programs.\"{name}\"]"
            ));
        }
        let path = found.path;
        Ok((options.dir.join(path.file_name().unwrap_or_default()), Some(path)))
    });
    let mut links: Vec<_> = tied.collect::<Result<_>>()?;
    if links.is_empty() {
        let mut names = known_names();
        names.extend(settings.programs.keys().cloned());
        links.extend(
            names.iter().map(|name| (options.dir.join(format!("{name}{EXE_SUFFIX}")), None)),
        );
    }
    // One of ours dangles once shadercache has moved.
    let is_ours = |link: &Path| {
        system::read_link(link).is_some_and(|target| {
            system::program_name(&target) == "shadercache"
                || system::kind_of(link) == ProgramKind::Ours
        })
    };
    let is_foreign = |link: &Path| link.symlink_metadata().is_ok() && !is_ours(link);
    if let Some((link, _)) = links.iter().find(|(link, _)| is_foreign(link)) {
        bail!("{} exists and is no link to shadercache; nothing was changed", link.display());
    }
    let us = system::own_path().context("cannot find this program's own file")?;
    let make_all = || {
        fs::create_dir_all(&options.dir)?;
        for (link, compiler) in &links {
            set_link(&program::tie_of(link), compiler.as_deref())?;
            set_link(link, Some(&us))?;
        }
        std::io::Result::Ok(())
    };
    make_all().with_context(|| format!("cannot make links in {}", options.dir.display()))?;
    let names = links.iter().filter_map(|(link, _)| link.file_name()?.to_str());
    let names = names.collect::<Vec<_>>().join(" ");
    Ok(writeln!(std::io::stdout(), "In {}: {names}", options.dir.display())?)
}

/// With the versioned names that are on `PATH`, such as `clang-22`.
fn known_names() -> BTreeSet<String> {
    let plain = compilers::ALL.iter().flat_map(|compiler| compiler.names).map(|&name| name.into());
    let mut names: BTreeSet<String> = plain.chain(program::compilers_on_path()).collect();
    // A link named occ is our own compiler, which must not hide libfloor's.
    if program::find(occ::LINK.as_ref()).is_some() {
        names.remove(occ::LINK);
    }
    names
}
