//! libpq's TLS parameters, as a configuration of rustls.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mapier_stream::{CertificateVerifier, ConfigError, client_identity, crypto_provider};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameters, invalid};
use super::server::Server;
use crate::{LedgerError, LedgerErrorKind};

/// `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub(super) struct Tls {
    stated_mode: Option<Mode>,
    /// The mode for a server on loopback, if none is stated.
    loopback_mode: Mode,
    /// With `None`, a mode that verifies uses the system's roots.
    roots: Option<PathBuf>,
    revocations: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters) -> Result<Self, LedgerError> {
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        let stated_mode = parameters.choice("sslmode", &modes)?;
        let is = |name, value| parameters.get(name) == Some(value);
        let uses_system_roots = is("sslrootcert", "system");
        if uses_system_roots && stated_mode.is_some_and(|mode| mode != Mode::VerifyFull) {
            return Err(invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        let is_direct = is("sslnegotiation", "direct");
        if is_direct && stated_mode.is_some_and(|mode| mode < Mode::Require) {
            return Err(invalid(
                "sslnegotiation=direct needs sslmode=require or stronger",
            ));
        }
        let loopback_mode = if parameters.get("sslrootcert").is_some() {
            Mode::VerifyFull
        } else if is_direct || is("channel_binding", "require") {
            Mode::Require
        } else if parameters.get("sslcert").is_some() {
            Mode::Prefer
        } else {
            Mode::Allow
        };
        let file =
            |name, default| parameters.file(name, &format!(".postgresql/{default}"), default);
        let sends_name = parameters.choice("sslsni", &[("0", false), ("1", true)])?;
        Ok(Self {
            stated_mode,
            loopback_mode,
            roots: file("sslrootcert", "root.crt").filter(|_| !uses_system_roots),
            revocations: file("sslcrl", "root.crl"),
            certificate: file("sslcert", "postgresql.crt")
                .filter(|_| !is("sslcertmode", "disable")),
            key: file("sslkey", "postgresql.key"),
            versions: versions(parameters)?,
            sends_name: sends_name.unwrap_or(true),
        })
    }

    pub(super) fn mode_for(&self, server: &Server) -> Mode {
        match self.stated_mode {
            _ if server.is_socket() => Mode::Disable,
            Some(mode) => mode,
            None if server.is_loopback() => self.loopback_mode,
            None => Mode::VerifyFull,
        }
    }

    /// Blocks. The files are read for each connection, so that renewed ones are used.
    pub(super) fn connector(&self, mode: Mode) -> Result<MakeRustlsConnect, LedgerError> {
        let provider = crypto_provider();
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&self.versions)
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(mode, &provider)?));
        let mut config = match self.identity()? {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn verifier(
        &self,
        mode: Mode,
        provider: &Arc<CryptoProvider>,
    ) -> Result<CertificateVerifier, LedgerError> {
        match (&self.roots, &self.revocations) {
            // As in libpq, a file of roots is used in every mode.
            (Some(roots), revocations) => {
                let roots = read_pem("sslrootcert", roots)?;
                let revocations = revocations.as_ref().map(|path| read_pem("sslcrl", path));
                let revocations = revocations.transpose()?.unwrap_or_default();
                CertificateVerifier::roots(roots, revocations, mode == Mode::VerifyFull, provider)
                    .map_err(|error| unusable(format_args!("sslrootcert or sslcrl: {error}")))
            }
            (None, _) if mode < Mode::VerifyCa => Ok(CertificateVerifier::dangerous_any(provider)),
            (None, Some(_)) => Err(unusable("sslcrl needs a file in sslrootcert")),
            // Anyone can get a certificate from a public CA, so the name is checked in both modes.
            (None, None) => CertificateVerifier::system(Vec::new(), provider).map_err(unusable),
        }
    }

    fn identity(&self) -> Result<Option<SingleCertAndKey>, LedgerError> {
        let Some(certificate) = &self.certificate else {
            return Ok(None);
        };
        let chain = read_pem("sslcert", certificate)?;
        let path = self.key.as_ref();
        let path = path.ok_or_else(|| unusable("sslcert needs its private key in sslkey"))?;
        let identity = client_identity(chain, &read("sslkey", path)?).map_err(|error| {
            let problem = match error {
                ConfigError::PrivateKeyMismatch => "it is not the key of sslcert",
                _ => "it holds no unencrypted RSA, P-256, P-384 or Ed25519 key",
            };
            bad_file("sslkey", path, problem)
        });
        identity.map(Some)
    }
}

fn versions(
    parameters: &Parameters,
) -> Result<Vec<&'static SupportedProtocolVersion>, LedgerError> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = parameters.choice("ssl_min_protocol_version", &minors)?;
    let most = parameters.choice("ssl_max_protocol_version", &minors)?;
    let allowed = least.unwrap_or(2)..=most.unwrap_or(3);
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
        .collect();
    if versions.is_empty() {
        return Err(invalid(
            "`ssl_max_protocol_version` leaves neither TLS 1.2 nor TLS 1.3",
        ));
    }
    Ok(versions)
}

fn read(parameter: &str, path: &Path) -> Result<Vec<u8>, LedgerError> {
    std::fs::read(path).map_err(|error| bad_file(parameter, path, error))
}

fn read_pem<T: PemObject>(parameter: &str, path: &Path) -> Result<Vec<T>, LedgerError> {
    let items: Result<Vec<T>, _> = T::pem_slice_iter(&read(parameter, path)?).collect();
    (items.ok().filter(|items| !items.is_empty()))
        .ok_or_else(|| bad_file(parameter, path, "it holds no PEM data of that kind"))
}

fn bad_file(parameter: &str, path: &Path, problem: impl fmt::Display) -> LedgerError {
    // The value may be a key itself, given in place of its file's name.
    let name = path.to_string_lossy();
    if name.contains("-----") {
        return unusable(format_args!("{parameter} must name a file"));
    }
    unusable(format_args!("{parameter} {name}: {problem}"))
}

fn unusable(problem: impl fmt::Display) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::Denied,
        format_args!("TLS cannot be set up: {problem}"),
    )
}
