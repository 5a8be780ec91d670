//! TLS: whom to trust, whom to be, and the handshake.

mod certificate;
mod read_ahead;
mod verifier;

use std::sync::{Arc, OnceLock};

use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys};

use self::read_ahead::ReadAhead;
pub use self::verifier::CertificateVerifier;
use super::dial::Io;
use super::{BoxError, ConfigError};

type Certificates = Vec<CertificateDer<'static>>;

/// The system's roots are loaded at the first handshake, so that plain HTTP is quick to start and
/// works on a system that has none.
#[derive(Default)]
pub(super) struct Tls {
    pub(super) extra_roots: Certificates,
    pub(super) pinned: Certificates,
    pub(super) identity: Option<Arc<SingleCertAndKey>>,
    /// The caller's own from the start, or else made from the fields above.
    pub(super) config: OnceLock<Arc<ClientConfig>>,
}

impl Tls {
    /// Returns the encrypted stream, and whether the server chose HTTP/2.
    pub(super) async fn handshake(
        &self,
        io: Io,
        host: &str,
        offer_http2: bool,
    ) -> Result<(Io, bool), BoxError> {
        let protocols = if offer_http2 {
            &["h2", "http/1.1"][..]
        } else {
            &["http/1.1"]
        };
        let name = ServerName::try_from(host.to_owned())?;
        let stream = tokio_rustls::TlsConnector::from(self.config()?)
            .with_alpn(protocols.iter().map(|&name| name.into()).collect())
            .connect(name, ReadAhead::new(io))
            .await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::pin(stream), is_http2))
    }

    pub(super) fn config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        if let Some(config) = self.config.get() {
            return Ok(Arc::clone(config));
        }
        let loaded = Arc::new(self.load()?);
        Ok(Arc::clone(self.config.get_or_init(|| loaded)))
    }

    fn load(&self) -> Result<ClientConfig, rustls::Error> {
        let provider = crypto_provider();
        let verifier = if self.pinned.is_empty() {
            CertificateVerifier::system(self.extra_roots.clone(), &provider)?
        } else {
            CertificateVerifier::pinned(self.pinned.clone(), &provider)
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        })
    }
}

/// The cryptography that this crate gives to rustls, for another protocol that should use the same.
///
/// rustls's implicit provider would panic in a program that enables two.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

pub(super) fn parse_certificates(pem: &[u8]) -> Result<Certificates, ConfigError> {
    let certificates: Result<Certificates, _> = CertificateDer::pem_slice_iter(pem).collect();
    let is_well_formed = |der: &CertificateDer<'_>| certificate::public_key(der).is_ok();
    (certificates.ok())
        .filter(|all| !all.is_empty() && all.iter().all(is_well_formed))
        .ok_or(ConfigError::InvalidCertificate)
}

/// A client's certificate with its private key, which is in PEM or DER. `chain` starts with the client's
/// own certificate.
///
/// # Errors
/// Fails if the key cannot be read, or is not that of the certificate.
pub fn client_identity(
    chain: Vec<CertificateDer<'static>>,
    key: &[u8],
) -> Result<SingleCertAndKey, ConfigError> {
    let key = (PrivateKeyDer::from_pem_slice(key).ok())
        .or_else(|| PrivateKeyDer::try_from(key.to_vec()).ok())
        .and_then(|key| crypto_provider().key_provider.load_private_key(key).ok())
        .ok_or(ConfigError::InvalidPrivateKey)?;
    let identity = CertifiedKey::new(chain, key);
    // Other errors are left to the server: rustls cannot parse an X.509 v1 certificate.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(ConfigError::PrivateKeyMismatch);
    }
    Ok(identity.into())
}
