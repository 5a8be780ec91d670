use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::dial::Io;
use super::{BoxError, ConfigError};

pub(super) type Certificates = Vec<CertificateDer<'static>>;

/// Whom to trust. The system's roots are loaded at the first handshake, so that plain HTTP is
/// quick to start and works on a system that has none.
#[derive(Default)]
pub(super) struct Tls {
    pub(super) extra_roots: Certificates,
    pub(super) pinned: Certificates,
    config: OnceLock<Result<ClientConfig, rustls::Error>>,
}

impl Tls {
    /// Returns the encrypted stream, and whether the server chose HTTP/2.
    pub(super) async fn handshake(
        &self,
        io: Io,
        host: &str,
        offer_http2: bool,
    ) -> Result<(Io, bool), BoxError> {
        let mut config = self.config()?;
        let protocols = if offer_http2 {
            &["h2", "http/1.1"][..]
        } else {
            &["http/1.1"]
        };
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        let name = ServerName::try_from(host.to_owned())?;
        let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
            .connect(name, io)
            .await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::pin(stream), is_http2))
    }

    pub(super) fn config(&self) -> Result<ClientConfig, rustls::Error> {
        self.config.get_or_init(|| self.load()).clone()
    }

    fn load(&self) -> Result<ClientConfig, rustls::Error> {
        // Named, because the implicit provider panics in a program that enables two.
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier: Arc<dyn ServerCertVerifier> = if self.pinned.is_empty() {
            Arc::new(Verifier::new_with_extra_roots(
                self.extra_roots.clone(),
                provider.clone(),
            )?)
        } else {
            let algorithms = provider.signature_verification_algorithms;
            Arc::new(Pinned {
                certificates: self.pinned.clone(),
                algorithms,
            })
        };
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth())
    }
}

pub(super) fn parse_pem(pem: &[u8]) -> Result<Certificates, ConfigError> {
    let certificates: Result<Certificates, _> = CertificateDer::pem_slice_iter(pem).collect();
    let is_well_formed =
        |der: &CertificateDer<'_>| rustls::RootCertStore::empty().add(der.clone()).is_ok();
    certificates
        .ok()
        .filter(|all| !all.is_empty() && all.iter().all(is_well_formed))
        .ok_or(ConfigError::InvalidCertificate)
}

/// Trusts a server that proves to hold the key of exactly one of these certificates.
#[derive(Debug)]
struct Pinned {
    certificates: Certificates,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificates.iter().any(|pinned| pinned == presented) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
