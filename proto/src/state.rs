//! Constructors for peers that speak the wire types themselves.

use crate::{Kind, Look, Question, State};
use bytes::Bytes;

impl Question {
    pub fn new(look: Look, path: impl AsRef<[u8]>) -> Self {
        Self { look: look.into(), path: Bytes::copy_from_slice(path.as_ref()) }
    }
}

impl State {
    pub fn of(kind: Kind) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    pub fn with_digest(kind: Kind, digest: impl AsRef<[u8]>) -> Self {
        Self { digest: Bytes::copy_from_slice(digest.as_ref()), ..Self::of(kind) }
    }
}
