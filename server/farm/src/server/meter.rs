//! Holds one call to its token's share. A gRPC message starts with its length, so one that is too
//! large is refused before it is read.

use super::calls::Kind;
use super::shares::{Held, Resource, SMALL_MESSAGE_BYTES, Share, ShareFull};
use bytesize::ByteSize;
use std::collections::VecDeque;
use std::sync::Arc;

/// A flag and the length.
const PREFIX_BYTES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error(
        "the request is larger than the {} that the farm takes for this call and role",
        ByteSize(*.0)
    )]
    TooLarge(u64),
    #[error(transparent)]
    Full(#[from] ShareFull),
}

pub struct Meter {
    kind: Kind,
    largest: u64,
    requests: Framing,
    replies: Framing,
    memory: Held,
    compiles: Held,
    /// The sizes of the pipelined messages that have no reply yet.
    unanswered: VecDeque<u64>,
    _call: Held,
}

impl Meter {
    /// `largest` is the largest message that the token's role may send.
    pub fn start(share: &Arc<Share>, kind: Kind, largest: u64) -> Result<Self, ShareFull> {
        let is_compile = matches!(kind, Kind::Job | Kind::Session | Kind::Windowed);
        let mut compiles = share.start(Resource::Compiles);
        if is_compile {
            compiles.grow(1)?;
        }
        Ok(Self {
            kind,
            largest: if kind == Kind::Small { SMALL_MESSAGE_BYTES } else { largest },
            requests: Framing::default(),
            replies: Framing::default(),
            memory: share.start(Resource::Memory),
            compiles,
            unanswered: VecDeque::new(),
            _call: share.take(Resource::Calls, 1)?,
        })
    }

    pub fn receive(&mut self, mut piece: &[u8]) -> Result<(), Excess> {
        while let Some(mark) = self.requests.next(&mut piece) {
            match mark {
                Mark::Start(size) => self.admit(size)?,
                // The stream has waited for room instead, as a refusal would end its other calls.
                Mark::End if self.kind == Kind::Pipelined => drop(self.compiles.force(1)),
                Mark::End => {}
            }
        }
        Ok(())
    }

    pub fn send(&mut self, mut piece: &[u8]) {
        while let Some(mark) = self.replies.next(&mut piece) {
            match (mark, self.kind) {
                (Mark::End, Kind::Session) => self.memory.release(),
                (Mark::End, Kind::Pipelined) => {
                    self.memory.shrink(self.unanswered.pop_front().unwrap_or(0));
                    self.compiles.shrink(1);
                }
                _ => {}
            }
        }
    }

    fn admit(&mut self, size: u64) -> Result<(), Excess> {
        let before = if self.kind == Kind::Session { self.memory.amount() } else { 0 };
        if before + size > self.largest {
            return Err(Excess::TooLarge(self.largest));
        }
        match self.kind {
            Kind::Small | Kind::Plain | Kind::Windowed => self.memory.release(),
            Kind::Pipelined => self.unanswered.push_back(size),
            Kind::Job | Kind::Session => {}
        }
        Ok(self.memory.grow(size)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    Start(u64),
    End,
}

/// Finds where messages start and end, however the bytes are cut into pieces.
#[derive(Default)]
struct Framing {
    prefix: Vec<u8>,
    /// What is still to come of the message that has started.
    left: Option<usize>,
}

impl Framing {
    /// Takes the bytes up to the next mark off the piece.
    fn next(&mut self, piece: &mut &[u8]) -> Option<Mark> {
        let wanted = self.left.unwrap_or(PREFIX_BYTES - self.prefix.len());
        let (taken, rest) = piece.split_at(wanted.min(piece.len()));
        *piece = rest;
        if self.left.is_some() {
            self.left = Some(wanted - taken.len()).filter(|&left| left > 0);
            return self.left.is_none().then_some(Mark::End);
        }
        self.prefix.extend(taken);
        let [_, length @ ..] = <[u8; PREFIX_BYTES]>::try_from(&self.prefix[..]).ok()?;
        let length = u32::from_be_bytes(length);
        self.prefix.clear();
        self.left = Some(length as usize);
        Some(Mark::Start(length.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::shares::small_shares;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use shadercache_engine::Caller;

    const MEGABYTE: u64 = 1 << 20;

    fn message(size: u64) -> Vec<u8> {
        [&[0][..], &(size as u32).to_be_bytes(), &vec![7; size as usize]].concat()
    }

    proptest! {
        #[test]
        fn messages_are_found_however_they_are_cut(sizes in vec(0..8u64, 5), cut in 1..20usize) {
            let bytes: Vec<_> = sizes.iter().flat_map(|&size| message(size)).collect();
            let (mut framing, mut marks) = (Framing::default(), Vec::new());
            for mut piece in bytes.chunks(cut) {
                marks.extend(std::iter::from_fn(|| framing.next(&mut piece)));
            }
            let expected = sizes.iter().flat_map(|&size| [Mark::Start(size), Mark::End]);
            prop_assert_eq!(marks, Vec::from_iter(expected));
        }
    }

    #[test]
    fn a_long_stream_holds_only_what_is_unanswered() {
        let share = small_shares(2, MEGABYTE).of(&Caller::local());
        let third = message(MEGABYTE / 3);
        for (kind, excess) in [
            (Kind::Pipelined, Excess::Full(ShareFull::Memory(MEGABYTE))),
            (Kind::Session, Excess::TooLarge(MEGABYTE)),
        ] {
            let mut meter = Meter::start(&share, kind, MEGABYTE).unwrap();
            for _ in 0..10 {
                meter.receive(&third).unwrap();
                meter.send(&message(0));
            }
            assert!(share.has_room(Resource::Compiles));
            meter.receive(&third.repeat(3)).unwrap();
            assert_eq!(share.has_room(Resource::Compiles), kind == Kind::Session);
            assert_eq!(meter.receive(&third[..PREFIX_BYTES]), Err(excess));
        }
    }
}
