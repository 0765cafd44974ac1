//! Carries messages of any size in pieces that every gRPC peer and proxy accepts.

use crate::{ClientTurn, DaemonTurn, Fragment, MAX_MESSAGE_BYTES, client_turn, daemon_turn};
use bytes::{Bytes, BytesMut};
use prost::Message;
use tonic::Status;

const FRAGMENT_BYTES: usize = 1 << 20;

pub trait Turn: Message + Default {
    fn from_fragment(fragment: Fragment) -> Self;
    fn as_fragment(&self) -> Option<&Fragment>;

    /// The pieces to send for this message.
    fn into_messages(self) -> Vec<Self> {
        if self.encoded_len() <= FRAGMENT_BYTES {
            return vec![self];
        }
        let whole = Bytes::from(self.encode_to_vec());
        let fragment = |start: usize| {
            let end = whole.len().min(start + FRAGMENT_BYTES);
            Self::from_fragment(Fragment {
                data: whole.slice(start..end),
                last: end == whole.len(),
            })
        };
        (0..whole.len()).step_by(FRAGMENT_BYTES).map(fragment).collect()
    }
}

macro_rules! turn {
    ($message:ident, $module:ident) => {
        impl From<$module::Turn> for $message {
            fn from(turn: $module::Turn) -> Self {
                Self { turn: Some(turn) }
            }
        }

        impl Turn for $message {
            fn from_fragment(fragment: Fragment) -> Self {
                $module::Turn::Fragment(fragment).into()
            }

            fn as_fragment(&self) -> Option<&Fragment> {
                match &self.turn {
                    Some($module::Turn::Fragment(fragment)) => Some(fragment),
                    _ => None,
                }
            }
        }
    };
}

turn!(ClientTurn, client_turn);
turn!(DaemonTurn, daemon_turn);

/// Puts received pieces together again.
#[derive(Default)]
pub struct Reassembly(BytesMut);

impl Reassembly {
    /// Returns the message once it is whole.
    pub fn add<T: Turn>(&mut self, message: T) -> Result<Option<T>, Status> {
        let Some(fragment) = message.as_fragment() else { return Ok(Some(message)) };
        if self.0.len() + fragment.data.len() > MAX_MESSAGE_BYTES {
            return Err(Status::out_of_range("a message is larger than the limit of 2 GiB"));
        }
        self.0.extend_from_slice(&fragment.data);
        let whole = fragment.last.then(|| T::decode(std::mem::take(&mut self.0).freeze()));
        whole.transpose().map_err(|error| Status::invalid_argument(error.to_string()))
    }
}
