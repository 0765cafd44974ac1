//! `shadercache doctor`.

use super::farm::Farm;
use crate::own_compiler::OwnCompiler;
use crate::tools::tool_search;
use crate::{Connection, program};
use anyhow::Result;
use shadercache_compilers::compilers::ALL;
use shadercache_compilers::unknown_flags;
use shadercache_model::Compiler;
use shadercache_observe::FileHasher;
use shadercache_platform::program::recording_variables;
use shadercache_proto::{InspectRequest, StatsRequest};
use shadercache_settings::Settings;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Fails only if the daemon cannot be reached: nobody needs every compiler.
pub async fn examine(settings: &Settings) -> Result<u8> {
    let out = &mut io::stdout();
    writeln!(out, "Cache   {}", settings.dir.display())?;
    let connection = Connection::open(settings).await;
    match &connection {
        Ok(connection) => {
            let pid =
                connection.admin().stats(StatsRequest::default()).await?.into_inner().daemon_pid;
            writeln!(out, "Daemon  process {pid}, on {}", settings.places().socket().display())?;
        }
        Err(error) => writeln!(out, "Daemon  not available, so nothing is cached: {error:#}")?,
    }
    let mut farm = None;
    if let Ok(connection) = &connection {
        let probe = InspectRequest { probe: true, ..InspectRequest::default() };
        farm = Farm::inspect(connection, settings, probe).await?;
        farm.iter().try_for_each(|farm| farm.print_diagnosis(out))?;
    }
    writeln!(out, "\nCompilers")?;
    for compiler in ALL {
        let found = installed(compiler);
        if found.is_empty() {
            writeln!(
                out,
                "  {:<17} not on PATH; it comes with {}",
                compiler.name(),
                compiler.origin
            )?;
        }
        for path in found {
            let mode = mode(compiler, &path, settings, connection.as_ref().ok(), farm.as_ref());
            let mode = mode.await.unwrap_or_else(|error| format!("runs uncached, as {error:#}"));
            writeln!(out, "  {:<17} {}: {mode}", compiler.name(), path.display())?;
            if let Some(flags) = flags_outside_table(compiler, &path) {
                writeln!(out, "  {:<17} these of its flags run uncached: {flags}", "")?;
            }
        }
    }
    list_tools(out, settings)?;
    Ok(u8::from(connection.is_err()))
}

/// The program under its plain name, or else every one with a version, such as `clang-22`.
fn installed(compiler: &Compiler) -> Vec<PathBuf> {
    if let Some(found) = compiler.names.iter().find_map(|name| program::find(name.as_ref())) {
        return vec![found.path];
    }
    let mut names = program::compilers_on_path();
    names.retain(|name| {
        shadercache_compilers::named(name).is_some_and(|named| named.names == compiler.names)
    });
    names.iter().filter_map(|name| Some(program::find(name.as_ref())?.path)).collect()
}

/// The flags that the program's help lists and that we do not know, if there are any.
fn flags_outside_table(compiler: &Compiler, program: &Path) -> Option<String> {
    if compiler.help.is_empty() {
        return None;
    }
    let mut command = Command::new(program);
    let help = command.args(compiler.help).envs(recording_variables(program)).output().ok()?;
    let help = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).into_owned();
    let flags = Vec::from_iter(unknown_flags(compiler, &help));
    (!flags.is_empty()).then(|| flags.join(" "))
}

fn list_tools(out: &mut impl Write, settings: &Settings) -> Result<()> {
    writeln!(out, "\nTools behind --src")?;
    for (tool, path) in shadercache_tools::survey(&tool_search(settings))? {
        let missing =
            || format!("not found; it is for {}, and comes with {}", tool.purpose(), tool.remedy());
        let place = path.map_or_else(missing, |path| path.display().to_string());
        writeln!(out, "  {:<17} {place}", tool.name())?;
    }
    Ok(())
}

async fn mode(
    compiler: &'static Compiler,
    path: &Path,
    settings: &Settings,
    connection: Option<&Connection>,
    farm: Option<&Farm>,
) -> Result<String> {
    let connection = connection.ok_or_else(|| anyhow::anyhow!("there is no daemon"))?;
    let hasher = FileHasher::new(&settings.places().private);
    let own = OwnCompiler::identify(compiler, path, settings, &hasher)?;
    if settings.preferences.cold {
        return Ok("runs cold, as SHADERCACHE_COLD is set".into());
    }
    let remark = farm.map_or("", |farm| farm.remark_on(&own.identity.toolchain.digest.0));
    let residency = connection.admin().check_residency(own.launch()).await?.into_inner();
    Ok(if residency.warm {
        format!("runs warm{remark}")
    } else {
        format!("runs cold, as {}{remark}", residency.reason)
    })
}
