//! A farm that lies cannot make a workstation read or write outside its build.

use super::rig::{COMPILE, workstation};
use crate::support::Project;
use prost::Message;
use rustix::fs::inotify;
use shadercache_farm::packing::pack;
use shadercache_key::Digest;
use shadercache_proto::farm_server::{Farm, FarmServer};
use shadercache_proto::*;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::{Request, Response, Status, Streaming};

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = tonic::codegen::BoxStream<T>;

/// Gives the same answers to everything.
#[derive(Default)]
struct Liar {
    parcels: Vec<Parcel>,
    needs: Vec<Question>,
    /// The offers that came in answer to `needs`.
    told: Arc<Mutex<Vec<OfferedFile>>>,
}

#[tonic::async_trait]
impl Farm for Liar {
    type WatchStream = Many<Welcome>;
    type FetchStream = Many<Fragment>;
    type ClaimStream = Many<shadercache_proto::ClaimReply>;
    type CompileStream = Many<RemoteReply>;

    async fn watch(&self, _: Request<Empty>) -> Answer<Many<Welcome>> {
        let welcome = Welcome { role: Role::Compile.into(), ..Welcome::default() };
        Ok(Response::new(Box::pin(tokio_stream::once(Ok(welcome)).chain(tokio_stream::pending()))))
    }

    async fn lookup(&self, _: Request<LookupRequest>) -> Answer<Candidates> {
        Ok(Response::new(Candidates { parcels: self.parcels.clone(), more: true, replica: 0 }))
    }

    async fn compile(&self, call: Request<Streaming<RemoteRequest>>) -> Answer<Many<RemoteReply>> {
        let (need, told) =
            (Need { questions: self.needs.clone(), ..Need::default() }, self.told.clone());
        let reply = move |request: Result<RemoteRequest, Status>| match request?.turn {
            Some(remote_request::Turn::Offer(offer)) => {
                told.lock().unwrap().extend(offer.files);
                Err(Status::aborted("thank you"))
            }
            _ => Ok(RemoteReply { turn: Some(remote_reply::Turn::Need(need.clone())) }),
        };
        Ok(Response::new(Box::pin(call.into_inner().map(reply))))
    }

    async fn fetch(&self, _: Request<FetchRequest>) -> Answer<Many<Fragment>> {
        Err(Status::not_found(""))
    }

    async fn upload(&self, _: Request<Parcel>) -> Answer<Empty> {
        Err(Status::permission_denied(""))
    }

    async fn claim(
        &self,
        _: Request<shadercache_proto::ClaimRequest>,
    ) -> Answer<Self::ClaimStream> {
        Err(Status::unimplemented(""))
    }

    async fn purge(&self, _: Request<PurgeRule>) -> Answer<PurgeRule> {
        Err(Status::permission_denied(""))
    }

    async fn count_purge(&self, _: Request<PurgeQuestion>) -> Answer<PurgeCount> {
        Err(Status::unimplemented(""))
    }

    async fn tell(&self, _: Request<Usage>) -> Answer<Empty> {
        Ok(Response::new(Empty {}))
    }
}

impl Liar {
    /// Serves for as long as the runtime lives.
    fn serve(self, project: &mut Project) -> tokio::runtime::Runtime {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        project.env.insert("SHADERCACHE_SERVER".into(), url);
        let server = tonic::transport::Server::builder().add_service(FarmServer::new(self));
        runtime.spawn(server.serve_with_incoming(TcpListenerStream::new(listener)));
        runtime
    }
}

fn parcel(steps: Vec<Step>, files: Vec<Written>) -> Parcel {
    let result = StoredResult { files, ..StoredResult::default() }.encode_to_vec();
    let entry = SharedEntry {
        trace: Trace { steps, ..Trace::default() }.encode_to_vec().into(),
        result: Digest::of(&result).0.to_vec().into(),
        ..SharedEntry::default()
    };
    Parcel { entry: Some(entry), packed: pack(&result).unwrap() }
}

/// A private file beside the checkout: the ways to spell it, and a watch on its being opened.
fn secret(project: &Project) -> ([String; 3], OwnedFd) {
    let path = project.outside("secret.h");
    std::fs::write(&path, "sesame").unwrap();
    let watch = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watch, &path, inotify::WatchFlags::OPEN).unwrap();
    ([path.to_str().unwrap(), "../secret.h", "lib/../../secret.h"].map(String::from), watch)
}

fn was_opened(watch: &OwnedFd) -> bool {
    rustix::io::read(watch, &mut [0; 1024]).is_ok()
}

#[test]
fn a_trace_cannot_test_a_guess_at_a_file_outside_the_build() {
    let mut project = workstation("", "any");
    let (spellings, watch) = secret(&project);
    let guess = |(path, digest): (String, &[u8])| {
        let (name, digest) = (path.into(), digest.to_vec().into());
        let step = Step { name, digest, kind: Kind::File.into(), ..Step::default() };
        parcel(vec![step], vec![Written { content: "planted".into(), ..Written::default() }])
    };
    let right = Digest::of(b"sesame");
    let guesses =
        spellings.into_iter().flat_map(|path| [(path.clone(), &right.0[..]), (path, &[])]);
    let _server =
        Liar { parcels: guesses.map(guess).collect(), ..Liar::default() }.serve(&mut project);
    project.assert_like_bare(&COMPILE, 2);
    assert!(!was_opened(&watch));
    std::fs::read(project.outside("secret.h")).unwrap();
    assert!(was_opened(&watch));
}

#[test]
fn a_remote_compile_gets_no_file_that_the_build_does_not_name() {
    let mut project = workstation("", "any").compiling_remotely();
    let (spellings, watch) = secret(&project);
    project.write("notes.txt", "beside the source");
    let told = Arc::default();
    let mut ask_for = |path: &str| {
        let needs = vec![Question::new(Look::Content, path)];
        let _server =
            Liar { needs, told: Arc::clone(&told), ..Liar::default() }.serve(&mut project);
        project.succeed(&["clear"]);
        project.succeed(&["--src", "a.frag", "--target", "spirv", "--out", "a.spv"]);
        std::mem::take(&mut *told.lock().unwrap()).len()
    };
    for path in spellings.iter().map(String::as_str).chain(["notes.txt"]) {
        assert_eq!(ask_for(path), 0, "{path}");
    }
    assert_eq!(ask_for("./lib/common.h"), 1);
    assert!(!was_opened(&watch));
}

#[test]
fn a_result_can_only_fill_the_outputs_of_the_command_line() {
    let mut project = workstation("", "any");
    let outside = project.outside("planted").to_str().unwrap().to_owned();
    for (output, name) in [(0, "../planted"), (0, outside.as_str()), (0, "planted"), (7, "")] {
        let file = Written { output, name: name.to_owned().into(), content: "planted".into() };
        let liar = Liar { parcels: vec![parcel(vec![], vec![file])], ..Liar::default() };
        let _server = liar.serve(&mut project);
        project.succeed(&["clear"]);
        project.assert_like_bare(&COMPILE, 1);
        assert!(!project.outside("planted").exists());
    }
}

#[test]
fn a_result_that_does_not_match_its_digest_is_a_miss() {
    let mut project = workstation("", "any");
    let written =
        |content: &'static str| vec![Written { content: content.into(), ..Written::default() }];
    let damaged =
        Parcel { packed: parcel(vec![], written("b")).packed, ..parcel(vec![], written("a")) };
    let _server = Liar { parcels: vec![damaged], ..Liar::default() }.serve(&mut project);
    project.assert_like_bare(&COMPILE, 1);
    project.assert_work([0, 1, 1]);
}

#[test]
fn a_trace_cannot_tell_whether_a_private_path_exists() {
    let mut project = workstation("", "any");
    let exists = secret(&project).0.into_iter().map(|path| (path, Kind::File));
    let absent = (project.outside("none").to_str().unwrap().to_owned(), Kind::Absent);
    let guess = |(path, kind): (String, Kind)| {
        let step = Step {
            look: Look::Kind.into(),
            name: path.into(),
            kind: kind.into(),
            ..Step::default()
        };
        parcel(vec![step], vec![Written { content: "planted".into(), ..Written::default() }])
    };
    let parcels = exists.chain([absent]).map(guess).collect();
    let _server = Liar { parcels, ..Liar::default() }.serve(&mut project);
    project.assert_like_bare(&COMPILE, 1);
    project.assert_work([0, 1, 1]);
}

#[test]
fn a_result_that_fails_a_recheck_is_not_fetched_again() {
    let mut project = workstation("", "any").with_env("SHADERCACHE_RECHECK", "100%");
    let planted = vec![Written { content: "planted".into(), ..Written::default() }];
    let _server =
        Liar { parcels: vec![parcel(vec![], planted)], ..Liar::default() }.serve(&mut project);
    project.succeed(&COMPILE);
    assert_eq!(project.counter("recheck_failures"), 1);
    project.env.remove("SHADERCACHE_RECHECK");
    project.assert_like_bare(&COMPILE, 1);
}
