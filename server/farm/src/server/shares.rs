//! How much of a replica one token may take at once. A peer is its token, because behind a balancer
//! all have one address.

use super::credit::Credit;
use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use shadercache_engine::Caller;
use shadercache_model::{Limits, Role};
use shadercache_settings::parse_size;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::Semaphore;

/// For a message that holds neither sources nor results.
pub const SMALL_MESSAGE_BYTES: u64 = 1 << 20;
/// For an entry's manifest and the rest of a message.
const ROOM_BESIDE_CONTENT: u64 = 16 << 20;
const LEAST_DEFAULT_MEMORY: u64 = 64 << 20;
/// This much is never refused, so that lookups go on while large calls have filled the share.
const FREE_BYTES: u64 = 16 << 10;
/// Half of what the daemon admits. Each connected workstation keeps one open.
const OPEN_CALLS: u64 = 8192;
/// A result's size is known only once it is unpacked, so only this many are unpacked at once.
const TURNS: usize = 8;

#[derive(clap::Args)]
pub struct ShareOptions {
    /// How many compiles one token may have running or waiting
    #[arg(long, value_name = "COUNT", default_value_t = 1024)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    token_compiles: u64,

    /// The memory for one token's requests and replies [default: twice the largest request]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size(text.as_ref()))]
    token_memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Calls,
    Compiles,
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShareFull {
    #[error("this token is at its limit of {0} open calls")]
    Calls(u64),
    #[error("this token is at its limit of {0} compiles (--token-compiles)")]
    Compiles(u64),
    #[error("this token is at its limit of {} of memory (--token-memory)", ByteSize(*.0))]
    Memory(u64),
}

pub struct Shares {
    limits: Limits,
    /// By [`Resource`].
    most: [u64; 3],
    /// By namespace and name, so a token and the one that replaces it have one share.
    all: Mutex<HashMap<(String, String), Arc<Share>>>,
}

pub struct Share {
    /// For unpacking a result.
    pub turns: Semaphore,
    pub credit: Mutex<Credit>,
    most: [u64; 3],
    used: [AtomicU64; 3],
}

/// A part of a share, which is given back when this is dropped.
pub struct Held {
    share: Arc<Share>,
    resource: Resource,
    amount: u64,
}

impl Shares {
    pub fn new(options: &ShareOptions, limits: Limits) -> Self {
        let default = largest_for(limits, Role::Write).saturating_mul(2).max(LEAST_DEFAULT_MEMORY);
        let most = [OPEN_CALLS, options.token_compiles, options.token_memory.unwrap_or(default)];
        Self { limits, most, all: Mutex::default() }
    }

    /// The caller's name must have no host yet.
    pub fn of(&self, caller: &Caller) -> Arc<Share> {
        let new = || {
            let (turns, credit) = (Semaphore::new(TURNS), Mutex::default());
            Arc::new(Share { turns, credit, most: self.most, used: Default::default() })
        };
        let name = (caller.namespace.clone(), caller.name.clone());
        self.all.lock().entry(name).or_insert_with(new).clone()
    }

    pub fn largest_message(&self, role: Role) -> u64 {
        largest_for(self.limits, role).min(self.most[Resource::Memory as usize])
    }
}

fn largest_for(limits: Limits, role: Role) -> u64 {
    match role {
        // A harness sends its shader to ask for a hit.
        Role::Read => limits.file_bytes.saturating_add(SMALL_MESSAGE_BYTES),
        Role::Compile => limits.input_bytes.saturating_add(ROOM_BESIDE_CONTENT),
        Role::Write => {
            limits.input_bytes.max(limits.result_bytes).saturating_add(ROOM_BESIDE_CONTENT)
        }
    }
}

impl Share {
    /// Holds nothing so far.
    pub fn start(self: &Arc<Self>, resource: Resource) -> Held {
        Held { share: self.clone(), resource, amount: 0 }
    }

    pub fn take(self: &Arc<Self>, resource: Resource, amount: u64) -> Result<Held, ShareFull> {
        let mut held = self.start(resource);
        held.grow(amount)?;
        Ok(held)
    }

    /// The same bytes, which count against the share for as long as any part of them lives.
    pub fn hold(self: &Arc<Self>, bytes: Bytes) -> Result<Bytes, ShareFull> {
        if bytes.len() as u64 <= FREE_BYTES {
            return Ok(bytes);
        }
        let _held = self.take(Resource::Memory, bytes.len() as u64)?;
        Ok(Bytes::from_owner(HeldBytes { bytes, _held }))
    }

    pub fn has_room(&self, resource: Resource) -> bool {
        self.used[resource as usize].load(Relaxed) < self.most[resource as usize]
    }
}

impl Held {
    pub fn amount(&self) -> u64 {
        self.amount
    }

    pub fn grow(&mut self, amount: u64) -> Result<(), ShareFull> {
        let (used, most) = (self.force(amount), self.share.most[self.resource as usize]);
        let full = match self.resource {
            _ if used <= most => return Ok(()),
            Resource::Memory if self.amount <= FREE_BYTES => return Ok(()),
            Resource::Calls => ShareFull::Calls(most),
            Resource::Compiles => ShareFull::Compiles(most),
            Resource::Memory => ShareFull::Memory(most),
        };
        self.shrink(amount);
        Err(full)
    }

    /// Grows even past the limit. Returns how much of the share is used.
    pub fn force(&mut self, amount: u64) -> u64 {
        self.amount += amount;
        self.share.used[self.resource as usize].fetch_add(amount, Relaxed) + amount
    }

    pub fn shrink(&mut self, amount: u64) {
        let amount = amount.min(self.amount);
        self.amount -= amount;
        self.share.used[self.resource as usize].fetch_sub(amount, Relaxed);
    }

    pub fn release(&mut self) {
        self.shrink(self.amount);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}

struct HeldBytes {
    bytes: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for HeldBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
pub(super) fn small_shares(token_compiles: u64, memory: u64) -> Shares {
    Shares::new(&ShareOptions { token_compiles, token_memory: Some(memory) }, Limits::DEFAULT)
}
