//! A workstation's link to one farm under one token.

mod calls;
mod connect;
mod health;
mod standing;
mod watching;

pub use calls::Conversation;
pub use standing::Standing;

use crate::outbox::Outbox;
use health::{Health, State};
use parking_lot::{Mutex, RwLock};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::farm_client::FarmClient;
use shadercache_proto::{
    FarmAccess, FarmStatus, MAX_TURN_BYTES, Role, Usage, Welcome, count_reason, printable,
};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, watch};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

/// The header that a load balancer hashes.
const ROUTE: &str = "shadercache-route";
/// For calls that no build waits for.
const BACKGROUND_TIME: Duration = Duration::from_secs(5);

pub struct Link {
    /// Marks the entries that came through this link. It stands for the farm and the token.
    pub origin: String,
    pub outbox: Outbox,
    /// Or what is wrong with the settings.
    line: Result<Line, String>,
    health: Health,
    opened: Instant,
    standing: RwLock<Arc<Standing>>,
    standing_file: PathBuf,
    /// Ends a back-off.
    retry: Notify,
    /// Counts the attempts to reach the farm that have come to a verdict.
    attempts: watch::Sender<u64>,
    counters: Mutex<FarmStatus>,
    untold: Mutex<Usage>,
}

struct Line {
    client: FarmClient<Channel>,
    authorization: AsciiMetadataValue,
}

impl Link {
    /// Nothing happens on the network until [`Self::run`]. `folder` keeps the farm's purges.
    pub fn new(access: &FarmAccess, folder: &Path) -> Self {
        let origin = KeyBuilder::new("origin").field(&access.url).field(&access.token).finish();
        let origin = format!("{origin:.16}");
        let standing_file = folder.join(&origin);
        Self {
            origin,
            outbox: Outbox::default(),
            opened: Instant::now(),
            line: Line::new(access),
            health: Health::new(Duration::from_millis(access.timeout_millis.into())),
            standing: RwLock::new(Standing::load(&standing_file).into()),
            standing_file,
            retry: Notify::new(),
            attempts: watch::Sender::new(0),
            counters: Mutex::default(),
            untold: Mutex::default(),
        }
    }

    /// Keeps in touch with the farm for as long as it is polled.
    pub async fn run(&self) {
        tokio::join!(self.keep_watching(), self.keep_telling());
    }

    /// Whether the farm is up. Only while the first attempt is young does this wait.
    pub async fn ready(&self) -> bool {
        let mut state = self.health.state.subscribe();
        if *state.borrow() == State::Connecting {
            let left = self.health.allowance().saturating_sub(self.opened.elapsed());
            let settled = state.wait_for(|state| *state != State::Connecting);
            if tokio::time::timeout(left, settled).await.is_err() {
                self.fail(&self.give_up_waiting());
            }
            self.health.note_wait(self.opened.elapsed());
        }
        *state.borrow() == State::Up
    }

    /// Tries a farm that is not up at once, and waits for the verdict.
    pub async fn probe(&self) {
        let mut attempts = self.attempts.subscribe();
        if self.line.is_ok() && *self.health.state.borrow() != State::Up {
            self.retry.notify_one();
            drop(tokio::time::timeout(BACKGROUND_TIME * 2, attempts.changed()).await);
        }
    }

    /// What the farm said last, in an earlier life of the daemon if need be.
    pub fn standing(&self) -> Arc<Standing> {
        self.standing.read().clone()
    }

    pub fn trouble(&self) -> Option<String> {
        match &*self.health.state.borrow() {
            State::Connecting => Some("no answer yet".into()),
            State::Up => None,
            State::Down(why) => Some(why.clone()),
        }
    }

    pub fn status(&self, zero: bool) -> FarmStatus {
        let mut counters = self.counters.lock();
        let counted = if zero { std::mem::take(&mut *counters) } else { counters.clone() };
        FarmStatus {
            trouble: self.trouble().unwrap_or_default(),
            welcome: Some(Welcome { purges: Vec::new(), ..self.standing().welcome.clone() }),
            waiting_uploads: self.outbox.waiting() as u64,
            ..counted
        }
    }

    pub fn count(&self, change: impl FnOnce(&mut FarmStatus)) {
        change(&mut self.counters.lock());
    }

    pub fn note_hit(&self, saved_micros: u64) {
        self.count(|status| status.hits += 1);
        let mut usage = self.untold.lock();
        usage.hits += 1;
        usage.saved_micros = usage.saved_micros.saturating_add(saved_micros);
    }

    pub fn note_miss(&self) {
        self.untold.lock().misses += 1;
    }

    /// The names must come from the farm's own traces, so that no new one leaves the machine.
    pub fn note_changes(&self, files: Vec<String>) {
        let mut usage = self.untold.lock();
        files.into_iter().for_each(|file| *usage.changed_files.entry(file).or_default() += 1);
    }

    pub fn note_not_remote(&self, why: String) {
        count_reason(&mut self.counters.lock().not_remote_reasons, &why);
    }

    /// Until the farm has said what the token may do, uploads are kept in case it may write.
    pub fn may_come_to_write(&self) -> bool {
        let standing = self.standing();
        self.line.is_ok() && (standing.welcome.name.is_empty() || standing.may(Role::Write))
    }

    fn give_up_waiting(&self) -> String {
        self.count(|status| status.late_calls += 1);
        self.health.too_slow()
    }

    fn fail(&self, why: &str) {
        self.count(|status| status.errors += 1);
        if self.health.set_down(why) {
            tracing::warn!("building without the farm for now: {why}");
        }
    }

    /// Calls with an equal `route` meet at one replica. Those without go to any.
    fn prepare<T>(
        &self,
        message: T,
        route: Option<Digest>,
    ) -> Result<(FarmClient<Channel>, Request<T>), Status> {
        let line = self.line.as_ref().map_err(Status::unavailable)?;
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", line.authorization.clone());
        if let Some(route) = route.and_then(|route| format!("{route:.16}").parse().ok()) {
            request.metadata_mut().insert(ROUTE, route);
        }
        Ok((line.client.clone(), request))
    }
}

impl Line {
    fn new(access: &FarmAccess) -> Result<Self, String> {
        if !access.unusable.is_empty() {
            return Err(access.unusable.clone());
        }
        let channel = connect::channel(access)?;
        if access.token.is_empty() {
            return Err("SHADERCACHE_TOKEN is not set".into());
        }
        let mut authorization: AsciiMetadataValue = format!("Bearer {}", access.token.trim())
            .parse()
            .map_err(|_| "SHADERCACHE_TOKEN must be printable ASCII")?;
        authorization.set_sensitive(true);
        let client = FarmClient::new(channel).max_decoding_message_size(MAX_TURN_BYTES);
        Ok(Self { client, authorization })
    }
}

fn describe(status: &Status) -> String {
    let text = match (status.code(), std::error::Error::source(status)) {
        (Code::Unauthenticated, _) => "the farm refuses the token".into(),
        (_, Some(source)) => crate::root_cause(source),
        (_, None) => status.message().into(),
    };
    printable(&text)
}
