//! A `Begin` message, understood and keyed.

use super::build::Plan;
use super::farm::sandboxed;
use crate::caller::Caller;
use crate::daemon::Daemon;
use crate::farm::Tier;
use bstr::BString;
use shadercache_command::{Compiler, Job, occ};
use shadercache_key::Digest;
use shadercache_proto::{Begin, Limits, Preferences, RELEASE, State, begin};
use std::sync::Arc;
use tonic::Status;

pub struct Request {
    pub caller: Caller,
    /// As it came, in case the farm is to compile it.
    pub begin: Begin,
    pub tier: Arc<dyn Tier>,
    pub preferences: Preferences,
    pub limits: Limits,
    pub job: Job,
    /// What the client found at the job's sources.
    pub sources: Vec<State>,
    /// The first digest, within the caller's namespace.
    pub key: Digest,
    /// For occ's command line; otherwise the job is the user's own compiler.
    pub plan: Option<Arc<Plan>>,
}

impl Request {
    pub async fn new(daemon: &Arc<Daemon>, caller: Caller, begin: Begin) -> Result<Self, Status> {
        if begin.release != RELEASE {
            return Err(Status::failed_precondition(format!("the daemon is of release {RELEASE}")));
        }
        let refuse = |why: &dyn std::fmt::Display| Status::invalid_argument(why.to_string());
        let args: Vec<BString> = begin.args.iter().map(|arg| arg[..].into()).collect();
        let (compiler, invocation, toolchain, plan) = match &begin.job {
            Some(begin::Job::Launch(launch)) => {
                let compiler =
                    Compiler::named(&launch.compiler).ok_or_else(|| refuse(&"unknown compiler"))?;
                let invocation = (compiler.parse)(&args).map_err(|why| refuse(&why))?;
                let described = launch.toolchain.clone().unwrap_or_default();
                let toolchain = sandboxed::toolchain_for(daemon, &caller, compiler, described)?;
                (compiler, invocation, toolchain, None)
            }
            Some(begin::Job::Build(search)) => {
                let plan = Plan::new(daemon, &caller, &args, search.clone()).await?;
                (&occ::PIPELINES, plan.invocation(), plan.kit.toolchain(), Some(Arc::new(plan)))
            }
            None => return Err(refuse(&"the request names no job")),
        };
        if invocation.sources().count() != begin.sources.len() {
            return Err(refuse(&"each source needs its state"));
        }
        let job = Job::new(compiler, args, invocation, begin.working_folder[..].into(), toolchain)
            .map_err(|why| refuse(&why))?;
        let preferences = daemon.preferences_of(&caller, begin.preferences.clone());
        let limits = preferences.limits.unwrap_or(Limits::DEFAULT);
        let tier = daemon.tier(&caller, &preferences).await;
        let key = caller.scoped(job.first_digest(&begin.sources));
        let sources = begin.sources.clone();
        Ok(Self { caller, begin, tier, preferences, limits, job, sources, key, plan })
    }
}
