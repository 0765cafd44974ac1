//! Makes a stream's replies beside the thread that writes them, for as long as that pays.

use futures_util::future::poll_fn;
use futures_util::stream::{self, BoxStream, ReadyChunks, StreamExt};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

/// Waking the other thread costs as much as a hit, so replies that are ready cross together.
const TOGETHER: usize = 32;
/// Quicker replies than these gain less from a second core than it costs to hand them over.
const HEAVY_CHUNK: Duration = Duration::from_micros(5 * TOGETHER as u64);
/// The stream moves when this many more chunks speak for the other place than against it. One chunk
/// proves nothing, as its thread may have been preempted.
const MAJORITY: usize = 16;

type Chunks<T> = ReadyChunks<BoxStream<'static, T>>;

enum Place<T> {
    /// With the majority for moving away.
    Here(Chunks<T>, usize),
    /// The thread's chunks, and then the rest of the stream.
    Away(mpsc::Receiver<Vec<T>>, oneshot::Receiver<Chunks<T>>),
}

/// Gives the same items in the same order.
pub fn on_own_thread_while_heavy<T: Send + 'static>(
    items: BoxStream<'static, T>,
) -> BoxStream<'static, T> {
    let start = Place::Here(items.ready_chunks(TOGETHER), 0);
    stream::unfold(start, step).flat_map(stream::iter).boxed()
}

async fn step<T: Send + 'static>(place: Place<T>) -> Option<(Vec<T>, Place<T>)> {
    match place {
        Place::Here(mut chunks, heavy) => {
            let (chunk, is_heavy) = next_chunk(&mut chunks).await?;
            let place = match vote(heavy, is_heavy) {
                MAJORITY => move_away(chunks),
                heavy => Place::Here(chunks, heavy),
            };
            Some((chunk, place))
        }
        Place::Away(mut made, rest) => match made.recv().await {
            Some(chunk) => Some((chunk, Place::Away(made, rest))),
            None => Some((Vec::new(), Place::Here(rest.await.ok()?, 0))),
        },
    }
}

fn vote(majority: usize, is_for: bool) -> usize {
    if is_for { majority + 1 } else { majority.saturating_sub(1) }
}

/// Also returns whether it was heavy. Time spent waiting does not count. A short chunk is light: a
/// caller that waits for each reply would pay for two more wake-ups.
async fn next_chunk<T>(chunks: &mut Chunks<T>) -> Option<(Vec<T>, bool)> {
    let mut began = Instant::now();
    let chunk = poll_fn(|context| {
        began = Instant::now();
        chunks.poll_next_unpin(context)
    });
    let chunk = chunk.await?;
    let is_heavy = chunk.len() == TOGETHER && began.elapsed() > HEAVY_CHUNK;
    Some((chunk, is_heavy))
}

fn move_away<T: Send + 'static>(chunks: Chunks<T>) -> Place<T> {
    let (give, given) = oneshot::channel::<Chunks<T>>();
    let (sender, made) = mpsc::channel(2);
    let (give_back, rest) = oneshot::channel();
    let work = async move {
        let mut chunks = given.await.ok()?;
        let mut light = 0;
        while light < MAJORITY {
            let (chunk, is_heavy) = tokio::select! {
                next = next_chunk(&mut chunks) => next?,
                () = sender.closed() => return None,
            };
            light = vote(light, !is_heavy);
            sender.send(chunk).await.ok()?;
        }
        give_back.send(chunks).ok()
    };
    // A thread of tokio's pool would be missed by the compiles that the stream waits for.
    let runtime = Handle::current();
    let _ = std::thread::Builder::new().name("stream".into()).spawn(move || runtime.block_on(work));
    // Without a thread, nobody takes them.
    give.send(chunks).map_or_else(|chunks| Place::Here(chunks, 0), |()| Place::Away(made, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;

    #[tokio::test]
    async fn heavy_items_are_made_elsewhere_and_single_ones_here_again_all_in_order() {
        let (ask, asked) = mpsc::unbounded_channel();
        let made = tokio_stream::wrappers::UnboundedReceiverStream::new(asked).map(|number| {
            thread::sleep(HEAVY_CHUNK / 8);
            (number, thread::current().id())
        });
        let mut made = on_own_thread_while_heavy(made.boxed());
        let (here, many) = (thread::current().id(), (MAJORITY + 2) * TOGETHER);

        (0..many).for_each(|number| ask.send(number).unwrap());
        let mut seen: Vec<_> = made.by_ref().take(many).collect().await;
        assert_eq!(seen[2 * TOGETHER].1, here);
        assert_ne!(seen[many - 1].1, here);
        for number in many..many + 2 * MAJORITY {
            ask.send(number).unwrap();
            seen.extend(made.next().await);
        }
        assert_eq!(seen.last().unwrap().1, here);
        assert!(seen.iter().map(|(number, _)| *number).eq(0..many + 2 * MAJORITY));
        drop(ask);
        assert!(made.next().await.is_none());
    }
}
