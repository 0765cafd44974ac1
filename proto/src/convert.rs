//! Between wire types and the model's. What is malformed becomes something that matches nothing.

use crate::generated as wire;
use bytes::Bytes;
use shadercache_model::{
    AccessKind, Advantages, Digest, FileKind, FileQuery, FileState, HarnessResult, Ingredient,
    Limits, Miss, NotStored, Observation, OutputFile, Part, PhaseTimes, Report, Run, Sort,
    SuppliedFile, Toolchain, Variable,
};

/// Converts each item of a list, in either direction.
pub fn all<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

pub(crate) fn digest_to_wire(digest: Option<Digest>) -> Bytes {
    digest.map_or_else(Bytes::new, |digest| Bytes::copy_from_slice(&digest.0))
}

/// Bytes of another length stay distinct from each other and from every real digest.
pub(crate) fn digest_from_wire(bytes: &[u8]) -> Option<Digest> {
    let malformed = || Digest::of(&[b"malformed digest", bytes].concat());
    (!bytes.is_empty()).then(|| Digest::from_slice(bytes).unwrap_or_else(malformed))
}

/// For two enums whose variants have the same names.
macro_rules! same_variants {
    ($model:ty, $wire:ty: $($variant:ident),*) => {
        impl From<$model> for $wire {
            fn from(value: $model) -> Self {
                match value { $(<$model>::$variant => Self::$variant),* }
            }
        }

        impl From<$wire> for $model {
            fn from(value: $wire) -> Self {
                match value { $(<$wire>::$variant => Self::$variant),* }
            }
        }
    };
}

pub(crate) use same_variants;

/// For two structures whose fields have the same names and types, apart from lists to convert.
macro_rules! same_fields {
    ($model:ty, $wire:ty: $($field:ident),* $(; $list:ident)?) => {
        impl From<$model> for $wire {
            fn from(value: $model) -> Self {
                Self { $($field: value.$field,)* $($list: all(value.$list))? }
            }
        }

        impl From<$wire> for $model {
            fn from(value: $wire) -> Self {
                Self { $($field: value.$field,)* $($list: all(value.$list))? }
            }
        }
    };
}

same_variants!(AccessKind, wire::Look: Content, Kind, Link, Listing, Executable, Unlinked, Attributes);
same_variants!(FileKind, wire::Kind: Absent, File, Folder, Link, Executable, Other);
same_variants!(Sort, wire::ingredient::Sort: Source, Option, Part, Variable);
same_fields!(Advantages, wire::Comparison: is_freer, has_more_resources);
same_fields!(Variable, wire::Variable: name, value);
same_fields!(OutputFile, wire::Written: output, name, content);
same_fields!(Run, wire::Run: status, stdout, stderr; files);
same_fields!(
    Limits, wire::Limits:
    file_bytes, input_bytes, result_bytes, files, include_depth, compile_millis, compile_memory_bytes
);

same_fields!(PhaseTimes, wire::PhaseTimes: translate_micros, strip_micros, optimize_micros, validate_micros);

impl From<HarnessResult> for wire::HarnessReply {
    fn from(HarnessResult { data, log, times }: HarnessResult) -> Self {
        let verdict = if data.is_some() { wire::Verdict::Ok } else { wire::Verdict::Rejected };
        Self {
            verdict: verdict.into(),
            data: data.unwrap_or_default(),
            log,
            times: Some(times.into()),
            ..Self::default()
        }
    }
}

impl From<wire::HarnessReply> for HarnessResult {
    fn from(reply: wire::HarnessReply) -> Self {
        let is_ok = reply.verdict() == wire::Verdict::Ok;
        let times = reply.times.unwrap_or_default().into();
        Self { data: is_ok.then_some(reply.data), log: reply.log, times }
    }
}

pub(crate) fn kind_from_wire(kind: i32) -> FileKind {
    wire::Kind::try_from(kind).map_or(FileKind::Other, FileKind::from)
}

impl From<FileQuery> for wire::Question {
    fn from(query: FileQuery) -> Self {
        Self { look: wire::Look::from(query.access).into(), path: query.path.into_bytes() }
    }
}

impl From<wire::Question> for FileQuery {
    fn from(query: wire::Question) -> Self {
        Self { access: query.look().into(), path: query.path.into() }
    }
}

impl From<FileState> for wire::State {
    fn from(state: FileState) -> Self {
        let kind = wire::Kind::from(state.kind).into();
        Self { kind, digest: digest_to_wire(state.digest), identity: state.identity }
    }
}

impl From<wire::State> for FileState {
    fn from(state: wire::State) -> Self {
        let digest = digest_from_wire(&state.digest);
        Self { kind: kind_from_wire(state.kind), digest, identity: state.identity }
    }
}

/// A message that leaves a state out has not said that the file is absent.
pub fn state_from_wire(state: Option<wire::State>) -> FileState {
    state.map_or(FileState::of(FileKind::Other), FileState::from)
}

impl From<Observation> for wire::Observation {
    fn from(seen: Observation) -> Self {
        Self { question: Some(seen.query.into()), state: Some(seen.state.into()) }
    }
}

impl From<wire::Observation> for Observation {
    fn from(seen: wire::Observation) -> Self {
        Self { query: seen.question.unwrap_or_default().into(), state: state_from_wire(seen.state) }
    }
}

impl From<SuppliedFile> for wire::SuppliedFile {
    fn from(SuppliedFile { query, state, content }: SuppliedFile) -> Self {
        Self { question: Some(query.into()), state: Some(state.into()), content }
    }
}

impl From<wire::SuppliedFile> for SuppliedFile {
    fn from(wire::SuppliedFile { question, state, content }: wire::SuppliedFile) -> Self {
        Self { query: question.unwrap_or_default().into(), state: state_from_wire(state), content }
    }
}

impl From<Part> for wire::Part {
    fn from(part: Part) -> Self {
        Self { path: part.path.into_bytes(), digest: digest_to_wire(Some(part.digest)) }
    }
}

impl From<wire::Part> for Part {
    fn from(part: wire::Part) -> Self {
        Self { path: part.path.into(), digest: digest_from_wire(&part.digest).unwrap_or_default() }
    }
}

impl From<Toolchain> for wire::Toolchain {
    fn from(toolchain: Toolchain) -> Self {
        Self {
            digest: digest_to_wire(Some(toolchain.digest)),
            digest_without_runtime: digest_to_wire(toolchain.digest_without_runtime),
            program: toolchain.program.into_bytes(),
            parts: all(toolchain.parts),
            scripted: toolchain.scripted,
            variables: all(toolchain.variables),
            loader_variables: all(toolchain.loader_variables),
            ambient_variables: all(toolchain.ambient_variables),
        }
    }
}

impl From<wire::Toolchain> for Toolchain {
    fn from(toolchain: wire::Toolchain) -> Self {
        Self {
            digest: digest_from_wire(&toolchain.digest).unwrap_or_default(),
            digest_without_runtime: digest_from_wire(&toolchain.digest_without_runtime),
            program: toolchain.program.into(),
            parts: all(toolchain.parts),
            scripted: toolchain.scripted,
            variables: all(toolchain.variables),
            loader_variables: all(toolchain.loader_variables),
            ambient_variables: all(toolchain.ambient_variables),
        }
    }
}

impl From<Report> for wire::Report {
    fn from(report: Report) -> Self {
        Self {
            run: report.run.map(Into::into),
            observations: all(report.observations),
            mentions_paths: report.mentions_paths,
            compile_micros: report.compile_micros,
            no_sandbox: matches!(report.not_stored, Some(NotStored::NoSandbox(_))),
            not_stored: report.not_stored.map(|why| why.to_string()).unwrap_or_default(),
            forked: report.warm,
        }
    }
}

impl From<wire::Report> for Report {
    fn from(report: wire::Report) -> Self {
        let reason = Some(report.not_stored).filter(|reason| !reason.is_empty());
        let variant = if report.no_sandbox { NotStored::NoSandbox } else { NotStored::Reported };
        Self {
            run: report.run.map(Into::into),
            observations: all(report.observations),
            mentions_paths: report.mentions_paths,
            compile_micros: report.compile_micros,
            not_stored: reason.map(variant),
            signal: None,
            cutoffs: Vec::new(),
            warm: report.forked,
        }
    }
}

impl From<Ingredient> for wire::Ingredient {
    fn from(Ingredient { sort, name, content }: Ingredient) -> Self {
        Self { sort: wire::ingredient::Sort::from(sort).into(), name, content }
    }
}

impl From<wire::Ingredient> for Ingredient {
    fn from(ingredient: wire::Ingredient) -> Self {
        Self { sort: ingredient.sort().into(), name: ingredient.name, content: ingredient.content }
    }
}

impl From<Miss> for wire::Miss {
    fn from(miss: Miss) -> Self {
        Self {
            seconds: miss.seconds,
            compiler: miss.compiler,
            working_folder: miss.working_folder,
            sources: miss.sources,
            outputs: miss.outputs,
            first_digest: digest_to_wire(miss.manifest_key),
            ingredients: all(miss.ingredients),
            causes: miss.causes,
            not_stored: miss.not_stored,
            cutoff_micros: miss.cutoff_micros,
        }
    }
}

impl From<wire::Miss> for Miss {
    fn from(miss: wire::Miss) -> Self {
        Self {
            seconds: miss.seconds,
            compiler: miss.compiler,
            working_folder: miss.working_folder,
            sources: miss.sources,
            outputs: miss.outputs,
            manifest_key: digest_from_wire(&miss.first_digest),
            ingredients: all(miss.ingredients),
            causes: miss.causes,
            not_stored: miss.not_stored,
            cutoff_micros: miss.cutoff_micros,
        }
    }
}
