//! The compilers that calls have named. Finding and identifying one costs more than a hit does.

use super::request::Error;
use crate::fallback::NoResult;
use crate::own_compiler::{self, OwnCompiler};
use crate::program::{self, Program};
use bstr::BString;
use parking_lot::Mutex;
use shadercache_model::{FilePath, Uncacheable, folder_of, resolved};
use shadercache_observe::FileHasher;
use shadercache_platform::{as_bytes, as_path};
use shadercache_settings::Settings;
use shadercache_tools::TOOL_CHECK_INTERVAL;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;

const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/etc", "/lib", "/lib64", "/opt", "/usr"];
const MAX_REMEMBERED: usize = 256;

pub struct KnownProgram {
    pub found: Program,
    /// An error says why its runs are not cached.
    pub own: Result<Arc<OwnCompiler>, NoResult>,
    /// Where it keeps files of its own, such as built-in headers.
    pub folders: BTreeSet<FilePath>,
    pub hasher: FileHasher,
    variables: Vec<Option<OsString>>,
    checked: Instant,
}

#[derive(Default)]
pub struct KnownPrograms(Mutex<HashMap<BString, Arc<KnownProgram>>>);

impl KnownPrograms {
    pub fn get(&self, name: &BString, settings: &Settings) -> Result<Arc<KnownProgram>, Error> {
        let known = self.0.lock().get(name).cloned();
        let known = known.filter(|known| known.variables == variables_of(&known.own));
        if let Some(known) = known.as_ref().filter(|it| it.checked.elapsed() < TOOL_CHECK_INTERVAL)
        {
            return Ok(known.clone());
        }
        let missing = || Error::Failed(format!("{name}: no such compiler or command"));
        let found = program::find(as_path(name).as_os_str()).ok_or_else(missing)?;
        let hasher = FileHasher::new(&settings.places().own_notes());
        // Where no note can be kept, identifying it again would run it.
        let unchanged = known.filter(|known| known.found.path == found.path).and_then(|known| {
            let own = known.own.clone().ok()?;
            (!own.identity.toolchain.scripted && own.identity.still_holds(&hasher)).then_some(own)
        });
        let own = unchanged.map_or_else(|| identify(&found, settings, &hasher), Ok);
        let new = Arc::new(KnownProgram {
            folders: folders_of(&found, &own),
            variables: variables_of(&own),
            found,
            own,
            hasher,
            checked: Instant::now(),
        });
        let mut all = self.0.lock();
        if all.len() >= MAX_REMEMBERED {
            all.clear();
        }
        all.insert(name.clone(), new.clone());
        Ok(new)
    }
}

fn identify(
    found: &Program,
    settings: &Settings,
    hasher: &FileHasher,
) -> Result<Arc<OwnCompiler>, NoResult> {
    if settings.disable {
        return Err(NoResult::Disabled);
    }
    if OwnCompiler::unknown_tool(found, settings).is_some() {
        return Err(Uncacheable::TooHard("an unknown tool on files from memory").into());
    }
    let compiler = own_compiler::kind_of(found, settings)?;
    Ok(Arc::new(OwnCompiler::of(compiler, found, settings, hasher)?))
}

/// A change of these counts from the very next call.
fn variables_of(own: &Result<Arc<OwnCompiler>, NoResult>) -> Vec<Option<OsString>> {
    let read = own.iter().flat_map(|own| own.compiler.variables);
    read.chain(&["PATH", "LD_LIBRARY_PATH"]).map(std::env::var_os).collect()
}

fn folders_of(found: &Program, own: &Result<Arc<OwnCompiler>, NoResult>) -> BTreeSet<FilePath> {
    let real = found.path.canonicalize().ok();
    let programs = real.iter().chain([&found.path]);
    let prefixes = programs.map(|path| resolved(as_bytes(path), b"../.."));
    let parts = own.iter().flat_map(|own| &own.identity.toolchain.parts);
    let beside_parts = parts.map(|part| resolved(b"/", folder_of(&part.path)));
    let all = prefixes.chain(beside_parts).chain(SYSTEM_FOLDERS.map(FilePath::from));
    all.filter(|folder| as_path(folder).parent().is_some()).collect()
}
