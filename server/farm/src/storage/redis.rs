//! Redis as a place for named objects.
//!
//! OpenDAL reads the address. Its own service pings before each command, which doubles the round
//! trips, and takes a connection for each command that is under way.

use super::address::Address;
use super::error::StorageError;
use super::operator::describe;
use crate::transport::root_cause;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use opendal::Configurator;
use opendal::services::RedisConfig;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue,
    RedisConnectionInfo, RedisError, RedisResult,
};
use std::sync::Arc;
use std::time::Duration;

/// Redis has no expiry rule but the one that comes with each write.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const REFUSALS: [&str; 4] = ["NOPERM", "NOAUTH", "WRONGPASS", "READONLY"];

/// The commands that wait for a connection share one attempt to make it.
type Slot = Mutex<Option<Shared<BoxFuture<'static, RedisResult<Connection>>>>>;

pub struct Redis {
    address: Arc<Address>,
    servers: Servers,
    prefix: String,
    lifetime: Duration,
    /// Answers come in order, so a large upload would hold up the reads behind it.
    reading: Slot,
    writing: Slot,
}

#[derive(Clone)]
enum Servers {
    One(Arc<Client>),
    Cluster(Arc<ClusterClient>),
}

#[derive(Clone)]
enum Connection {
    One(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Redis {
    pub fn open(address: Arc<Address>) -> Result<Self, StorageError> {
        let config = RedisConfig::from_uri(&address.uri)
            .map_err(|error| StorageError::Settings(describe(&address, &error)))?;
        let servers = Servers::of(&address, &config)
            .map_err(|error| StorageError::Settings(address.redact(&error.to_string())))?;
        let folders = config.root.iter().flat_map(|root| root.split('/'));
        let prefix = folders.filter(|it| !it.is_empty()).map(|it| format!("{it}/")).collect();
        let lifetime = config.default_ttl.map_or(LIFETIME, |time| time.unsigned_abs());
        let (reading, writing) = (Slot::default(), Slot::default());
        Ok(Self { address, servers, prefix, lifetime, reading, writing })
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        self.run(&self.reading, Cmd::get(self.key(path))).await
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        let command = Cmd::set_ex(self.key(path), &content[..], self.lifetime.as_secs());
        self.run(&self.writing, command).await
    }

    /// A firewall may drop a connection without a word.
    pub fn disconnect(&self) {
        *self.reading.lock() = None;
        *self.writing.lock() = None;
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    async fn run<T: FromRedisValue>(&self, slot: &Slot, command: Cmd) -> Result<T, StorageError> {
        let connect = || self.servers.clone().connect().boxed().shared();
        let used = slot.lock().get_or_insert_with(connect).clone();
        let answer = match used.clone().await {
            Ok(Connection::One(mut server)) => command.query_async(&mut server).await,
            Ok(Connection::Cluster(mut cluster)) => command.query_async(&mut cluster).await,
            Err(error) => Err(error),
        };
        // After a failover, too, only a new connection reaches the server that can be written.
        if answer.is_err() {
            slot.lock().take_if(|current| current.ptr_eq(&used));
        }
        answer.map_err(|error| self.error(&error))
    }

    fn error(&self, error: &RedisError) -> StorageError {
        let text = self.address.redact(&root_cause(error));
        let is_refusal = error.kind() == ErrorKind::AuthenticationFailed
            || error.code().is_some_and(|code| REFUSALS.contains(&code));
        if is_refusal { StorageError::Refused(text) } else { StorageError::Passing(text) }
    }
}

impl Servers {
    fn of(address: &Address, config: &RedisConfig) -> RedisResult<Self> {
        let mut login = RedisConnectionInfo::default().set_db(config.db);
        if let Some(user) = config.username.as_ref().or(address.user.as_ref()) {
            login = login.set_username(user);
        }
        if let Some(password) = config.password.as_ref().or(address.password.as_ref()) {
            login = login.set_password(password);
        }
        let tcp = TcpSettings::default().set_nodelay(true);
        let server = |url: &str| {
            let server: ConnectionInfo = url.parse()?;
            RedisResult::Ok(server.set_redis_settings(login.clone()).set_tcp_settings(tcp.clone()))
        };
        if let Some(urls) = &config.cluster_endpoints {
            let nodes = urls.split(',').map(server).collect::<RedisResult<Vec<_>>>()?;
            let cluster = ClusterClient::builder(nodes).retries(3).tcp_settings(tcp).build()?;
            return Ok(Self::Cluster(cluster.into()));
        }
        let host = address.uri.authority().unwrap_or_default();
        let url = format!("{}://{host}", address.uri.scheme());
        Ok(Self::One(Client::open(server(address.endpoint().unwrap_or(&url))?)?.into()))
    }

    async fn connect(self) -> RedisResult<Connection> {
        // The caller sets a limit that suits the object's size.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(match self {
            Self::One(client) => {
                Connection::One(client.get_multiplexed_async_connection_with_config(&config).await?)
            }
            Self::Cluster(client) => Connection::Cluster(client.get_async_connection().await?),
        })
    }
}
