//! Computes a stream's replies beside the thread that writes them to the socket.

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// Waking the other thread costs as much as a hit, so replies that are ready cross together.
const TOGETHER: usize = 32;

/// Gives the same items. If no thread is to be had, the caller's own polls them.
pub fn on_own_thread<T: Send + 'static>(items: BoxStream<'static, T>) -> BoxStream<'static, T> {
    let (sender, receiver) = mpsc::channel(2);
    let (give, given) = std::sync::mpsc::channel::<BoxStream<T>>();
    let runtime = Handle::current();
    let forward = async move {
        let Ok(items) = given.recv() else { return };
        let chunks = items.ready_chunks(TOGETHER).take_until(sender.closed());
        chunks.for_each(|chunk| async { drop(sender.send(chunk).await) }).await;
    };
    // A thread of tokio's pool would be missed by the compiles that the stream waits for.
    let _ =
        std::thread::Builder::new().name("stream".into()).spawn(move || runtime.block_on(forward));
    match give.send(items) {
        Ok(()) => ReceiverStream::new(receiver).flat_map(stream::iter).boxed(),
        Err(unsent) => unsent.0,
    }
}
