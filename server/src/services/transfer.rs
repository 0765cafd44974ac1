//! Exporting and importing. The client reads and writes the file; the daemon sees only its bytes.

use super::inspect::{Replies, reply};
use bytes::Bytes;
use shadercache_engine::{Busy, PurgeRules};
use shadercache_farm::KnownPurges;
use shadercache_proto::{ExportPiece, ImportPiece, Imported};
use shadercache_store::{ImportError, Store};
use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::runtime::Handle;
use tonic::{Status, Streaming};

const PIECE_BYTES: usize = 256 << 10;

pub fn ago(micros: u64) -> SystemTime {
    SystemTime::now().checked_sub(Duration::from_micros(micros)).unwrap_or(UNIX_EPOCH)
}

pub fn export(
    store: Arc<Store>,
    purges: Arc<KnownPurges>,
    busy: Busy,
    since: SystemTime,
) -> Replies<ExportPiece> {
    reply(store, busy, move |store, send| {
        let out = Pieces(|data| send(Ok(ExportPiece { data, entries: None })));
        let out = BufWriter::with_capacity(PIECE_BYTES, out);
        let exported = store.export(since, |entry| purges.for_export(entry), out);
        let last = |entries| ExportPiece { data: Bytes::new(), entries: Some(entries) };
        send(exported.map(last).map_err(Status::from));
    })
}

/// Gives the work to be done with the store, which blocks.
pub async fn import(
    purges: Arc<KnownPurges>,
    mut pieces: Streaming<ImportPiece>,
) -> Result<impl FnOnce(&Store) -> Result<Imported, ImportError>, Status> {
    let first = pieces.message().await?.unwrap_or_default();
    let max_result_bytes = first.max_result_bytes;
    let input = Arriving { rest: first.data, pieces, runtime: Handle::current() };
    Ok(move |store: &Store| {
        let imported = store.import(input, max_result_bytes, |entry| !purges.cover("", entry))?;
        Ok(Imported { added: imported.added, known: imported.known, refused: imported.refused })
    })
}

struct Arriving {
    rest: Bytes,
    pieces: Streaming<ImportPiece>,
    runtime: Handle,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            match self.runtime.block_on(self.pieces.message()).map_err(io::Error::other)? {
                Some(piece) => self.rest = piece.data,
                None => break,
            }
        }
        self.rest.split_to(buffer.len().min(self.rest.len())).as_ref().read(buffer)
    }
}

/// Hands what is written to a function, which returns false once the client has left.
struct Pieces<F>(F);

impl<F: Fn(Bytes) -> bool> Write for Pieces<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        let is_sent = self.0(Bytes::copy_from_slice(piece));
        if is_sent { Ok(piece.len()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
