//! A gRPC client of its own making, which need not behave as a workstation's daemon does.

use super::Replica;
use shadercache_farm::packing::{pack, ticket};
use shadercache_key::Digest;
use shadercache_proto::farm_client::FarmClient;
use shadercache_proto::remote_reply::Turn as Theirs;
use shadercache_proto::remote_request::Turn as Ours;
use shadercache_proto::*;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tonic::{Request, Status};

pub struct Peer {
    pub channel: Channel,
    token: String,
}

/// A path and its content.
pub type File<'a> = (&'a str, &'a [u8]);

impl Peer {
    pub async fn new(replica: &Replica, token: &str) -> Self {
        let channel = Channel::from_shared(replica.url.clone()).unwrap().connect().await.unwrap();
        Self { channel, token: token.into() }
    }

    pub fn farm(&self) -> FarmClient<Channel> {
        FarmClient::new(self.channel.clone())
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let value = format!("Bearer {}", self.token).parse().unwrap();
        request.metadata_mut().insert("authorization", value);
        request
    }

    /// A job for the farm's own build of a compiler.
    pub async fn launch(&self, compiler: &str) -> Launch {
        let mut news = self.farm().watch(self.request(Empty {})).await.unwrap().into_inner();
        let toolchains = news.message().await.unwrap().unwrap().toolchains;
        let digest = toolchains.into_iter().find(|it| it.name == compiler).unwrap().digest;
        let toolchain = Some(Toolchain { digest, ..Toolchain::default() });
        Launch { compiler: compiler.into(), toolchain, ..Launch::default() }
    }

    /// The first file is the source. Of every other path, the peer says that nothing is there.
    pub async fn compile(
        &self,
        job: begin::Job,
        args: &[&str],
        files: &[File<'_>],
    ) -> Result<Run, Status> {
        let offered: Vec<_> = files.iter().map(offered).collect();
        let contents: Vec<_> = files.iter().map(|(_, content)| *content).collect();
        self.compile_offering(job, args, offered, &contents).await
    }

    /// It can send only the `contents`, whatever it offers.
    pub async fn compile_offering(
        &self,
        job: begin::Job,
        args: &[&str],
        files: Vec<OfferedFile>,
        contents: &[&[u8]],
    ) -> Result<Run, Status> {
        let begin = Begin {
            release: RELEASE.into(),
            args: args.iter().map(|arg| arg.to_string().into()).collect(),
            working_folder: "/peer".into(),
            sources: vec![files[0].state.clone().unwrap()],
            job: Some(job),
            ..Begin::default()
        };
        let (ours, outgoing) = tokio::sync::mpsc::unbounded_channel();
        let say = |turn| drop(ours.send(RemoteRequest { turn: Some(turn) }));
        let (begin, offer) = (Some(begin), Some(Offer { files }));
        say(Ours::Job(RemoteJob { begin, offer, patience_millis: 9000, ..RemoteJob::default() }));
        let request = self.request(UnboundedReceiverStream::new(outgoing));
        let mut replies = self.farm().compile(request).await?.into_inner();
        loop {
            match replies.message().await?.unwrap().turn.unwrap() {
                Theirs::Working(_) => {}
                Theirs::Lack(lack) => {
                    let behind = |wanted: &bytes::Bytes| {
                        let found = contents.iter().find(|it| ticket(it).as_ref() == wanted);
                        pack(found.copied().unwrap_or_default()).unwrap()
                    };
                    let packed = lack.tickets.iter().map(behind).collect();
                    say(Ours::Contents(Contents { packed }));
                }
                Theirs::Need(need) => {
                    let files = need.questions.into_iter().map(absent).collect();
                    say(Ours::Offer(Offer { files }));
                }
                Theirs::Finished(finished) => return Ok(finished.outcome.unwrap().run.unwrap()),
            }
        }
    }
}

pub fn offered((path, content): &File) -> OfferedFile {
    OfferedFile {
        question: Some(Question::new(Look::Content, path)),
        state: Some(State::with_digest(Kind::File, Digest::of(content))),
        ticket: ticket(content).0.to_vec().into(),
    }
}

fn absent(question: Question) -> OfferedFile {
    let is_here = [".", "/peer"].iter().any(|&folder| question.path == folder);
    let state = Some(State::of(if is_here { Kind::Folder } else { Kind::Absent }));
    OfferedFile { question: Some(question), state, ..OfferedFile::default() }
}

/// Whether the text shows anywhere in what came back.
pub fn reveals(answer: &Result<Run, Status>, text: &str) -> bool {
    let all = match answer {
        Ok(run) => prost::Message::encode_to_vec(run),
        Err(status) => status.message().into(),
    };
    bstr::ByteSlice::contains_str(&all[..], text)
}
