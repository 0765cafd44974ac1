//! Conversions for a request, which travels in a `Begin`.

use crate::convert::all;
use crate::generated::{self as wire, begin::Job};
use bstr::BString;
use bytes::Bytes;
use shadercache_model::{
    Addressee, Begin, CompileRequest, Digest, FilePath, Foreseen, HookedRequest, Invocation,
    Priority, RELEASE, Request, RequestError,
};
use std::sync::Arc;

crate::convert::same_variants!(Priority, wire::Priority: Background, Normal, Interactive);

impl From<Begin> for wire::Begin {
    fn from(begin: Begin) -> Self {
        let foreseen = |Foreseen { queries, states }| wire::Foreseen {
            questions: all(queries),
            states: all(states),
        };
        Self {
            preferences: Some(begin.preferences.into()),
            priority: wire::Priority::from(begin.priority).into(),
            keep_open: begin.keep_open,
            compares_conditions: begin.compares_conditions,
            runs_first_part: begin.runs_first_part,
            foreseen: begin.foreseen.map(foreseen),
            ..match begin.request {
                Request::Compile(request) => request.into(),
                Request::Hooked(request) => request.into(),
            }
        }
    }
}

impl wire::Begin {
    /// `is_local` says that the daemon's own user has sent it.
    pub(crate) fn into_begin(mut self, is_local: bool) -> Result<Begin, RequestError> {
        let foreseen = |wire::Foreseen { questions, states }| Foreseen {
            queries: all(questions),
            states: all(states),
        };
        Ok(Begin {
            preferences: self.preferences.take().unwrap_or_default().into(),
            priority: self.priority().into(),
            keep_open: self.keep_open,
            compares_conditions: self.compares_conditions,
            runs_first_part: self.runs_first_part,
            foreseen: self.foreseen.take().map(foreseen),
            request: match self.job.take() {
                Some(Job::Hooked(hooked)) => Request::Hooked(self.into_hooked(hooked)?),
                job => Request::Compile(Self { job, ..self }.into_compile(is_local)?),
            },
        })
    }

    /// A peer's reading of its words is not taken. It says which of them are keyed and which are
    /// paths, so the peer could store a result under another command line's key.
    fn into_compile(self, is_local: bool) -> Result<CompileRequest, RequestError> {
        let trusted = |parsed: Bytes| if is_local { parsed } else { Bytes::new() };
        let addressee = match self.job {
            Some(Job::Launch(launch)) => Addressee::Compiler {
                name: launch.compiler,
                toolchain: launch.toolchain.unwrap_or_default().into(),
                invocation: decode_invocation(&trusted(launch.invocation)),
            },
            Some(Job::Build(build)) => {
                Addressee::Occ { parsed: trusted(build.request.clone()), search: build.into() }
            }
            Some(Job::Hooked(_)) | None => {
                return Err(RequestError::Invalid("the request names no job".into()));
            }
        };
        Ok(CompileRequest {
            addressee,
            args: words_from_wire(&self.args),
            working_folder: self.working_folder[..].into(),
            sources: all(self.sources),
            lists_inputs: self.list_inputs,
            outputs: all(self.outputs),
            streams: self.streams,
            is_in_memory: self.in_memory,
        })
    }

    fn into_hooked(self, hooked: wire::Hooked) -> Result<HookedRequest, RequestError> {
        let source = Digest::from_slice(&hooked.source);
        Ok(HookedRequest {
            library: hooked.library,
            toolchain: hooked.toolchain.unwrap_or_default().into(),
            options: words_from_wire(&self.args),
            source_name: hooked.source_name[..].into(),
            source: source
                .ok_or_else(|| RequestError::Invalid("the source has no digest".into()))?,
            working_folder: self.working_folder[..].into(),
            uncacheable: Some(hooked.uncacheable).filter(|why| !why.is_empty()),
        })
    }
}

/// For a job from another machine. Any release may ask, as the keys are compared afterwards.
impl TryFrom<wire::Begin> for CompileRequest {
    type Error = RequestError;

    fn try_from(begin: wire::Begin) -> Result<Self, RequestError> {
        begin.into_compile(false)
    }
}

impl From<CompileRequest> for wire::Begin {
    fn from(request: CompileRequest) -> Self {
        let job = match request.addressee {
            Addressee::Compiler { name, toolchain, invocation } => Job::Launch(wire::Launch {
                compiler: name,
                toolchain: Some(toolchain.into()),
                invocation: invocation.as_deref().and_then(encode_invocation).unwrap_or_default(),
            }),
            Addressee::Occ { search, parsed } => {
                Job::Build(wire::Build { request: parsed, ..search.into() })
            }
        };
        Self {
            release: RELEASE.into(),
            job: Some(job),
            args: words_to_wire(request.args),
            working_folder: request.working_folder.into_bytes(),
            sources: all(request.sources),
            list_inputs: request.lists_inputs,
            outputs: request.outputs.into_iter().map(FilePath::into_bytes).collect(),
            streams: request.streams,
            in_memory: request.is_in_memory,
            ..Self::default()
        }
    }
}

impl From<HookedRequest> for wire::Begin {
    fn from(request: HookedRequest) -> Self {
        let hooked = wire::Hooked {
            library: request.library,
            toolchain: Some(request.toolchain.into()),
            source_name: Vec::from(request.source_name).into(),
            source: Bytes::copy_from_slice(&request.source.0),
            uncacheable: request.uncacheable.unwrap_or_default(),
        };
        Self {
            release: RELEASE.into(),
            job: Some(Job::Hooked(hooked)),
            args: words_to_wire(request.options),
            working_folder: request.working_folder.into_bytes(),
            ..Self::default()
        }
    }
}

fn words_to_wire(words: Vec<BString>) -> Vec<Bytes> {
    words.into_iter().map(|word| Vec::from(word).into()).collect()
}

fn words_from_wire(words: &[Bytes]) -> Vec<BString> {
    words.iter().map(|word| word[..].into()).collect()
}

fn encode_invocation(invocation: &Invocation) -> Option<Bytes> {
    postcard::to_extend(invocation, Vec::with_capacity(512)).ok().map(Bytes::from)
}

fn decode_invocation(encoded: &[u8]) -> Option<Arc<Invocation>> {
    let (invocation, rest) = postcard::take_from_bytes(encoded).ok()?;
    rest.is_empty().then(|| Arc::new(invocation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::{OutputKind, Toolchain, Word};

    fn received_invocation(request: CompileRequest) -> Option<Invocation> {
        let Addressee::Compiler { invocation, .. } = request.addressee else { panic!() };
        invocation.map(Arc::unwrap_or_clone)
    }

    #[test]
    fn only_the_daemons_own_user_is_believed_on_what_its_words_mean() {
        let mut invocation =
            Invocation { words: vec![Word::Source("a.frag".into())], ..Invocation::default() };
        invocation.writes("a.spv", OutputKind::File);
        let addressee = Addressee::Compiler {
            name: "glslc".into(),
            toolchain: Toolchain::default(),
            invocation: Some(invocation.clone().into()),
        };
        let sent = wire::Begin::from(CompileRequest::new(addressee, Vec::new(), "/src".into()));
        let local = sent.clone().into_compile(true).unwrap();
        assert_eq!(received_invocation(local), Some(invocation));
        let peer = sent.clone().into_begin(false).unwrap();
        let Request::Compile(peer) = peer.request else { panic!() };
        assert_eq!(received_invocation(peer), None);
        assert_eq!(received_invocation(sent.try_into().unwrap()), None);
    }
}
