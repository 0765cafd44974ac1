//! What a link knows of its farm, and what it has counted.

use super::connect;
use super::error::LinkError;
use super::health::{Health, State};
use super::untold::Untold;
use crate::client::handshake::{Handshake, SavedHandshake};
use crate::outbox::Outbox;
use crate::transport::REQUEST_HEADER;
use parking_lot::Mutex;
use shadercache_engine::{Distance, request_id};
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, FarmAccess, Role, count_reason};
use shadercache_proto::farm_client::FarmClient;
use shadercache_proto::{FarmStatus, MAX_MESSAGE_BYTES, Welcome};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, Semaphore, watch};
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;

/// The header that a load balancer hashes.
const ROUTE: &str = "shadercache-route";
/// For calls that no build waits for.
pub(super) const BACKGROUND_TIME: Duration = Duration::from_secs(5);
/// Each is a stream, and a balancer allows about a hundred on a connection.
const MAX_CLAIMS: usize = 32;

pub struct Link {
    /// Marks the entries that came through this link. It stands for the farm and the token.
    pub origin: String,
    pub outbox: Outbox,
    /// Or what is wrong with the settings.
    pub(super) endpoint: Result<Endpoint, LinkError>,
    pub(super) health: Health,
    pub(super) handshake: Arc<SavedHandshake>,
    /// Ends a back-off.
    pub(super) retry: Notify,
    /// Counts the attempts to reach the farm that have come to a verdict.
    pub(super) attempts: watch::Sender<u64>,
    pub(super) claims: Arc<Semaphore>,
    counters: Mutex<FarmStatus>,
    pub untold: Untold,
}

pub(super) struct Endpoint {
    client: FarmClient<Channel>,
    authorization: AsciiMetadataValue,
}

impl Link {
    /// Nothing happens on the network until [`Self::run`]. `saved` finds an origin's handshake.
    pub fn new(access: &FarmAccess, saved: impl FnOnce(&str) -> Arc<SavedHandshake>) -> Self {
        let origin = KeyBuilder::new("origin").field(&access.url).field(&access.token).finish();
        let origin = format!("{origin:.16}");
        let health = Health::new(access.timeout);
        Self {
            handshake: saved(&origin),
            origin,
            outbox: Outbox::default(),
            endpoint: Endpoint::new(access, &health.distance),
            health,
            retry: Notify::new(),
            attempts: watch::Sender::new(0),
            claims: Arc::new(Semaphore::new(MAX_CLAIMS)),
            counters: Mutex::default(),
            untold: Untold::default(),
        }
    }

    pub fn distance(&self) -> &Distance {
        &self.health.distance
    }

    /// Waits for the first attempt to reach the farm, for as long as a build may.
    pub async fn ready(&self) {
        if *self.health.state.borrow() == State::Connecting {
            self.distance().wait(pin!(self.health.settled())).await;
        }
    }

    /// Tries a farm that is not up at once, and waits for the verdict.
    pub async fn probe(&self) {
        let mut attempts = self.attempts.subscribe();
        if self.endpoint.is_ok() && *self.health.state.borrow() != State::Up {
            self.retry.notify_one();
            drop(tokio::time::timeout(BACKGROUND_TIME * 2, attempts.changed()).await);
        }
    }

    /// What the farm said last, to an earlier daemon if need be.
    pub fn handshake(&self) -> Arc<Handshake> {
        self.handshake.current()
    }

    pub fn trouble(&self) -> Option<LinkError> {
        match &*self.health.state.borrow() {
            State::Connecting => Some(LinkError::Connecting),
            State::Up if self.distance().is_overdue() => Some(self.health.too_slow()),
            State::Up => None,
            State::Down(why) => Some(why.clone()),
        }
    }

    pub fn status(&self, zero: bool) -> FarmStatus {
        let mut counters = self.counters.lock();
        let counted = if zero { std::mem::take(&mut *counters) } else { counters.clone() };
        let late_calls = self.distance().late_calls(zero);
        FarmStatus {
            errors: counted.errors + late_calls,
            late_calls: counted.late_calls + late_calls,
            trouble: self.trouble().map(|why| why.to_string()).unwrap_or_default(),
            welcome: Some(Welcome { purges: Vec::new(), ..self.handshake().welcome.clone() }),
            waiting_uploads: self.outbox.waiting() as u64,
            ..counted
        }
    }

    pub fn count(&self, change: impl FnOnce(&mut FarmStatus)) {
        change(&mut self.counters.lock());
    }

    pub fn note_not_remote(&self, why: &str) {
        count_reason(&mut self.counters.lock().not_remote_reasons, why);
    }

    /// Counts a result that the token or the settings keep from the farm.
    pub fn note_cannot_write(&self) {
        let role = Role::from(self.handshake().welcome.role()).name();
        self.note_not_uploaded(&match &self.endpoint {
            Ok(_) => format!("the token's role is {role}, and uploading needs write"),
            Err(mistake) => mistake.to_string(),
        });
    }

    pub(super) fn note_not_uploaded(&self, why: &str) {
        count_reason(&mut self.counters.lock().not_uploaded_reasons, why);
    }

    /// Until the farm has said what the token may do, uploads are kept in case it may write.
    pub fn may_come_to_write(&self) -> bool {
        let handshake = self.handshake();
        self.endpoint.is_ok() && (handshake.welcome.name.is_empty() || handshake.may(Role::Write))
    }

    pub(super) fn give_up_waiting(&self) -> LinkError {
        self.count(|status| status.late_calls += 1);
        self.health.too_slow()
    }

    pub(super) fn fail(&self, why: &LinkError) {
        self.count(|status| status.errors += 1);
        if self.health.set_down(why) {
            tracing::warn!("building without the farm for now: {why}");
        }
    }

    /// Calls with an equal `route` meet at one replica. Those without go to any.
    pub(super) fn prepare<T>(
        &self,
        message: T,
        route: Option<Digest>,
    ) -> Result<(FarmClient<Channel>, Request<T>), LinkError> {
        let endpoint = self.endpoint.as_ref().map_err(LinkError::clone)?;
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", endpoint.authorization.clone());
        if let Some(route) = route.and_then(|route| format!("{route:.16}").parse().ok()) {
            request.metadata_mut().insert(ROUTE, route);
        }
        if let Some(id) = request_id::current().and_then(|id| id.to_string().parse().ok()) {
            request.metadata_mut().insert(REQUEST_HEADER, id);
        }
        Ok((endpoint.client.clone(), request))
    }
}

impl Endpoint {
    fn new(access: &FarmAccess, distance: &Arc<Distance>) -> Result<Self, LinkError> {
        if let Some(why) = &access.unusable {
            return Err(LinkError::Settings(why.clone()));
        }
        let channel = connect::channel(&access.url, &access.certificates, distance.clone())?;
        if access.token.is_empty() {
            return Err(LinkError::NoToken);
        }
        let mut authorization: AsciiMetadataValue =
            format!("Bearer {}", access.token.trim()).parse().map_err(|_| LinkError::TokenText)?;
        authorization.set_sensitive(true);
        let client = FarmClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { client, authorization })
    }
}
