use crate::{Kind, State};
use bytes::Bytes;

impl State {
    pub fn of(kind: Kind) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    pub fn with_digest(kind: Kind, digest: impl AsRef<[u8]>) -> Self {
        Self { digest: Bytes::copy_from_slice(digest.as_ref()), ..Self::of(kind) }
    }
}
