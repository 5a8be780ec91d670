//! Checking a server's certificate.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{self, Certificate};

/// A verifier for rustls that treats a user's own roots as curl and libpq do.
///
/// rustls refuses three things that those accept, and that the usual `openssl` commands produce: a
/// server's own certificate as the root, an X.509 v1 certificate, and a host's name in the Common
/// Name alone. This accepts them, but only under roots that the user gave.
///
/// [`Connector`](crate::Connector) uses it. It is public for other protocols, such as PostgreSQL's.
#[derive(Debug)]
pub struct CertificateVerifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Trust {
    Anyone,
    Pinned(Vec<CertificateDer<'static>>),
    Roots(Roots),
    System(rustls_platform_verifier::Verifier, Option<Roots>),
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    /// Verifies chains to those of them that may sign, if any may.
    chains: Option<Arc<WebPkiServerVerifier>>,
    has_revocations: bool,
    checks_name: bool,
}

impl CertificateVerifier {
    /// Trusts the system's roots and these.
    ///
    /// # Errors
    /// Fails if there is no root at all.
    pub fn system(
        extra_roots: Vec<CertificateDer<'static>>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let system = rustls_platform_verifier::Verifier::new(Arc::clone(provider));
        let extra = (!extra_roots.is_empty())
            .then(|| Roots::new(extra_roots, Vec::new(), true, provider))
            .transpose()?;
        let trust = match (system, extra) {
            (Err(_), Some(extra)) => Trust::Roots(extra),
            (system, extra) => Trust::System(system?, extra),
        };
        Ok(Self::new(trust, provider))
    }

    /// Trusts only these roots. Without `checks_name`, a certificate for any host passes.
    ///
    /// # Errors
    /// Fails if there is no usable root, or a revocation list is malformed.
    pub fn roots(
        roots: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let roots = Roots::new(roots, revocations, checks_name, provider)?;
        Ok(Self::new(Trust::Roots(roots), provider))
    }

    /// Trusts only these very certificates, whatever their issuers, names and dates.
    pub fn pinned(certificates: Vec<CertificateDer<'static>>, provider: &CryptoProvider) -> Self {
        Self::new(Trust::Pinned(certificates), provider)
    }

    /// Trusts any certificate, so anyone on the network can pose as the server. This is what
    /// PostgreSQL's `sslmode=require` asks for.
    pub fn dangerous_any(provider: &CryptoProvider) -> Self {
        Self::new(Trust::Anyone, provider)
    }

    fn new(trust: Trust, provider: &CryptoProvider) -> Self {
        let algorithms = provider.signature_verification_algorithms;
        Self { trust, algorithms }
    }
}

impl Roots {
    fn new(
        certificates: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut store = RootCertStore::empty();
        let signers = certificates.iter().filter(|it| certificate::may_sign(it));
        let signer_count = signers.clone().count();
        store.add_parsable_certificates(signers.cloned());
        let has_revocations = !revocations.is_empty();
        let builder = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
            .with_crls(revocations)
            .enforce_revocation_expiration();
        let chains = (signer_count > 0 || certificates.is_empty())
            .then(|| builder.build())
            .transpose()
            .map_err(|error| Error::General(error.to_string()))?;
        Ok(Self {
            certificates,
            chains,
            has_revocations,
            checks_name,
        })
    }

    fn verify(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trusted) = self.trust_directly(presented, algorithms) {
            trusted.check_dates(now)?;
        } else {
            // Nothing here checks a Common Name against a CA's limits on names.
            let has_name_limits = (self.certificates.iter().chain(intermediates))
                .any(certificate::has_name_constraints);
            let chains = (self.chains.as_ref()).ok_or(CertificateError::UnknownIssuer)?;
            match chains.verify_server_cert(presented, intermediates, name, &[], now) {
                // rustls looks at the name only once the chain has passed.
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) if !(self.checks_name && has_name_limits) => {}
                verified => return verified,
            }
        }
        if self.checks_name && !Certificate::parse(presented)?.is_for(name) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    /// The certificate, if it is one of the roots, or is of version 1 and signed by one.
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
        let is_trusted_by = |root: &CertificateDer<'_>| {
            root == presented
                || (parsed.is_version_1()
                    && certificate::may_sign(root)
                    && parsed.is_signed_by(root, algorithms))
        };
        (self.certificates.iter().any(is_trusted_by)).then_some(parsed)
    }
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let by_roots =
            |roots: &Roots| roots.verify(presented, intermediates, name, now, &self.algorithms);
        match &self.trust {
            Trust::Pinned(pinned) if pinned.iter().all(|pinned| pinned != presented) => {
                Err(CertificateError::ApplicationVerificationFailure.into())
            }
            Trust::Anyone | Trust::Pinned(_) => Ok(ServerCertVerified::assertion()),
            Trust::Roots(roots) => by_roots(roots),
            Trust::System(system, extra) => {
                let by_system =
                    || system.verify_server_cert(presented, intermediates, name, ocsp, now);
                match extra.as_ref().map(by_roots) {
                    None
                    | Some(Err(Error::InvalidCertificate(CertificateError::UnknownIssuer))) => {
                        by_system()
                    }
                    Some(outcome) => outcome.or_else(|error| by_system().or(Err(error))),
                }
            }
        }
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
