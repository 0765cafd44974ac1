//! What both ends of a connection share: TLS settings from PEM text, windows and headers.

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use shadercache_model::Certificates;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};

/// The header that carries a request's id.
pub const REQUEST_HEADER: &str = "shadercache-request";

/// Large enough that a result crosses a slow link without waiting for window updates.
pub(crate) const STREAM_WINDOW: u32 = 8 << 20;
pub(crate) const CONNECTION_WINDOW: u32 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TlsError {
    #[error("the TLS certificate and key do not fit: {0}")]
    Mismatch(String),
    #[error("the TLS CA is unusable: {0}")]
    Authority(String),
    #[error("the TLS {0} file holds no certificate in PEM form")]
    NoCertificate(&'static str),
    #[error("the TLS key file holds no unencrypted private key in PEM form")]
    NoKey,
    #[error("{0}")]
    Other(String),
}

/// Transport errors wrap the telling one in several that say nothing.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// A connection with or without TLS.
pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// `files` holds the certificate chain, its key, and for mutual TLS the clients' CA.
pub fn server(files: &[Vec<u8>]) -> Result<ServerConfig, TlsError> {
    let verifier = match files.get(2) {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(ca) => WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider())
            .build()
            .map_err(|error| TlsError::Other(error.to_string()))?,
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| TlsError::Other(error.to_string()))?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(&files[0], "certificate")?, private_key(&files[1])?)
        .map_err(|error| TlsError::Mismatch(error.to_string()))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

/// Trusts the private CA alone if there is one, and otherwise the system's.
pub fn client(given: &Certificates) -> Result<ClientConfig, TlsError> {
    let mut trusted = RootCertStore::empty();
    if given.ca.is_empty() {
        trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    } else {
        trusted = roots(&given.ca)?;
    }
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| TlsError::Other(error.to_string()))?
        .with_root_certificates(trusted);
    let mut config = if given.certificate.is_empty() && given.private_key.is_empty() {
        builder.with_no_client_auth()
    } else {
        let chain = certificates(&given.certificate, "certificate")?;
        builder
            .with_client_auth_cert(chain, private_key(&given.private_key)?)
            .map_err(|error| TlsError::Mismatch(error.to_string()))?
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

fn roots(pem: &[u8]) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem, "CA")? {
        roots.add(certificate).map_err(|error| TlsError::Authority(error.to_string()))?;
    }
    Ok(roots)
}

fn certificates(pem: &[u8], what: &'static str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all = CertificateDer::pem_slice_iter(without_mark(pem)).collect::<Result<Vec<_>, _>>();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or(TlsError::NoCertificate(what))
}

fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_slice(without_mark(pem)).map_err(|_| TlsError::NoKey)
}

fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
