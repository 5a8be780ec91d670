//! A `postgres://` URL: where to connect, and how to secure the connection.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Connector;
use crate::store::{LedgerError, LedgerErrorKind};

pub(super) struct Address {
    pub(super) config: Config,
    root_certificates: Option<PathBuf>,
}

impl Address {
    /// No error quotes the URL or passes on a parser's message: either could hold the password.
    pub(super) fn parse(url: &str) -> Result<Self, LedgerError> {
        let invalid = |problem| LedgerError::new(LedgerErrorKind::InvalidLocation, problem);
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        // A bare `@` in a password would make the rest of it the host's name, which errors show.
        if rest.matches('@').count() > 1 {
            return Err(invalid(
                "its URL has more than one `@`; write any in the user or password as %40",
            ));
        }
        let (credentials, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        if credentials.contains("password=") {
            return Err(invalid(
                "its URL has an `@` in the password; write it as %40",
            ));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));

        // tokio-postgres knows neither `sslrootcert` nor the verifying modes.
        let (mut mode, mut root_certificates, mut kept) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", "allow" | "prefer")) => mode = Some(SslMode::Prefer),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => {
                    mode = Some(SslMode::Require);
                }
                Some(("sslrootcert", "system")) => root_certificates = None,
                Some(("sslrootcert", path)) => {
                    root_certificates = Some(
                        percent_decode_str(path)
                            .decode_utf8_lossy()
                            .into_owned()
                            .into(),
                    );
                }
                _ => kept.push(parameter),
            }
        }
        let mut config: Config = format!("postgres://{credentials}{place}?{}", kept.join("&"))
            .parse()
            .map_err(|_| invalid("its URL is malformed or has an unknown parameter"))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host("localhost");
        }
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(mode.unwrap_or(if is_local && root_certificates.is_none() {
            SslMode::Disable
        } else {
            SslMode::Require
        }));
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self {
            config,
            root_certificates,
        })
    }

    /// Whenever TLS is used, the server's certificate and name are verified.
    pub(super) fn tls(&self) -> Result<Option<MakeRustlsConnect>, LedgerError> {
        if self.config.get_ssl_mode() == SslMode::Disable {
            return Ok(None);
        }
        let failed = |error: &dyn fmt::Display| {
            LedgerError::new(
                LedgerErrorKind::Denied,
                format_args!("TLS cannot be set up: {error}"),
            )
        };
        let mut connector = Connector::builder();
        if let Some(path) = &self.root_certificates {
            let pem = std::fs::read(path)
                .map_err(|error| failed(&format_args!("{}: {error}", path.display())))?;
            connector = connector
                .extra_ca_pem(&pem)
                .map_err(|error| failed(&error))?;
        }
        let config = connector
            .build()
            .tls_config()
            .map_err(|error| failed(&error))?;
        Ok(Some(MakeRustlsConnect::new(config)))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

/// The host, port and database, and nothing else of the URL.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(Host::Tcp(name)) = self.config.get_hosts().first() {
            write!(
                f,
                "{name}:{}",
                self.config.get_ports().first().unwrap_or(&5432)
            )?;
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_off_this_machine_unless_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://u:p@db.invalid/app", SslMode::Require),
            (
                "postgres://u:p@db.invalid/app?sslmode=disable",
                SslMode::Disable,
            ),
            (
                "postgres://localhost/app?hostaddr=192.0.2.1",
                SslMode::Require,
            ),
            ("postgres://127.0.0.1/app", SslMode::Disable),
            (
                "postgresql:///app?host=%2Frun%2Fpostgresql",
                SslMode::Disable,
            ),
            (
                "postgres://localhost/app?sslmode=verify-full&application_name=x",
                SslMode::Require,
            ),
            (
                "postgres://localhost/app?sslrootcert=ca.pem",
                SslMode::Require,
            ),
        ] {
            assert_eq!(
                Address::parse(url).unwrap().config.get_ssl_mode(),
                mode,
                "{url}"
            );
        }
    }

    #[test]
    fn no_spelling_of_a_password_is_shown() {
        for url in [
            "postgres://u:SECRET@h/db",
            "postgres://u:a@SECRET@h/db",
            "postgres://u:a/SECRET?x#y@h/db",
            "postgres://u:SECRET/db",
            "postgres://h/db?password=SECRET",
            "postgres://h/db?password=a@SECRET",
            "postgres://h/db?password=a&SECRET=b",
        ] {
            let shown = Address::parse(url).map_or_else(
                |error| format!("{error} {error:?}"),
                |address| address.to_string(),
            );
            assert!(!shown.contains("SECRET"), "{shown}");
        }
    }
}
