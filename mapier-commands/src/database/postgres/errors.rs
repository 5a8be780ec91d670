//! PostgreSQL's and PgBouncer's errors, as a ledger's.

use std::error::Error as _;
use std::io;

use rustls::CertificateError;
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, SqlState};

use crate::{LedgerError, LedgerErrorKind};

pub(crate) fn classify(error: Error) -> LedgerError {
    if let Some(refusal) = error.as_db_error() {
        let (kind, detail) = describe_refusal(refusal);
        return LedgerError::new(kind, detail);
    }
    let text = match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    };
    // tokio-postgres keeps the kind of its errors private, so some are known only by their text.
    let (kind, remedy) = if let Some(error) = tls_error(&error) {
        (LedgerErrorKind::Denied, tls_remedy(error))
    } else if text.contains("server does not support TLS") {
        let remedy = "turn TLS on there, or add sslmode=disable to the URL";
        (LedgerErrorKind::Denied, remedy)
    } else if text.contains("password missing") {
        let remedy = "give one in PGPASSWORD, ~/.pgpass or the URL";
        (LedgerErrorKind::Denied, remedy)
    } else if text.starts_with("authentication error") {
        (LedgerErrorKind::Denied, "")
    } else if error.is_closed() || io_error(&error).is_some() {
        (LedgerErrorKind::Unreachable, "")
    } else {
        (LedgerErrorKind::Other, "")
    };
    LedgerError::new(kind, remedy).caused_by(error)
}

fn describe_refusal(refusal: &DbError) -> (LedgerErrorKind, String) {
    // The server's DETAIL can quote a row, so only its message is kept, and no source.
    let (code, message) = (refusal.code(), refusal.message());
    // PgBouncer gives all its own errors this code.
    let pooler_says = |words| *code == SqlState::PROTOCOL_VIOLATION && message.contains(words);
    if pooler_says("unsupported startup parameter") {
        let remedy = "behind PgBouncer, `options` and PGOPTIONS may set only search_path";
        return (LedgerErrorKind::Other, format!("{message}; {remedy}"));
    }
    let kind = match code.code().get(..2) {
        // Raised by `mapier_require_format`.
        _ if code.code() == "MP001" => LedgerErrorKind::NewerFormat,
        _ if *code == SqlState::DISK_FULL => LedgerErrorKind::Full,
        _ if *code == SqlState::LOCK_NOT_AVAILABLE => LedgerErrorKind::Locked,
        _ if *code == SqlState::INSUFFICIENT_PRIVILEGE => LedgerErrorKind::Denied,
        _ if *code == SqlState::INVALID_CATALOG_NAME => LedgerErrorKind::Missing,
        _ if pooler_says("no such database") => LedgerErrorKind::Missing,
        _ if pooler_says("authentication failed") || pooler_says("SSL required") => {
            LedgerErrorKind::Denied
        }
        // Classes of SQLSTATE: authorization; connection, resources and shutdown; internal errors.
        Some("28") => LedgerErrorKind::Denied,
        Some("08" | "53" | "57") => LedgerErrorKind::Unreachable,
        Some("XX") => LedgerErrorKind::Corrupt,
        _ => LedgerErrorKind::Other,
    };
    (kind, message.to_owned())
}

fn io_error(error: &Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

fn tls_error(error: &Error) -> Option<&rustls::Error> {
    io_error(error)?.get_ref()?.downcast_ref()
}

fn tls_remedy(error: &rustls::Error) -> &'static str {
    use CertificateError as Problem;
    match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            Problem::NotValidForName | Problem::NotValidForNameContext { .. } => {
                "connect by a name in the certificate, or use sslmode=verify-ca"
            }
            Problem::Expired | Problem::ExpiredContext { .. } | Problem::Revoked => {
                "renew the server's certificate"
            }
            _ => "add sslrootcert=FILE to the URL, with the server's certificate or its CA's",
        },
        rustls::Error::AlertReceived(_) => "check sslcert, sslkey and the server's TLS settings",
        _ => "",
    }
}
