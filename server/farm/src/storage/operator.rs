//! The services that OpenDAL speaks, and what is particular to each.

use super::address::{Address, Service};
use super::credentials;
use super::error::StorageError;
use crate::purges::now_micros;
use crate::transport::root_cause;
use bytes::Bytes;
use opendal::services::{AzblobConfig, GcsConfig, GhacConfig, Memory, S3Config, WebdavConfig};
use opendal::{Configurator, ErrorKind, HttpTransporter, Operator};
use opendal_http_transport_reqwest::ReqwestTransport;
use shadercache_model::is_loopback;
use std::cmp::Reverse;
use std::sync::Arc;

pub struct OpenDal {
    operator: Operator,
    address: Arc<Address>,
}

impl OpenDal {
    /// This reads the system's certificates.
    pub fn open(address: Arc<Address>) -> Result<Self, StorageError> {
        let operator = operator(&address).map_err(|error| match error.kind() {
            ErrorKind::ConfigInvalid => StorageError::Settings(describe(&address, &error)),
            _ => StorageError::Passing(describe(&address, &error)),
        })?;
        if address.service == Service::Memory {
            return Ok(Self { operator, address });
        }
        let client = http_client(&address).map_err(|error| {
            StorageError::Settings(format!("TLS cannot be set up: {}", root_cause(&error)))
        })?;
        let transport = ReqwestTransport::new(client);
        if address.uri.option("role_arn").is_some() {
            HttpTransporter::install_default(transport.clone());
        }
        let context = operator.base_context().with_http_transport(HttpTransporter::new(transport));
        Ok(Self { operator: operator.with_context(context), address })
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        let read = match self.address.service {
            Service::GitHub => self.operator.read(&format!("{path}~")).await,
            _ => self.operator.read(path).await,
        };
        match read {
            Ok(content) => Ok(Some(content.to_bytes())),
            Err(error) if self.means_absent(&error) => Ok(None),
            Err(error) => Err(self.error(&error)),
        }
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        let path = match self.address.service {
            // GitHub replaces nothing, but it answers with the newest key that starts as asked.
            Service::GitHub => format!("{path}~{}-{}", now_micros(), fastrand::u32(..)),
            _ => path.into(),
        };
        let mut written = self.operator.write(&path, content.clone()).await;
        if self.address.service == Service::WebDav
            && written.as_ref().is_err_and(|error| !error.is_temporary())
            && let Some((folder, _)) = path.rsplit_once('/')
            && self.operator.create_dir(&format!("{folder}/")).await.is_ok()
        {
            written = self.operator.write(&path, content).await;
        }
        written.map(drop).map_err(|error| self.error(&error))
    }

    /// The names in a folder, the newest first.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StorageError> {
        let mut objects = self.operator.list(folder).await.map_err(|error| self.error(&error))?;
        objects.sort_by_key(|object| Reverse(object.metadata().last_modified()));
        Ok(objects.iter().map(|object| object.name().into()).collect())
    }

    /// To those who may not list a bucket, S3 denies an object that is not there.
    fn means_absent(&self, error: &opendal::Error) -> bool {
        match error.kind() {
            ErrorKind::NotFound => !error.message().contains("ContainerNotFound"),
            _ => {
                self.address.service == Service::S3 && error.message().contains("\"AccessDenied\"")
            }
        }
    }

    fn error(&self, error: &opendal::Error) -> StorageError {
        let text = describe(&self.address, error);
        let is_refusal = error.kind() == ErrorKind::PermissionDenied || !error.is_temporary();
        if is_refusal { StorageError::Refused(text) } else { StorageError::Passing(text) }
    }
}

/// OpenDAL's own text lists the whole request and response.
pub fn describe(address: &Address, error: &opendal::Error) -> String {
    address.redact(&match std::error::Error::source(error) {
        Some(source) => format!("{}: {}", error.message(), root_cause(source)),
        None => format!("{}: {}", error.kind(), error.message()),
    })
}

fn operator(address: &Address) -> opendal::Result<Operator> {
    let owned = |text: Option<&str>| text.map(str::to_owned);
    let (uri, password, user) = (&address.uri, address.password.clone(), address.user.clone());
    let host = uri.authority().unwrap_or_default();
    let endpoint = owned(address.endpoint());
    match address.service {
        Service::S3 => s3(address),
        Service::Gcs => {
            let mut config = GcsConfig::from_uri(uri)?;
            config.token = config.token.or(password);
            config.disable_vm_metadata |= config.token.is_some()
                || address.variable(&["GOOGLE_APPLICATION_CREDENTIALS"]).is_some();
            let is_given = config.token.is_some()
                || config.credential.is_some()
                || config.credential_path.is_some();
            if std::mem::replace(&mut config.disable_config_load, true) || is_given {
                return Operator::from_config(config);
            }
            let builder = config.into_builder();
            Operator::new(builder.credential_provider_chain(credentials::google(address)))
        }
        Service::Azure => {
            let mut config = AzblobConfig::from_uri(uri)?;
            let account = uri.option("account_name");
            let account = account.or(address.variable(&["AZURE_STORAGE_ACCOUNT_NAME"]));
            let public = account.map(|name| format!("https://{name}.blob.core.windows.net"));
            config.endpoint = endpoint.or(public);
            config.account_name = owned(account);
            if config.account_key.is_some() || config.sas_token.is_some() {
                return Operator::from_config(config);
            }
            let builder = config.into_builder();
            Operator::new(builder.credential_provider_chain(credentials::azure(address)))
        }
        Service::WebDav => {
            let mut config = WebdavConfig::from_uri(uri)?;
            let scheme = if is_loopback(uri.name().unwrap_or_default()) { "http" } else { "https" };
            config.endpoint = endpoint.or(Some(format!("{scheme}://{host}")));
            // Looking for the folder first costs each write a round trip, and nginx cannot answer it.
            config.disable_create_dir = true;
            config.username = config.username.or(user);
            match config.username {
                Some(_) => config.password = config.password.or(password),
                None => config.token = config.token.or(password),
            }
            Operator::from_config(config)
        }
        Service::GitHub => {
            let mut config = GhacConfig::default();
            config.version = Some("shadercache".into());
            config.root = Some(format!("{host}/{}", uri.root().unwrap_or_default()));
            config.runtime_token = password.or(owned(address.variable(&["ACTIONS_RUNTIME_TOKEN"])));
            config.endpoint = endpoint;
            if std::env::var_os("ACTIONS_CACHE_SERVICE_V2").is_none() {
                return Err(missing("start shadercached with ACTIONS_CACHE_SERVICE_V2=true"));
            }
            if config.endpoint.is_none() || config.runtime_token.is_none() {
                return Err(missing("ACTIONS_RESULTS_URL and ACTIONS_RUNTIME_TOKEN must be set"));
            }
            Operator::from_config(config)
        }
        Service::Memory => Operator::new(Memory::default()),
        Service::Folder | Service::Redis | Service::RemoteCache => Err(missing("not for OpenDAL")),
    }
}

fn s3(address: &Address) -> opendal::Result<Operator> {
    let variable = |names: &[&str]| address.variable(names).map(str::to_owned);
    let mut config = S3Config::from_uri(&address.uri)?;
    config.endpoint = address.endpoint().map(str::to_owned);
    config.region = config.region.or(variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
    if config.region.is_none() {
        return Err(missing("the region is missing: add ?region=REGION, or set AWS_REGION"));
    }
    if config.role_arn.is_none() && config.access_key_id.is_none() {
        let builder = config.into_builder();
        return Operator::new(builder.credential_provider_chain(credentials::aws(address)));
    }
    // OpenDAL assumes a role only with credentials that it has found itself.
    config.access_key_id = config.access_key_id.or(variable(&["AWS_ACCESS_KEY_ID"]));
    config.secret_access_key = config.secret_access_key.or(variable(&["AWS_SECRET_ACCESS_KEY"]));
    config.session_token = config.session_token.or(variable(&["AWS_SESSION_TOKEN"]));
    config.disable_ec2_metadata |= config.access_key_id.is_some();
    Operator::from_config(config)
}

fn http_client(address: &Address) -> reqwest::Result<reqwest::Client> {
    let private = reqwest::Certificate::from_pem_bundle(&address.access.certificates.ca)?;
    let mut builder = reqwest::Client::builder().tls_certs_merge(private);
    if let Some(proxy) = address.variable(&["HTTPS_PROXY", "https_proxy"]) {
        let direct = address.variable(&["NO_PROXY", "no_proxy"]);
        let direct = direct.and_then(reqwest::NoProxy::from_string);
        builder = builder.proxy(reqwest::Proxy::https(proxy)?.no_proxy(direct));
    }
    builder.build()
}

fn missing(what: &'static str) -> opendal::Error {
    opendal::Error::new(ErrorKind::ConfigInvalid, what)
}
