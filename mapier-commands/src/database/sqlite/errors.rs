//! SQLite's and the file system's errors, as a ledger's.

use std::io::{self, ErrorKind};

use rusqlite::ErrorCode;

use crate::{LedgerError, LedgerErrorKind};

pub(crate) fn classify(error: rusqlite::Error) -> LedgerError {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => LedgerErrorKind::Locked,
        Some(ErrorCode::DiskFull) => LedgerErrorKind::Full,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => LedgerErrorKind::Corrupt,
        Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied | ErrorCode::ReadOnly) => {
            LedgerErrorKind::Denied
        }
        // A quota, a limit on file size, or no room for the shared-memory file.
        Some(ErrorCode::SystemIoFailure) => {
            let detail = "the disk may be full or failing";
            return LedgerError::new(LedgerErrorKind::Other, detail).caused_by(error);
        }
        _ => LedgerErrorKind::Other,
    };
    LedgerError::new(kind, "").caused_by(error)
}

pub(super) fn classify_io(error: io::Error) -> LedgerError {
    let kind = match error.kind() {
        ErrorKind::NotFound => LedgerErrorKind::Missing,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => LedgerErrorKind::Full,
        _ => LedgerErrorKind::Denied,
    };
    LedgerError::new(kind, "").caused_by(error)
}
