//! Whether the DLL sees every kind of access on this machine. A new Windows may reach files by
//! other calls, and a virus scanner may keep the DLL out.

use super::channel::{Event, Role, SAMPLE};
use super::paths::{Place, place_of};
use super::process::{Injection, Signal};
use super::session;
use shadercache_engine::RecordError;
use shadercache_key::KeyBuilder;
use shadercache_model::{Limits, RELEASE, file_name};
use shadercache_platform::program::own_path;
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, replace};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

const LIBRARY: &str = "shadercache_recorder.dll";
const PREFIX: &str = "injection-";

/// The cause of a failure may pass.
const FAILURE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("{LIBRARY} is not beside this program")]
    NoLibrary,
    #[error("{LIBRARY} cannot be loaded into a program")]
    NotLoaded,
    #[error("{LIBRARY} does not see the access to `{0}` in its sample")]
    Missed(&'static str),
    #[error("the sample of {LIBRARY} did not run: {0}")]
    NotRun(#[from] RecordError),
}

pub fn library() -> PathBuf {
    own_path().unwrap_or_default().with_file_name(LIBRARY)
}

/// Whether the DLL may be used. The verdict is kept in `notes` until the DLL or Windows changes.
pub fn injection_proof(notes: &Path) -> Option<io::Result<()>> {
    Some(refusal(notes).map_or(Ok(()), Err))
}

fn refusal(notes: &Path) -> Option<io::Error> {
    let refused = |reason: String| io::Error::new(io::ErrorKind::Unsupported, reason);
    let library = library();
    if !library.is_file() {
        return Some(refused(Refusal::NoLibrary.to_string()));
    }
    let system = Path::new(&std::env::var_os("SystemRoot").unwrap_or_default()).join("System32");
    let mut name = KeyBuilder::new("injection");
    for file in [library.clone(), system.join("ntdll.dll"), system.join("kernelbase.dll")] {
        name.list(Stamp::of(as_bytes(&file)).ok().map(Stamp::to_bytes).as_slice());
    }
    let note = notes.join(format!("{PREFIX}{:.32}", name.field(RELEASE).finish()));
    let age = || note.metadata().ok()?.modified().ok()?.elapsed().ok();
    let holds =
        |reason: &String| reason.is_empty() || age().is_some_and(|it| it < FAILURE_LIFETIME);
    let reason = fs::read_to_string(&note).ok().filter(holds).unwrap_or_else(|| {
        let reason = prove(&library).err().map(|it| it.to_string()).unwrap_or_default();
        // Without a note, the next miss runs the sample again.
        let _ = replace::write(&note, reason.as_bytes());
        let _ = crate::notes::remove_oldest_notes(notes, PREFIX);
        reason
    });
    (!reason.is_empty()).then(|| refused(reason))
}

/// The DLL runs the sample in a process of this program, in place of its `main`.
fn prove(library: &Path) -> Result<(), Refusal> {
    let mut seen = Vec::new();
    let mut run = || {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("listed"))?;
        let mut command = Command::new(library.with_file_name("shadercache.exe"));
        command.arg("--version").current_dir(folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let injection = Injection { library, asked: Signal::new()?, input: None };
        let note = |message: &super::process::Message| {
            if let Place::File(path) = place_of(&message.path) {
                seen.push((message.event, file_name(&path).to_vec()));
            }
        };
        session::run(&mut command, &injection, Role::Sample, Limits::DEFAULT, note, || Ok(()))
    };
    if !run()?.is_complete {
        return Err(Refusal::NotLoaded);
    }
    // Each system looks at a file in its own way, and may open it for that.
    let covers = |event, wanted| match wanted {
        Event::Look => matches!(event, Event::Look | Event::Read),
        Event::Replace => matches!(event, Event::Replace | Event::Update),
        _ => event == wanted,
    };
    let was_seen = |(wanted, name): &(Event, &str)| {
        seen.iter().any(|(event, file)| covers(*event, *wanted) && file == name.as_bytes())
    };
    SAMPLE.iter().find(|access| !was_seen(access)).map_or(Ok(()), |it| Err(Refusal::Missed(it.1)))
}
