//! Shaders from memory, for test harnesses: [`Client`] for async code, [`Blocking`] for the rest.
//!
//! A shader that fails is a [`HarnessReply`] with a [`Verdict`]. An [`Error`] means that no reply came.

mod blocking;
mod local;
mod replies;
mod transport;

pub use blocking::Blocking;
pub use shadercache_proto::harness_call::Work;
pub use shadercache_proto::{
    BuildFlag, HarnessReply, KeyedValue, PhaseTimes, Recipe, Shader, ShaderLanguage, ShaderStage,
    SpirvModule, SpirvVersion, Verdict, VulkanVersion,
};

use crate::Connection;
use futures_util::{Stream, StreamExt, TryStreamExt};
use local::{Local, StreamContext};
use replies::Replies;
use shadercache_model::RequestError;
use shadercache_proto::harness_client::HarnessClient;
use shadercache_proto::{HarnessCall, HarnessContext, MAX_HARNESS_MESSAGE_BYTES, from_status};
use shadercache_settings::Settings;
use std::sync::Arc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Status};

/// Where the daemon is.
#[derive(Clone)]
pub enum Address {
    /// The user's own, by the same settings as the program `shadercache`.
    Local {
        /// Whether to start it if none runs.
        start: bool,
    },
    /// The same, with these settings.
    With { settings: Box<Settings>, start: bool },
    /// `http://HOST:PORT` on loopback. For TLS, bring a channel to [`Client::over`].
    Url { url: String, token: Option<String> },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("{}", .0.message())]
    Daemon(#[from] Status),
}

impl Error {
    fn unreachable(cause: impl Into<anyhow::Error>) -> Self {
        Self::Unreachable(format!("{:#}", cause.into()))
    }

    /// The verdict that comes closest.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Daemon(status) => match from_status(status.clone()) {
                RequestError::Denied(_) => Verdict::Denied,
                RequestError::TooLarge(_) | RequestError::Invalid(_) => Verdict::Invalid,
                _ => Verdict::Failed,
            },
            Self::Unreachable(_) => Verdict::Failed,
        }
    }
}

/// One connection. Clones share it, and any number of calls may run on it at once.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    /// Ends the channel if a local daemon stops answering.
    connection: Option<Connection>,
    authorization: Option<AsciiMetadataValue>,
    /// Absent on a channel of the caller's making.
    local: Option<Arc<Local>>,
}

impl Client {
    pub async fn connect(address: &Address) -> Result<Self, Error> {
        match address {
            Address::Local { start } => {
                Self::local(&Settings::load().map_err(Error::unreachable)?, *start).await
            }
            Address::With { settings, start } => Self::local(settings, *start).await,
            Address::Url { url, token } => Self::over(
                transport::loopback(url).await.map_err(Error::unreachable)?,
                token.as_deref(),
            ),
        }
    }

    async fn local(settings: &Settings, start: bool) -> Result<Self, Error> {
        let connection = transport::local(settings, start).await.map_err(Error::unreachable)?;
        Ok(Self {
            channel: connection.channel.clone(),
            connection: Some(connection),
            authorization: None,
            local: Some(Arc::new(Local::new(settings))),
        })
    }

    /// Uses a channel of the caller's making. The daemon then compiles by its own settings.
    pub fn over(channel: Channel, token: Option<&str>) -> Result<Self, Error> {
        let header = token.map(|token| format!("Bearer {token}").parse::<AsciiMetadataValue>());
        let mut authorization = header
            .transpose()
            .map_err(|_| Status::unauthenticated("the token is not plain ASCII"))?;
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Self { channel, connection: None, authorization, local: None })
    }

    pub async fn call(&self, work: Work) -> Result<HarnessReply, Error> {
        let context = self.local.as_ref().map(|local| local.context(&work));
        let call = self.request(sendable(0, context, Some(work)));
        let mut reply = self.stub().call(call).await?.into_inner();
        match (reply.lease.take().and_then(|call| call.work), &self.local) {
            (Some(work), Some(local)) => {
                Ok(Box::pin(local.build_leased(work, self.channel.clone())).await)
            }
            _ => Ok(reply),
        }
    }

    /// Gives one reply for each call, with that call's id and in any order. Calls are taken only as
    /// fast as the daemon answers and the replies are read.
    pub async fn stream<S>(
        &self,
        calls: S,
    ) -> Result<impl Stream<Item = Result<HarnessReply, Error>> + use<S>, Error>
    where
        S: Stream<Item = (u64, Work)> + Send + 'static,
    {
        let calls = calls.map(|(id, work)| (id, Some(work)));
        Ok(self.exchange(calls).await?.map_err(Error::from))
    }

    async fn exchange(
        &self,
        calls: impl Stream<Item = (u64, Option<Work>)> + Send + 'static,
    ) -> Result<Replies, Status> {
        let mut context = self.local.clone().map(StreamContext::new);
        let calls = calls.map(move |(id, work)| {
            let news = context.as_mut().zip(work.as_ref()).and_then(|(told, work)| told.news(work));
            sendable(id, news, work)
        });
        let incoming = self.stub().stream(self.request(calls)).await?.into_inner();
        Ok(Replies::new(incoming, self.local.clone(), self.channel.clone()))
    }

    /// The context of a call that needs no tools.
    pub(crate) fn preferences(&self) -> Option<HarnessContext> {
        let preferences = Some(self.local.as_ref()?.settings.preferences.clone().into());
        Some(HarnessContext { preferences, tools: None })
    }

    pub(crate) fn stub(&self) -> HarnessClient<Channel> {
        local::stub(self.channel.clone())
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(header) = &self.authorization {
            request.metadata_mut().insert("authorization", header.clone());
        }
        request
    }
}

/// A message past the limit would end the stream for all calls on it, so only its size is sent.
fn sendable(id: u64, context: Option<HarnessContext>, work: Option<Work>) -> HarnessCall {
    const ROOM_FOR_CONTEXT: usize = 1 << 20;
    match work.as_ref().map_or(0, Work::encoded_len) {
        size if size > MAX_HARNESS_MESSAGE_BYTES - ROOM_FOR_CONTEXT => {
            HarnessCall { id, context, work: None, withheld_bytes: size as u64, report: None }
        }
        _ => HarnessCall { id, context, work, withheld_bytes: 0, report: None },
    }
}
