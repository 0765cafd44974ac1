//! The `Library` service: any compiler's command line on files from memory, for plain gRPC callers.
//!
//! The Rust and C libraries do not need it. They answer a `Compile` session from memory themselves.

mod call;
mod files;

pub use call::Calls;

use call::refusal;
use files::{Answer, QueryChannel, Replies};
use prost::Message;
use shadercache_engine::{Caller, CancellationToken};
use shadercache_farm::caller_of;
use shadercache_model::{FileTable, LimitExceeded};
use shadercache_proto::library_server::Library;
use shadercache_proto::{CompileCall, CompileReply, Verdict};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

/// A stream is not read further while its unanswered calls have this many bytes.
const WINDOW_BYTES: usize = 64 << 20;
/// A smaller call counts as this large, which bounds their number.
const LEAST_CALL_BYTES: usize = WINDOW_BYTES / 256;

#[tonic::async_trait]
impl Library for Calls {
    type StreamStream = ReceiverStream<Result<CompileReply, Status>>;

    async fn compile(&self, call: Request<CompileCall>) -> Result<Response<CompileReply>, Status> {
        let caller = caller_of(&call)?;
        let mut call = call.into_inner();
        let common = Arc::new(std::mem::take(&mut call.common_files).into_iter().collect());
        Ok(Response::new(self.reply(caller, call, common, None).await))
    }

    async fn stream(
        &self,
        call: Request<Streaming<CompileCall>>,
    ) -> Result<Response<Self::StreamStream>, Status> {
        let (replies, outgoing) = mpsc::channel(16);
        let stream = OpenStream {
            calls: self.clone(),
            caller: caller_of(&call)?,
            replies: replies.clone(),
            common: Arc::default(),
            running: HashMap::new(),
            room: Arc::new(Semaphore::new(WINDOW_BYTES)),
        };
        let shutdown = self.shutdown.clone();
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = stream.read_all(call.into_inner()) => ended,
                // A clean end would say that every call was answered.
                () = shutdown.begun() => Err(Status::unavailable("the daemon is stopping")),
                () = replies.closed() => Ok(()),
            };
            if let Err(status) = ended {
                let _ = replies.send(Err(status)).await;
            }
        });
        Ok(Response::new(outgoing.into()))
    }
}

struct OpenStream {
    calls: Calls,
    caller: Caller,
    replies: Replies,
    common: Arc<FileTable>,
    running: HashMap<u64, Running>,
    room: Arc<Semaphore>,
}

struct Running {
    /// It is also cancelled once the call has its verdict.
    ended: CancellationToken,
    answers: mpsc::Sender<Answer>,
}

impl OpenStream {
    async fn read_all(mut self, mut incoming: Streaming<CompileCall>) -> Result<(), Status> {
        while let Some(mut call) = incoming.message().await? {
            self.add_common(std::mem::take(&mut call.common_files))?;
            self.running.retain(|_, running| !running.ended.is_cancelled());
            match self.running.get(&call.id) {
                Some(running) if call.cancel => running.ended.cancel(),
                Some(running) if call.command.is_empty() => {
                    drop(running.answers.try_send(call.files))
                }
                Some(_) => {
                    let reply =
                        refusal(call.id, Verdict::Invalid, "an unanswered call has this id");
                    let _ = self.replies.send(Ok(reply)).await;
                }
                // It may have crossed the verdict on its way.
                None if call.cancel || call.command.is_empty() => {}
                None => self.start(call).await,
            }
        }
        Ok(())
    }

    /// They stay for as long as the stream does, so they are held to the limit of one compile.
    fn add_common(&mut self, files: Answer) -> Result<(), Status> {
        if files.is_empty() {
            return Ok(());
        }
        let table = Arc::make_mut(&mut self.common);
        files.into_iter().for_each(|(path, content)| table.insert(path, content));
        let bytes: u64 = table.iter().map(|(path, file)| (path.len() + file.len()) as u64).sum();
        let limit = self.calls.contexts.own.preferences.limits.input_bytes;
        if bytes > limit {
            return Err(Status::out_of_range(LimitExceeded::Input(limit).to_string()));
        }
        Ok(())
    }

    async fn start(&mut self, call: CompileCall) {
        let bytes = call.encoded_len().clamp(LEAST_CALL_BYTES, WINDOW_BYTES);
        let room = self.room.clone().acquire_many_owned(bytes as u32).await;
        let id = call.id;
        let ended = CancellationToken::new();
        let (sender, answers) = mpsc::channel(1);
        self.running.insert(id, Running { ended: ended.clone(), answers: sender });
        let replies = self.replies.clone();
        let questions =
            call.answers_questions.then(|| QueryChannel { id, replies: replies.clone(), answers });
        let (calls, caller, common) =
            (self.calls.clone(), self.caller.clone(), self.common.clone());
        tokio::spawn(async move {
            let reply = tokio::select! {
                reply = calls.reply(caller, call, common, questions) => reply,
                () = ended.cancelled() => refusal(id, Verdict::Cancelled, "the call was cancelled"),
                () = replies.closed() => return,
            };
            ended.cancel();
            let _ = replies.send(Ok(reply)).await;
            drop(room);
        });
    }
}
