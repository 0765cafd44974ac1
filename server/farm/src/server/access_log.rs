//! What is logged and counted of each call on the TCP port, and of each refusal.

use super::activity::Count;
use super::calls::Call;
use super::meter::Excess;
use super::replica::Replica;
use super::shares::ShareFull;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use shadercache_model::{Role, printable};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;
use tonic::{Code, Status};
use tracing::Span;

/// The target of the access log's events.
pub const ACCESS_LOG: &str = "shadercache_farm::access";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the token is missing")]
    NoToken,
    #[error("the token is not in the farm's token file")]
    UnknownToken,
    #[error("the token has expired")]
    ExpiredToken,
    #[error("the token no longer holds")]
    RevokedToken,
    #[error("this needs the role {}", .0.name())]
    Role(Role),
    #[error("only the daemon's own user may do this")]
    LocalOnly,
    #[error(transparent)]
    Excess(#[from] Excess),
}

impl Refusal {
    /// Its label in the metrics.
    fn reason(self) -> &'static str {
        match self {
            Self::NoToken => "no_token",
            Self::UnknownToken => "unknown_token",
            Self::ExpiredToken => "expired_token",
            Self::RevokedToken => "revoked_token",
            Self::Role(_) | Self::LocalOnly => "role",
            Self::Excess(Excess::TooLarge(_)) => "size",
            Self::Excess(Excess::Full(ShareFull::Calls(_))) => "calls",
            Self::Excess(Excess::Full(ShareFull::Compiles(_))) => "compiles",
            Self::Excess(Excess::Full(ShareFull::Memory(_))) => "memory",
        }
    }

    fn code(self, call: Call) -> Code {
        match self {
            Self::Role(_) | Self::LocalOnly => Code::PermissionDenied,
            Self::Excess(Excess::TooLarge(_)) => Code::OutOfRange,
            // A workstation tries an upload again after this one. Any other call would take the
            // farm out of use with it.
            Self::Excess(_) if call.role == Some(Role::Write) => Code::Unavailable,
            Self::Excess(_) => Code::ResourceExhausted,
            _ => Code::Unauthenticated,
        }
    }
}

/// One call. It is logged and counted when this is dropped.
pub struct Access {
    pub call: Call,
    /// Both are empty while there is no token.
    pub namespace: String,
    pub token: String,
    pub received: u64,
    pub sent: u64,
    replica: Arc<Replica>,
    path: String,
    address: Option<IpAddr>,
    /// A balancer's word, or the peer's own.
    forwarded_for: Option<IpAddr>,
    /// The name of a gRPC code, or the number of an HTTP status.
    outcome: Option<String>,
    began: Instant,
    span: Span,
}

impl Access {
    pub fn begin(replica: Arc<Replica>, request: &Request) -> Self {
        let peer = request.extensions().get::<Option<SocketAddr>>().copied().flatten();
        let forwarded_for = request.headers().get("x-forwarded-for");
        Self {
            call: Call::at(request.uri().path()),
            namespace: String::new(),
            token: String::new(),
            received: 0,
            sent: 0,
            replica,
            path: printable(request.uri().path()),
            address: peer.map(|peer| peer.ip()),
            forwarded_for: forwarded_for.and_then(|value| value.to_str().ok()?.parse().ok()),
            outcome: None,
            began: Instant::now(),
            span: Span::current(),
        }
    }

    /// Logs and counts it, and returns what a gRPC caller is told.
    pub fn refuse(&mut self, refusal: Refusal) -> Status {
        let (activity, reason) = (&self.replica.activity, refusal.reason());
        activity.count(&self.namespace, Count::Refusal { reason }, 1);
        // Every browser begins without a token.
        if !matches!(refusal, Refusal::NoToken) {
            activity.record_error(&self.namespace, &format!("{}: {refusal}", self.call.name));
            if activity.is_worth_a_line(reason, &self.namespace, self.address) {
                tracing::warn!(
                    parent: &self.span,
                    reason,
                    token = self.token,
                    namespace = self.namespace,
                    path = self.path,
                    address = self.address.map(display),
                    forwarded_for = self.forwarded_for.map(display),
                    "refused a call: {refusal}"
                );
            }
        }
        let status = Status::new(refusal.code(self.call), refusal.to_string());
        self.outcome = Some(format!("{:?}", status.code()));
        status
    }

    pub fn note_http(&mut self, status: StatusCode) {
        self.outcome = Some(status.as_str().into());
    }

    /// Takes the outcome from the headers or trailers of a gRPC reply, if they have one.
    pub fn note_grpc(&mut self, headers: &HeaderMap) {
        let Some(status) = Status::from_header_map(headers).filter(|_| self.outcome.is_none())
        else {
            return;
        };
        if !matches!(
            status.code(),
            Code::Ok | Code::NotFound | Code::Cancelled | Code::Unimplemented
        ) {
            let text = format!("{}: {}", self.call.name, status.message());
            self.replica.activity.record_error(&self.namespace, &text);
        }
        self.outcome = Some(format!("{:?}", status.code()));
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| format!("{:?}", Code::Cancelled));
        let _entered = self.span.enter();
        tracing::info!(
            target: ACCESS_LOG,
            path = self.path,
            outcome,
            token = self.token,
            namespace = self.namespace,
            address = self.address.map(display),
            forwarded_for = self.forwarded_for.map(display),
            received = self.received,
            sent = self.sent,
            micros = self.began.elapsed().as_micros() as u64,
            "call"
        );
        let count = Count::Call { call: self.call.name, outcome };
        self.replica.activity.count(&self.namespace, count, 1);
    }
}
