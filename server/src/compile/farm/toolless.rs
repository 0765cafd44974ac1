//! occ's command line on a machine that lacks the tools. It cannot even make the key, so the whole
//! request goes to the farm, and nothing is kept here.

use super::gate::Gate;
use super::remote::{self, Errand, Setback};
use crate::caller::Caller;
use crate::compile::dialogue::Dialogue;
use crate::daemon::Daemon;
use crate::farm::Uplink;
use bstr::BString;
use shadercache_command::{Invocation, Word, occ};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::{Begin, Limits, Outcome, begin};
use std::sync::Arc;
use tonic::Status;

pub struct Toolless {
    uplink: Arc<Uplink>,
    begin: Begin,
}

impl Toolless {
    /// `None` unless the farm could take this request over.
    pub fn prepare(daemon: &Arc<Daemon>, caller: &Caller, begin: &Begin) -> Option<Self> {
        matches!(begin.job, Some(begin::Job::Build(_))).then_some(())?;
        let uplink = remote::compiling_uplink(daemon, caller, begin.preferences.as_ref()?)?;
        Some(Self { uplink, begin: begin.clone() })
    }

    /// `missing` says which tool this machine lacks.
    pub async fn build(
        &self,
        daemon: &Daemon,
        dialogue: &Dialogue,
        missing: &Status,
    ) -> Result<Outcome, Status> {
        match self.attempt(dialogue).await {
            Ok(outcome) => {
                remote::count(daemon, &self.uplink, outcome.hit, 0);
                Ok(outcome)
            }
            Err(Setback::Client(status)) => Err(status),
            Err(Setback::Farm(why)) => {
                let message = format!("{}. The farm cannot build it: {why}", missing.message());
                self.uplink.link.note_not_remote(why);
                Err(Status::not_found(message))
            }
        }
    }

    async fn attempt(&self, dialogue: &Dialogue) -> Result<Outcome, Setback> {
        let Self { uplink, begin } = self;
        // With no other way to build, even a slow farm is worth waiting for.
        uplink.link.greet().await?;
        remote::check_welcome(uplink, begin)?;
        let args: Vec<BString> = begin.args.iter().map(|arg| arg[..].into()).collect();
        let request = occ::Request::from_args(&args).map_err(|error| error.to_string())?;
        let invocation = request.invocation();
        let limits = begin.preferences.as_ref().and_then(|given| given.limits);
        let limits = limits.unwrap_or(Limits::DEFAULT);
        let route = route(begin, &invocation);
        let errand = Errand { uplink, begin, key: None, route, compiler: occ::PIPELINES.name() };
        let gate = Gate::new(dialogue, &invocation, &begin.working_folder, limits);
        let finished = errand.run(gate, limits).await?;
        let Outcome { run, hit, inputs, .. } = finished.outcome.unwrap_or_default();
        Ok(Outcome { run, hit, inputs, ..Outcome::default() })
    }
}

/// Equal for requests that are equal but for their folders.
fn route(begin: &Begin, invocation: &Invocation) -> Digest {
    let mut route = KeyBuilder::new("route");
    route.list(&begin.sources.iter().map(|source| &source.digest).collect::<Vec<_>>());
    for word in &invocation.words {
        if let Word::Text(text) = word {
            route.field(text);
        }
    }
    route.finish()
}
