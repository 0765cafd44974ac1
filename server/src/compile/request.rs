//! A `Begin` message, understood and keyed.

use crate::caller::Caller;
use bstr::BString;
use shadercache_command::{Compiler, Job};
use shadercache_key::Digest;
use shadercache_proto::{Begin, Limits, Preferences, RELEASE, State, begin};
use tonic::Status;

pub struct Request {
    pub caller: Caller,
    pub preferences: Preferences,
    pub limits: Limits,
    pub job: Job,
    /// What the client found at the job's sources.
    pub sources: Vec<State>,
    /// The first digest, within the caller's namespace.
    pub key: Digest,
}

impl Request {
    pub fn new(caller: Caller, begin: Begin) -> Result<Self, Status> {
        if begin.release != RELEASE {
            return Err(Status::failed_precondition(format!("the daemon is of release {RELEASE}")));
        }
        let Some(begin::Job::Launch(launch)) = begin.job else {
            return Err(Status::invalid_argument("the request names no job"));
        };
        let refuse = |why: &dyn std::fmt::Display| Status::invalid_argument(why.to_string());
        let compiler =
            Compiler::named(&launch.compiler).ok_or_else(|| refuse(&"unknown compiler"))?;
        let args: Vec<BString> = begin.args.iter().map(|arg| arg[..].into()).collect();
        let invocation = (compiler.parse)(&args).map_err(|why| refuse(&why))?;
        if invocation.sources().count() != begin.sources.len() {
            return Err(refuse(&"each source needs its state"));
        }
        let toolchain = launch.toolchain.unwrap_or_default();
        let job = Job::new(compiler, args, invocation, begin.working_folder[..].into(), toolchain)
            .map_err(|why| refuse(&why))?;
        let preferences = begin.preferences.unwrap_or_default();
        let limits = preferences.limits.filter(|_| caller.is_local).unwrap_or(Limits::DEFAULT);
        let key = caller.scoped(job.first_digest(&begin.sources));
        Ok(Self { caller, preferences, limits, job, sources: begin.sources, key })
    }
}
