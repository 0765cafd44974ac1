//! Carries a session in the frames of [`shadercache_proto::direct`].

use super::compile::CompileService;
use super::deadline::{Deadline, ORDINARY};
use super::session::{Messages, Session};
use shadercache_engine::Caller;
use shadercache_platform::local_socket::Accepted;
use shadercache_proto::direct::{GREETING, HEAD_BYTES, HEARTBEAT, Head, append_frame};
use shadercache_proto::{ClientTurn, DaemonTurn};
use shadercache_proto::{Turn, to_status};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

/// Ends with the session, or when the client leaves, which withdraws its request.
pub async fn serve(service: Arc<CompileService>, accepted: Accepted) {
    let Accepted { stream, client_pid } = accepted;
    let _until_the_last_byte = service.shutdown.busy();
    let (reader, mut writer) = tokio::io::split(stream);
    let (received, incoming) = mpsc::channel(1);
    let (session, messages) = Session::new(
        ReceiverStream::new(incoming),
        Deadline::for_client(client_pid),
        &Caller::local(),
    );
    let client_waits = &AtomicBool::new(true);
    // A broken socket is a client that has left.
    let _ = match service.spawn(Caller::local(), session) {
        Err(refusal) => write(&mut writer, Err(&to_status(refusal))).await,
        Ok(()) => tokio::select! {
            ended = read_all(reader, received, client_waits) => ended,
            ended = write_all(writer, messages, client_waits) => ended,
        },
    };
}

async fn read_all(
    reader: impl AsyncRead + Unpin,
    received: mpsc::Sender<Result<ClientTurn, Status>>,
    client_waits: &AtomicBool,
) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    let mut greeting = [0; GREETING.len()];
    reader.read_exact(&mut greeting).await?;
    if greeting != *GREETING {
        return Err(io::ErrorKind::InvalidData.into());
    }
    loop {
        let message = read(&mut reader).await?;
        client_waits.store(true, Relaxed);
        // A finished session takes no more, but its last message may not be written yet.
        let _ = received.send(message).await;
    }
}

async fn read(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Result<ClientTurn, Status>> {
    let mut head = [0; HEAD_BYTES];
    reader.read_exact(&mut head).await?;
    let head = Head::read(head).map_err(io::Error::other)?;
    let mut body = vec![0; head.body_bytes];
    reader.read_exact(&mut body).await?;
    Ok(head.decode(body))
}

/// Only a client that waits gets heartbeats. One that runs a compiler reads nothing, and they would
/// fill its socket.
async fn write_all(
    mut writer: impl AsyncWrite + Unpin,
    mut messages: Messages,
    client_waits: &AtomicBool,
) -> io::Result<()> {
    loop {
        match timeout(HEARTBEAT, messages.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(message)) => {
                let fragment = message.as_ref().ok().and_then(Turn::as_fragment);
                client_waits.store(fragment.is_some_and(|fragment| !fragment.last), Relaxed);
                write(&mut writer, message.as_ref()).await?;
            }
            Err(_) if client_waits.load(Relaxed) => {
                write(&mut writer, Ok(&DaemonTurn::default())).await?
            }
            Err(_) => {}
        }
    }
}

async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    message: Result<&DaemonTurn, &Status>,
) -> io::Result<()> {
    let mut frame = Vec::new();
    append_frame(&mut frame, message);
    timeout(ORDINARY, writer.write_all(&frame)).await?
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::DaemonMessage;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_compiles_for_an_hour_is_sent_nothing_after_its_lease() {
        let ((mut ours, theirs), (outgoing, messages)) =
            (tokio::io::duplex(4096), mpsc::channel(1));
        let lease =
            DaemonTurn::from(DaemonMessage::Lease { fork_server: None, is_first_part: false });
        let mut frame = Vec::new();
        append_frame(&mut frame, Ok(&lease));
        outgoing.send(Ok(lease)).await.unwrap();
        let client_waits = AtomicBool::new(true);
        let writing = write_all(&mut ours, messages.into(), &client_waits);
        assert!(timeout(HEARTBEAT * 7200, writing).await.is_err());
        drop(ours);
        let mut received = Vec::new();
        BufReader::new(theirs).read_to_end(&mut received).await.unwrap();
        assert_eq!(received, frame);
    }
}
