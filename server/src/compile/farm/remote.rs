//! Has the farm compile a miss. Whatever goes wrong there, the caller compiles it here instead.

use super::gate::Gate;
use super::shared;
use crate::caller::Caller;
use crate::compile::dialogue::Dialogue;
use crate::compile::explanation;
use crate::compile::request::Request;
use crate::daemon::Daemon;
use crate::farm::Uplink;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_farm::packing::{pack, ticket};
use shadercache_key::Digest;
use shadercache_proto::remote_reply::Turn as Theirs;
use shadercache_proto::remote_request::Turn as Ours;
use shadercache_proto::{
    Begin, Contents, Finished, Kind, Limits, Look, Offer, OfferedFile, Outcome, Preferences,
    Question, RemoteJob, Role, SuppliedFile, Toolchain, begin,
};
use std::collections::HashMap;
use std::sync::Arc;
use tonic::Status;

const MAX_HABITS: usize = 500;

/// Why the farm did not compile.
pub enum Setback {
    Farm(String),
    /// The client has left.
    Client(Status),
}

impl From<String> for Setback {
    fn from(why: String) -> Self {
        Self::Farm(why)
    }
}

impl From<&str> for Setback {
    fn from(why: &str) -> Self {
        Self::Farm(why.into())
    }
}

impl From<Status> for Setback {
    fn from(status: Status) -> Self {
        Self::Client(status)
    }
}

/// `None` if remote compiling is off or gave no result.
pub async fn compile(
    daemon: &Arc<Daemon>,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Option<Outcome>, Status> {
    let uplink = compiling_uplink(daemon, &request.caller, &request.preferences);
    let Some(uplink) = uplink else { return Ok(None) };
    match attempt(daemon, &uplink, request, dialogue).await {
        Ok(outcome) => Ok(Some(outcome)),
        Err(Setback::Client(status)) => Err(status),
        Err(Setback::Farm(why)) => {
            uplink.link.note_not_remote(why);
            Ok(None)
        }
    }
}

/// Source leaves the machine only through a link that this returns.
pub fn compiling_uplink(
    daemon: &Arc<Daemon>,
    caller: &Caller,
    preferences: &Preferences,
) -> Option<Arc<Uplink>> {
    preferences.farm.as_ref().filter(|farm| farm.remote_compile)?;
    daemon.uplink(caller, preferences)
}

async fn attempt(
    daemon: &Arc<Daemon>,
    uplink: &Uplink,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Outcome, Setback> {
    uplink.link.trouble().map_or(Ok(()), Err)?;
    check_welcome(uplink, &request.begin)?;
    let errand = Errand {
        uplink,
        begin: &request.begin,
        key: Some(request.key),
        route: request.key,
        compiler: request.job.compiler.name(),
    };
    let mut gate = shared::gate(request, dialogue);
    gate.scan().await?;
    let causes = explanation::causes(request, &daemon.cache.traces(&request.key), &gate.seen());
    let finished = errand.run(gate, request.limits).await?;
    let Outcome { mut run, hit, mut inputs, .. } = finished.outcome.unwrap_or_default();
    let mut saved_micros = 0;
    if finished.parcel.is_none() && matches!(request.begin.job, Some(begin::Job::Launch(_))) {
        // Without a trace, nothing shows that it is what the user's own compiler would give.
        run = None;
    }
    if let Some(parcel) = finished.parcel {
        // Replayed like any other entry, as a file may have been saved meanwhile.
        let found = shared::try_parcels(daemon, request, dialogue, vec![parcel]).await?;
        let found = found.map_err(|_| "the farm's result does not fit the files")?;
        inputs = request.inputs_of(&found.entry);
        (run, saved_micros) = (Some(found.run), found.entry.compile_micros);
    }
    // A failure may be the farm's fault. The local compiler has the last word.
    let run = run
        .filter(|run| run.status == 0)
        .ok_or("the compile failed on the farm, or cannot be stored")?;
    count(daemon, uplink, hit, saved_micros);
    if !hit {
        explanation::note(daemon, request, causes, String::new());
    }
    Ok(Outcome { run: Some(run), hit, inputs, ..Outcome::default() })
}

pub fn count(daemon: &Daemon, uplink: &Uplink, is_hit: bool, saved_micros: u64) {
    if is_hit {
        daemon.statistics.hit(saved_micros);
        uplink.link.count(|status| status.hits += 1);
    } else {
        daemon.statistics.miss();
        uplink.link.count(|status| status.remote_compiles += 1);
    }
}

/// Spares the farm a job that it has already said it would refuse.
pub fn check_welcome(uplink: &Uplink, begin: &Begin) -> Result<(), String> {
    let standing = uplink.link.standing();
    let welcome = &standing.welcome;
    if !standing.may(Role::Compile) {
        return Err("the token's role is read".into());
    } else if !welcome.no_compiling.is_empty() {
        return Err(welcome.no_compiling.clone());
    }
    let Some(begin::Job::Launch(launch)) = &begin.job else { return Ok(()) };
    let digest = launch.toolchain.as_ref().map(|toolchain| &toolchain.digest);
    match welcome.toolchains.iter().any(|listed| Some(&listed.digest) == digest) {
        true => Ok(()),
        false => Err(format!("the farm does not have this build of {}", launch.compiler)),
    }
}

/// One job for the farm.
pub struct Errand<'a> {
    pub uplink: &'a Uplink,
    pub begin: &'a Begin,
    /// Absent if this machine cannot compile the job itself.
    pub key: Option<Digest>,
    pub route: Digest,
    pub compiler: &'a str,
}

impl Errand<'_> {
    pub async fn run(&self, mut gate: Gate<'_>, limits: Limits) -> Result<Finished, Setback> {
        gate.scan().await?;
        let mut foreseen = std::mem::take(&mut gate.scanned);
        let habits = self.uplink.habits.lock().get(self.compiler).cloned();
        if let Some(habits) = habits {
            foreseen.extend(gate.need(habits.into_iter().collect()).await?);
        }
        foreseen.retain(|file| !is_withheld(file));
        let mut contents = HashMap::new();
        let job = RemoteJob {
            begin: Some(without_secrets(self.begin)),
            offer: Some(offer(foreseen, &mut contents)),
            host: self.uplink.host.clone(),
            key: self.key.map(Bytes::from_owner).unwrap_or_default(),
            ..RemoteJob::default()
        };
        let talk = self.converse(job, &mut gate, &mut contents);
        let finished = tokio::time::timeout(limits.compile_time(), talk).await;
        finished.map_err(|_| "the farm ran past the time limit (SHADERCACHE_MAX_COMPILE_TIME)")?
    }

    async fn converse(
        &self,
        job: RemoteJob,
        gate: &mut Gate<'_>,
        contents: &mut HashMap<Bytes, Bytes>,
    ) -> Result<Finished, Setback> {
        let mut farm = self.uplink.link.compile(self.route, job, self.key.is_some()).await?;
        loop {
            match farm.hear().await? {
                Theirs::Lack(lack) => {
                    // Taken out, so that a farm cannot have one file packed a million times.
                    let packed = lack.tickets.iter().map(|it| pack(&contents.remove(it)?).ok());
                    let packed = packed.collect::<Option<_>>();
                    let packed = packed.ok_or("the farm asked for what was not offered")?;
                    farm.say(Ours::Contents(Contents { packed }));
                }
                Theirs::Need(need) => {
                    self.note_habits(gate, &need.questions);
                    let files = gate.need(need.questions).await?;
                    check_none_withheld(&files)?;
                    farm.say(Ours::Offer(offer(files, contents)));
                }
                Theirs::Finished(mut finished) => {
                    // A batch goes on to watch these.
                    let inputs = finished.outcome.iter_mut().map(|outcome| &mut outcome.inputs);
                    inputs.for_each(|inputs| inputs.retain(|input| gate.may_inspect(input)));
                    return Ok(finished);
                }
                Theirs::Working(_) => {}
            }
        }
    }

    fn note_habits(&self, gate: &Gate, questions: &[Question]) {
        let mut habits = self.uplink.habits.lock();
        for question in questions.iter().filter(|question| gate.public.allows(question)) {
            let habits = habits.entry(self.compiler.into()).or_default();
            if habits.len() < MAX_HABITS {
                habits.insert(question.clone());
            }
        }
    }
}

fn is_withheld(file: &SuppliedFile) -> bool {
    file.state.iter().any(|state| state.kind() == Kind::Other)
}

/// A compile that went on without the file might succeed, with another result.
fn check_none_withheld(files: &[SuppliedFile]) -> Result<(), String> {
    let Some(withheld) = files.iter().find(|file| is_withheld(file)) else { return Ok(()) };
    let path = withheld.question.clone().unwrap_or_default().path;
    Err(format!(
        "the farm asked for {}, which is outside the build or past a limit",
        path.as_bstr()
    ))
}

/// Adds each file's content to `contents`, under its ticket.
fn offer(files: Vec<SuppliedFile>, contents: &mut HashMap<Bytes, Bytes>) -> Offer {
    let offered = |SuppliedFile { question, state, content }| {
        let has_content = question.as_ref().is_some_and(|it| it.look() == Look::Content)
            && state.as_ref().is_some_and(|it| it.kind() == Kind::File);
        let ticket = has_content.then(|| Bytes::from_owner(ticket(&content)));
        contents.extend(ticket.clone().map(|ticket| (ticket, content)));
        OfferedFile { question, state, ticket: ticket.unwrap_or_default() }
    };
    Offer { files: files.into_iter().map(offered).collect() }
}

/// The preferences hold the token and the TLS key, and the farm has no use for local paths.
fn without_secrets(begin: &Begin) -> Begin {
    let mut begin =
        Begin { preferences: None, outputs: Vec::new(), keep_open: false, ..begin.clone() };
    match &mut begin.job {
        Some(begin::Job::Launch(launch)) => {
            let Toolchain { digest, variables, .. } = launch.toolchain.take().unwrap_or_default();
            launch.toolchain = Some(Toolchain { digest, variables, ..Toolchain::default() });
        }
        Some(begin::Job::Build(build)) => *build = Default::default(),
        None => {}
    }
    begin
}
