//! The facts about one certificate that rustls does not give.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::Version;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub(super) fn parse(der: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        let parsed = x509_cert::Certificate::from_der(der);
        parsed.map(Self).map_err(|_| CertificateError::BadEncoding)
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.0.tbs_certificate.version == Version::V1
    }

    /// A root that limits the names it may sign for never passes: those limits are not checked here.
    pub(super) fn is_signed_by(
        &self,
        root: &CertificateDer<'_>,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> bool {
        let (Ok(root), Ok(message), Some(signature)) = (
            webpki::anchor_from_trusted_cert(root),
            self.0.tbs_certificate.to_der(),
            self.0.signature.as_bytes(),
        ) else {
            return false;
        };
        let key = webpki::spki_for_anchor(&root);
        root.name_constraints.is_none() && is_signature(&key, algorithms.all, &message, signature)
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = &self.0.tbs_certificate.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired)
        } else {
            Ok(())
        }
    }

    /// Any alternative name counts, and so does the Common Name if there is no
    /// alternative name of the host's kind (a DNS name or an IP address).
    pub(super) fn is_for(&self, host: &ServerName<'_>) -> bool {
        let host = host.to_str();
        let ip: Option<IpAddr> = host.parse().ok();
        let Ok(extension) = self.0.tbs_certificate.get::<SubjectAltName>() else {
            return false;
        };
        let mut has_name_of_its_kind = false;
        for name in extension.into_iter().flat_map(|(_, names)| names.0) {
            let (is_match, is_ip) = match (&name, ip) {
                (GeneralName::DnsName(name), _) => (matches_host(name.as_str(), &host), false),
                (GeneralName::IpAddress(bytes), Some(IpAddr::V4(ip))) => {
                    (bytes.as_bytes() == ip.octets(), true)
                }
                (GeneralName::IpAddress(bytes), Some(IpAddr::V6(ip))) => {
                    (bytes.as_bytes() == ip.octets(), true)
                }
                _ => continue,
            };
            if is_match {
                return true;
            }
            has_name_of_its_kind |= is_ip == ip.is_some();
        }
        !has_name_of_its_kind
            && self
                .common_name()
                .is_some_and(|name| matches_host(name, &host))
    }

    fn common_name(&self) -> Option<&str> {
        let subject = self.0.tbs_certificate.subject.0.iter();
        let mut attributes = subject.flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?;
        str::from_utf8(name.value.value()).ok()
    }
}

/// A leading `*` stands for one label of a DNS name, above a domain of at least two.
fn matches_host(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest)))
            if domain.contains('.') && host.parse::<IpAddr>().is_err() =>
        {
            domain.eq_ignore_ascii_case(rest)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// Read as a trust anchor, since only then does webpki parse version 1. That grants no trust.
pub(super) fn public_key(
    certificate: &CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let anchor = webpki::anchor_from_trusted_cert(certificate);
    let anchor = anchor.map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&anchor))
}

/// False if the certificate says that it is no CA. webpki does not check that for a root.
pub(super) fn may_sign(certificate: &CertificateDer<'_>) -> bool {
    let parsed = Certificate::parse(certificate).ok();
    let constraints = parsed.and_then(|it| it.0.tbs_certificate.get::<BasicConstraints>().ok()?);
    constraints.is_none_or(|(_, constraints)| constraints.ca)
}

pub(super) fn has_name_constraints(certificate: &CertificateDer<'_>) -> bool {
    webpki::anchor_from_trusted_cert(certificate).is_ok_and(|it| it.name_constraints.is_some())
}

/// Whether `key` signed `message` with one of these algorithms.
pub(super) fn is_signature(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        let verify = |algorithm| key.verify_signature(algorithm, message, signature);
        algorithms
            .iter()
            .any(|algorithm| verify(*algorithm).is_ok())
    })
}
