//! A program that travels with its libraries and its loader, to run where nothing is installed.
//!
//! The locales that it loads have fixed paths, so they travel as inputs of each compile instead.

use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_key::runtime::is_locale_data;
use shadercache_model::{AccessKind, Part, file_name, folder_of};
use shadercache_model::{Compiler, Digest, FileQuery, Limits, Toolchain, Variable};
use shadercache_observe::{Environment, Probe, ToolchainError, interpreter, with_interpreter};
use shadercache_platform::{as_bytes, as_path};
use shadercache_run::{RunError, Runner, Tool};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

static DAEMON: Compiler = Compiler { names: &["shadercached"], ..Compiler::CAUTIOUS };

/// The files of one folder, by their names.
pub struct Shipment {
    pub files: BTreeMap<String, Bytes>,
    pub program: String,
    /// A static program has none.
    pub loader: Option<String>,
    /// Whether it has passed its self-check here.
    pub runs_warm: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ShipmentError {
    #[error("it reads {0}, which is no program or library")]
    Data(String),
    #[error("it has changed")]
    Changed,
    #[error("the compiler is not known")]
    Unknown,
    #[error("the compiler loads other files there than on the workstation")]
    OtherParts,
    #[error(transparent)]
    NotOurs(#[from] RunError),
    #[error(transparent)]
    Unidentified(#[from] ToolchainError),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Shipment {
    /// Only what the daemon itself finds at the client's path is read. It blocks.
    pub fn of_compiler(
        runner: &Runner,
        compiler: &'static Compiler,
        toolchain: &Toolchain,
    ) -> Result<Self, ShipmentError> {
        let tool = runner.tool_of_client(compiler, toolchain)?;
        // A fork server would have loaded the worker's own locales.
        let runs_warm = Self::locales(toolchain).is_empty() && runner.check_warm(&tool).is_ok();
        Ok(Self { runs_warm, ..Self::read(tool.toolchain())? })
    }

    /// The parts that a shipment holds.
    pub fn parts(toolchain: &Toolchain) -> impl Iterator<Item = &Part> {
        toolchain.parts.iter().filter(|part| !is_locale_data(&part.path))
    }

    /// The other parts and their folders, which each compile will ask for.
    pub fn locales(toolchain: &Toolchain) -> Vec<FileQuery> {
        let paths = toolchain.parts.iter().map(|part| &part.path[..]);
        let paths = paths.flat_map(|path| [path, folder_of(path)]).filter(|it| is_locale_data(it));
        paths.map(|path| FileQuery::new(AccessKind::Content, path)).collect()
    }

    /// This very program. It blocks.
    pub fn of_daemon(runner: &Runner) -> Result<Self, ShipmentError> {
        let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        Self::read(
            identify(runner, &DAEMON, &std::env::current_exe()?, as_bytes(&libraries))?.toolchain(),
        )
    }

    fn read(toolchain: &Toolchain) -> Result<Self, ShipmentError> {
        let name = |path: &[u8]| file_name(path).to_str_lossy().into_owned();
        let mut files = BTreeMap::new();
        for part in Self::parts(toolchain) {
            let content = fs::read(as_path(&part.path))?;
            // It could be a user's own configuration.
            if !content.starts_with(b"\x7fELF") {
                return Err(ShipmentError::Data(part.path.to_string()));
            } else if Digest::of(&content) != part.digest {
                return Err(ShipmentError::Changed);
            }
            files.insert(name(&part.path), content.into());
        }
        let loader = interpreter(&toolchain.program).map(|path| name(&path));
        Ok(Self { files, program: name(&toolchain.program), loader, runs_warm: false })
    }
}

/// Makes the shipment in `folder` runnable, and proves that it loads just the parts of `sent`.
///
/// A program names its loader by an absolute path, so a copy in `scratch` gets the new one. The
/// tool that is returned has the digests of the original. Both folders are absolute.
pub fn install(
    runner: &Runner,
    compiler: &str,
    sent: &Toolchain,
    folder: &Path,
    scratch: &Path,
) -> Result<Tool, ShipmentError> {
    let compiler = shadercache_compilers::requested(compiler).ok_or(ShipmentError::Unknown)?;
    let name = as_path(file_name(&sent.program));
    let (original, copy) = (folder.join(name), scratch.join(name));
    let mut content = fs::read(&original)?;
    let digest = Digest::of(&content);
    if let Some(loader) = interpreter(as_bytes(&original)) {
        let loader = folder.join(as_path(file_name(&loader)));
        content = with_interpreter(content, as_bytes(&loader)).ok_or(ShipmentError::OtherParts)?;
    }
    fs::write(&copy, content)?;
    fs::set_permissions(&copy, fs::metadata(&original)?.permissions())?;

    let mut tool = identify(runner, compiler, &copy, as_bytes(folder))?;
    tool.identity.leave_out(is_locale_data);
    let found = &mut tool.identity.toolchain;
    for part in found.parts.iter_mut().filter(|part| part.path == found.program) {
        part.digest = digest;
    }
    if found.scripted || parts_by_name(found) != parts_by_name(sent) {
        return Err(ShipmentError::OtherParts);
    }
    found.digest = sent.digest;
    Ok(tool)
}

fn parts_by_name(toolchain: &Toolchain) -> BTreeSet<(&[u8], Digest)> {
    toolchain.parts.iter().map(|part| (file_name(&part.path), part.digest)).collect()
}

/// With no variable but `LD_LIBRARY_PATH`, if `libraries` is not empty.
pub(crate) fn identify(
    runner: &Runner,
    compiler: &'static Compiler,
    program: &Path,
    libraries: &[u8],
) -> Result<Tool, ToolchainError> {
    let libraries =
        Variable { name: "LD_LIBRARY_PATH".into(), value: Bytes::copy_from_slice(libraries) };
    let set = Some(libraries).filter(|variable| !variable.value.is_empty());
    let environment = &Environment::Only(set.into_iter().collect());
    let (program, limits) = (as_bytes(program), Limits::DEFAULT);
    runner.tool(&Probe { compiler, program, extra_parts: &[], environment, limits })
}
