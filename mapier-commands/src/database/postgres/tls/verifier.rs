//! Checks a server's certificate as libpq does.
//!
//! rustls checks chains. It refuses three things that libpq accepts, and that the commands in
//! PostgreSQL's manual produce: a server's own certificate as the root, an X.509 v1 certificate, and
//! a host's name in the Common Name alone.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{self, Certificate};
use super::unusable;
use crate::LedgerError;

#[derive(Debug)]
pub(super) struct Verifier {
    /// With `None` any certificate passes, as `sslmode=require` asks.
    pub(super) roots: Option<Roots>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

/// The certificates in `sslrootcert`.
#[derive(Debug)]
pub(super) struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    has_revocations: bool,
}

impl Roots {
    pub(super) fn new(
        certificates: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, LedgerError> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let has_revocations = !revocations.is_empty();
        let chains = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
            .with_crls(revocations)
            .enforce_revocation_expiration()
            .build()
            .map_err(|error| unusable(format_args!("sslrootcert or sslcrl: {error}")))?;
        Ok(Self {
            certificates,
            chains,
            has_revocations,
        })
    }

    /// Whether the certificate is one of the roots, or is of version 1 and signed by one.
    fn trust_directly(
        &self,
        presented: &CertificateDer<'_>,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Option<Certificate> {
        // Only rustls checks revocations.
        if self.has_revocations {
            return None;
        }
        let parsed = Certificate::parse(presented).ok()?;
        let vouches = |root: &CertificateDer<'_>| {
            root == presented || (parsed.is_version_1() && parsed.is_signed_by(root, algorithms))
        };
        self.certificates.iter().any(vouches).then_some(parsed)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        if let Some(trusted) = roots.trust_directly(presented, &self.algorithms) {
            trusted.check_dates(now)?;
        } else {
            match (roots.chains).verify_server_cert(presented, intermediates, name, ocsp, now) {
                // rustls looks at the name only once the chain has passed.
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) => {}
                verified => return verified,
            }
        }
        if self.checks_name && !Certificate::parse(presented)?.is_for(name) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = certificate::public_key(presented)?;
        let mut schemes = self.algorithms.mapping.iter();
        schemes
            .find(|(scheme, _)| *scheme == signed.scheme)
            .filter(|(_, algorithms)| {
                certificate::is_signature(&key, algorithms, message, signed.signature())
            })
            .map(|_| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = certificate::public_key(presented)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
