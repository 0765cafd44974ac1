//! Carries a dialogue in the frames of [`shadercache_proto::direct`].

use super::dialogue::{Dialogue, Turns};
use super::patience::{ORDINARY, Patience};
use crate::caller::Caller;
use crate::daemon::Daemon;
use shadercache_proto::direct::{GREETING, HEAD_BYTES, HEARTBEAT, Head, append_frame};
use shadercache_proto::{ClientTurn, DaemonTurn};
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

/// Ends with the dialogue, or when the client leaves, which withdraws its request.
pub async fn serve(daemon: Arc<Daemon>, mut socket: UnixStream, client_pid: Option<u32>) {
    let _until_the_last_byte = daemon.life.busy();
    let (reader, mut writer) = socket.split();
    let (received, incoming) = mpsc::channel(1);
    let (dialogue, turns) = Dialogue::new(ReceiverStream::new(incoming));
    let dialogue = dialogue.with_patience(Patience::with_client(client_pid));
    // A broken socket is a client that has left.
    let _ = match super::spawn(daemon, Caller::local(), dialogue) {
        Err(refusal) => write(&mut writer, Err(&refusal)).await,
        Ok(()) => tokio::select! {
            ended = read_all(reader, received) => ended,
            ended = write_all(writer, turns) => ended,
        },
    };
}

async fn read_all(
    reader: ReadHalf<'_>,
    received: mpsc::Sender<Result<ClientTurn, Status>>,
) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    let mut greeting = [0; GREETING.len()];
    reader.read_exact(&mut greeting).await?;
    if greeting != *GREETING {
        return Err(io::ErrorKind::InvalidData.into());
    }
    loop {
        // A finished dialogue takes no more, but its last turn may not be written yet.
        let _ = received.send(read(&mut reader).await?).await;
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

async fn write_all(mut writer: WriteHalf<'_>, mut turns: Turns) -> io::Result<()> {
    while let Some(turn) =
        timeout(HEARTBEAT, turns.next()).await.unwrap_or_else(|_| Some(Ok(DaemonTurn::default())))
    {
        write(&mut writer, turn.as_ref()).await?;
    }
    Ok(())
}

async fn write(
    writer: &mut WriteHalf<'_>,
    message: Result<&DaemonTurn, &Status>,
) -> io::Result<()> {
    let mut frame = Vec::new();
    append_frame(&mut frame, message);
    timeout(ORDINARY, writer.write_all(&frame)).await?
}
