//! A storage URL, together with the credentials that came with it.

use super::error::StorageError;
use opendal::OperatorUri;
use shadercache_key::KeyBuilder;
use shadercache_model::{StorageAccess, printable};
use std::collections::{BTreeMap, HashMap};
use url::Url;

/// A shorter value could not be told from the words of a message.
const SHORTEST_SECRET: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    S3,
    Gcs,
    Azure,
    Redis,
    WebDav,
    GitHub,
    Folder,
    RemoteCache,
    /// Lost when the daemon ends, and shared with nobody.
    Memory,
}

/// It has no `Debug`, because it holds secrets.
pub struct Address {
    pub service: Service,
    pub uri: OperatorUri,
    /// From the URL, or else the setting `storage_token`.
    pub password: Option<String>,
    pub user: Option<String>,
    /// The caller's.
    pub variables: HashMap<String, String>,
    pub access: StorageAccess,
}

impl Address {
    pub fn parse(access: &StorageAccess) -> Result<Self, StorageError> {
        let url = Url::parse(&access.url).map_err(|_| StorageError::Address)?;
        let uri = OperatorUri::new(&access.url, []).map_err(|_| StorageError::Address)?;
        let service = match url.scheme() {
            _ if !access.url.contains("://") => return Err(StorageError::Address),
            "s3" => Service::S3,
            "gcs" => Service::Gcs,
            "azblob" => Service::Azure,
            "redis" | "rediss" => Service::Redis,
            "webdav" => Service::WebDav,
            "ghac" => Service::GitHub,
            "file" | "fs" => Service::Folder,
            "grpc" | "grpcs" => Service::RemoteCache,
            "memory" => Service::Memory,
            _ => return Err(StorageError::Address),
        };
        if let Some(why) = &access.unusable {
            return Err(StorageError::Settings(why.clone()));
        }
        if service == Service::Folder && (uri.name().is_some() || uri.root().is_none()) {
            return Err(StorageError::Settings("expected file:///ABSOLUTE/PATH".into()));
        }
        let decode =
            |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into();
        let token = Some(access.token.clone()).filter(|token| !token.is_empty());
        let pairs = access.variables.iter().filter_map(|pair| pair.split_once('='));
        Ok(Self {
            service,
            password: uri.password().map(decode).or(token),
            user: uri.username().map(decode),
            variables: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            uri,
            access: access.clone(),
        })
    }

    /// The first of these variables that the caller has.
    pub fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|&name| self.variables.get(name)).map(String::as_str)
    }

    /// The URL's option `endpoint`, or what the caller's variables name in its place.
    pub fn endpoint(&self) -> Option<&str> {
        self.uri.option("endpoint").or(match self.service {
            Service::S3 => self.variable(&["AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT"]),
            Service::GitHub => self.variable(&["ACTIONS_RESULTS_URL"]),
            _ => None,
        })
    }

    pub fn has_secret_in_url(&self) -> bool {
        self.uri.password().is_some() || self.uri.options().keys().any(|name| is_secret(name))
    }

    /// Without credentials and options.
    pub fn shown(&self) -> String {
        let host = self.uri.authority().unwrap_or_default();
        let path = self.uri.root().map(|root| format!("/{root}")).unwrap_or_default();
        printable(&format!("{}://{host}{path}", self.uri.scheme()))
    }

    /// Stands for the place and its namespaces. Credentials are left out, as they rotate.
    pub fn origin(&self) -> String {
        let mut key = KeyBuilder::new("storage origin");
        key.field(self.uri.scheme()).field(self.uri.authority().unwrap_or_default());
        key.field(self.uri.root().unwrap_or_default()).field(self.endpoint().unwrap_or_default());
        let options = self.uri.options().iter().filter(|(name, _)| !is_secret(name));
        for (name, value) in BTreeMap::from_iter(options) {
            key.field(name).field(value);
        }
        // These decide whose cache the same URL leads to.
        for name in ["AZURE_STORAGE_ACCOUNT_NAME", "GITHUB_REPOSITORY", "GITHUB_REF"] {
            key.field(self.variable(&[name]).unwrap_or_default());
        }
        for namespace in &self.access.namespaces {
            key.field(namespace);
        }
        format!("{:.16}", key.finish())
    }

    /// A text of the service's, fit for a log: a server may quote the request.
    pub fn redact(&self, text: &str) -> String {
        let named = self.variables.iter().chain(self.uri.options());
        let secrets = named.filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        let secrets = secrets.chain(&self.password).filter(|it| it.len() >= SHORTEST_SECRET);
        printable(&secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***")))
    }
}

/// Of an option or a variable.
fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = ["secret", "password", "token", "account_key"];
    name == "credential" || words.iter().any(|word| name.contains(word))
}
