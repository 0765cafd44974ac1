//! `shadercache doctor`.

use super::executor::Executor;
use super::farm::Farm;
use super::messages::complain;
use super::storage::Storage;
use super::toolchains::difference;
use crate::own_compiler::OwnCompiler;
use crate::tools::tool_search;
use crate::{Connection, program};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use shadercache_compilers::compilers::ALL;
use shadercache_compilers::unknown_flags;
use shadercache_key::explain::keyed_parts;
use shadercache_model::Compiler;
use shadercache_observe::{FileHasher, injection_proof};
use shadercache_platform::program::recording_variables;
use shadercache_proto::{ExecutorRequest, InspectRequest, Launch, StatsRequest, StorageRequest};
use shadercache_settings::Settings;
use shadercache_tools::MissingTool;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Each check writes its lines, sets its key, and notes what is configured and does not work.
struct Diagnosis {
    text: Box<dyn Write>,
    json: Value,
    problems: Vec<String>,
}

/// A compiler or tool that is merely not installed is no problem: nobody needs them all.
pub async fn examine(settings: &Settings, options: Options) -> Result<u8> {
    let text: Box<dyn Write> =
        if options.json { Box::new(io::sink()) } else { Box::new(io::stdout()) };
    let mut diagnosis = Diagnosis {
        text,
        json: json!({ "farm": null, "storage": null, "executor": null }),
        problems: Vec::new(),
    };
    let connection = diagnosis.check_daemon(settings).await?;
    if let Some(base_dir) = settings.base_dir.as_ref().filter(|folder| !folder.is_dir()) {
        diagnosis.problems.push(format!("base_dir: {} is no folder", base_dir.display()));
    }
    let mut farm = None;
    if let Some(connection) = &connection {
        if !settings.preferences.read_only {
            diagnosis.check_store(settings)?;
        }
        farm = diagnosis.check_farm(connection, settings).await?;
        diagnosis.check_storage(connection, settings).await?;
        diagnosis.check_executor(connection, settings).await?;
    }
    diagnosis.check_injection(settings)?;
    diagnosis.check_compilers(settings, connection.as_ref(), farm.as_ref()).await?;
    diagnosis.check_tools(settings)?;

    let Diagnosis { mut json, problems, .. } = diagnosis;
    if options.json {
        json["ok"] = problems.is_empty().into();
        json["problems"] = json!(problems);
        writeln!(io::stdout(), "{json:#}")?;
    }
    for problem in &problems {
        complain(format_args!("{problem}"));
    }
    Ok(u8::from(!problems.is_empty()))
}

impl Diagnosis {
    async fn check_daemon(&mut self, settings: &Settings) -> Result<Option<Connection>> {
        writeln!(self.text, "Cache   {}", settings.dir.display())?;
        self.json["dir"] = settings.dir.to_string_lossy().into();
        let reached = async {
            let connection = Connection::open(settings).await?;
            let stats = connection.admin().stats(StatsRequest::default()).await;
            anyhow::Ok((connection, stats.context("it does not answer")?.into_inner().daemon_pid))
        };
        match reached.await {
            Ok((connection, pid)) => {
                let socket = settings.places().socket();
                writeln!(self.text, "Daemon  process {pid}, on {}", socket.display())?;
                self.json["daemon"] = json!({ "pid": pid, "socket": socket.to_string_lossy() });
                Ok(Some(connection))
            }
            Err(error) => {
                let state = format!("not available, so nothing is cached: {error:#}");
                writeln!(self.text, "Daemon  {state}")?;
                self.json["daemon"] = Value::Null;
                self.problems.push(format!("the daemon is {state}"));
                Ok(None)
            }
        }
    }

    /// Without the DLL the portable recorder runs, so that is no problem.
    fn check_injection(&mut self, settings: &Settings) -> Result<()> {
        let notes = settings.places().own_notes();
        let Some(proof) = (!settings.never_traces).then(|| injection_proof(&notes)).flatten()
        else {
            return Ok(());
        };
        self.json["injected_recorder"] = proof.is_ok().into();
        match proof {
            Ok(()) => writeln!(self.text, "DLL     sees every access of its sample")?,
            Err(why) => {
                writeln!(self.text, "DLL     not used, so fxc and exec are not cached: {why}")?
            }
        }
        Ok(())
    }

    /// Only a write shows that a disk is full.
    fn check_store(&mut self, settings: &Settings) -> Result<()> {
        let probe = tempfile::tempfile_in(settings.places().store());
        if let Err(error) = probe.and_then(|mut file| file.write_all(&[1; 4096])) {
            writeln!(self.text, "Store   cannot be written: {error}")?;
            self.problems.push(format!("the store cannot be written: {error}"));
        }
        Ok(())
    }

    async fn check_farm(
        &mut self,
        connection: &Connection,
        settings: &Settings,
    ) -> Result<Option<Farm>> {
        let probe = InspectRequest { probe: true, ..InspectRequest::default() };
        let Some(farm) = Farm::inspect(connection, settings, probe).await? else { return Ok(None) };
        farm.print_diagnosis(&mut self.text)?;
        self.json["farm"] = farm.json();
        self.problems.extend(farm.problem());
        Ok(Some(farm))
    }

    async fn check_executor(&mut self, connection: &Connection, settings: &Settings) -> Result<()> {
        let probe = ExecutorRequest { probe: true, ..ExecutorRequest::default() };
        if let Some(executor) = Executor::inspect(connection, settings, probe).await? {
            executor.print_diagnosis(&mut self.text)?;
            self.json["executor"] = executor.json();
            self.problems.extend(executor.problem());
        }
        Ok(())
    }

    async fn check_storage(&mut self, connection: &Connection, settings: &Settings) -> Result<()> {
        let probe = StorageRequest { probe: true, ..StorageRequest::default() };
        if let Some(storage) = Storage::inspect(connection, settings, probe).await? {
            storage.print_diagnosis(&mut self.text)?;
            self.json["storage"] = storage.json();
            self.problems.extend(storage.problem());
        }
        Ok(())
    }

    async fn check_compilers(
        &mut self,
        settings: &Settings,
        connection: Option<&Connection>,
        farm: Option<&Farm>,
    ) -> Result<()> {
        writeln!(self.text, "\nCompilers")?;
        let mut listed = Vec::new();
        for compiler in ALL {
            let name = compiler.name();
            let found = installed(compiler);
            if found.is_empty() {
                writeln!(self.text, "  {name:<17} not on PATH; it comes with {}", compiler.origin)?;
                listed.push(json!({ "name": name, "path": null, "origin": compiler.origin }));
            }
            for path in found {
                let checked = mode(compiler, &path, settings, connection, farm).await;
                let Mode { runs, reason, remark, difference } =
                    checked.unwrap_or_else(|error| Mode {
                        runs: "uncached",
                        reason: Some(format!("{error:#}")),
                        remark: "",
                        difference: None,
                    });
                let why = reason.as_ref().map(|it| format!(", as {it}")).unwrap_or_default();
                writeln!(self.text, "  {name:<17} {}: runs {runs}{why}{remark}", path.display())?;
                if let Some(line) = &difference {
                    writeln!(self.text, "  {:<17} {line}", "")?;
                }
                let flags = flags_outside_table(compiler, &path).unwrap_or_default();
                if !flags.is_empty() {
                    let flags = flags.join(" ");
                    writeln!(self.text, "  {:<17} these of its flags run uncached: {flags}", "")?;
                }
                listed.push(json!({
                    "name": name,
                    "path": path.to_string_lossy(),
                    "difference_from_farm": difference,
                    "origin": compiler.origin,
                    "runs": runs,
                    "reason": reason,
                    "uncached_flags": flags,
                }));
            }
        }
        self.json["compilers"] = listed.into();
        Ok(())
    }

    fn check_tools(&mut self, settings: &Settings) -> Result<()> {
        writeln!(self.text, "\nTools behind --src")?;
        let tools = shadercache_tools::survey(&tool_search(settings)).unwrap_or_else(|error| {
            self.problems.push(error.to_string());
            Vec::new()
        });
        let mut listed = Vec::new();
        for (tool, path) in tools {
            let (name, purpose, origin) = (tool.name(), tool.purpose(), tool.remedy());
            let place = match (&path, settings.tools.get(name)) {
                (Some(path), _) => path.display().to_string(),
                (None, Some(named)) => {
                    self.problems.push(MissingTool::NotAt(tool, named.clone()).to_string());
                    format!("not at {}", named.display())
                }
                (None, None) => format!("not found; it is for {purpose}, and comes with {origin}"),
            };
            writeln!(self.text, "  {name:<17} {place}")?;
            let path = path.as_deref().map(Path::to_string_lossy);
            listed.push(json!({ "name": name, "path": path, "origin": origin }));
        }
        self.json["tools"] = listed.into();
        Ok(())
    }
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

/// The flags that the program's help lists and that we do not know.
fn flags_outside_table(compiler: &Compiler, program: &Path) -> Option<Vec<String>> {
    if compiler.help.is_empty() {
        return None;
    }
    let mut command = Command::new(program);
    let help = command.args(compiler.help).envs(recording_variables(program)).output().ok()?;
    let help = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).into_owned();
    Some(unknown_flags(compiler, &help).into_iter().map(String::from).collect())
}

/// How a compiler's misses run.
struct Mode {
    runs: &'static str,
    /// Why it does not run warm.
    reason: Option<String>,
    remark: &'static str,
    difference: Option<String>,
}

async fn mode(
    compiler: &'static Compiler,
    path: &Path,
    settings: &Settings,
    connection: Option<&Connection>,
    farm: Option<&Farm>,
) -> Result<Mode> {
    let connection = connection.context("there is no daemon")?;
    let hasher = FileHasher::new(&settings.places().private);
    let own = OwnCompiler::identify(compiler, path, settings, &hasher)?;
    let remark = farm.map_or("", |farm| farm.remark_on(&own.identity.toolchain));
    let parts = keyed_parts(&own.identity.toolchain);
    let difference = difference(connection, settings, farm, compiler.name(), &parts).await;
    if settings.preferences.cold {
        return Ok(Mode {
            runs: "cold",
            reason: Some("SHADERCACHE_COLD is set".into()),
            remark,
            difference,
        });
    }
    let toolchain = Some(own.identity.toolchain.clone().into());
    let launch = Launch { compiler: own.compiler.name().into(), toolchain, ..Launch::default() };
    let residency = connection.admin().check_residency(launch).await?.into_inner();
    Ok(if residency.warm {
        Mode { runs: "warm", reason: None, remark, difference }
    } else {
        Mode { runs: "cold", reason: Some(residency.reason), remark, difference }
    })
}
