//! The errors of a ledger.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

/// The ledger cannot be read or written. Nothing is sent unless it was recorded first.
///
/// An error of the database's driver or of the file system is its [`source`](Error::source), and is
/// not repeated in its message. Format it with `{:#}` to get the message and its causes on one line.
#[derive(Clone, Debug)]
pub struct LedgerError {
    kind: LedgerErrorKind,
    location: Option<Arc<str>>,
    /// Empty if the source says it all.
    detail: Arc<str>,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// Why a ledger cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LedgerErrorKind {
    /// The location is malformed, or names a store that this build lacks.
    InvalidLocation,
    /// There is no ledger there, and none was to be made.
    Missing,
    /// The file or the database may not be used.
    Denied,
    /// The database does not answer.
    Unreachable,
    /// Another program holds the write lock.
    Locked,
    /// There is no room left.
    Full,
    /// The file is damaged, or is no database.
    Corrupt,
    /// One record is damaged. The others still work.
    UnreadableRecord,
    /// A later release wrote it.
    NewerFormat,
    /// Anything else.
    Other,
}

impl LedgerError {
    /// An error of this kind. `detail` must hold no secret and no message's text.
    pub fn new(kind: LedgerErrorKind, detail: impl fmt::Display) -> Self {
        Self {
            kind,
            location: None,
            detail: detail.to_string().into(),
            source: None,
        }
    }

    /// `source` must hold no secret and no message's text, in its `Debug` output either.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self {
            source: Some(Arc::new(source)),
            ..self
        }
    }

    /// The causes and then the detail, without the location or the general remedy.
    pub(crate) fn explanation(&self) -> String {
        let causes = std::iter::successors(self.source(), |&cause| cause.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        let mut parts = vec![causes.join(": "), self.detail.to_string()];
        parts.retain(|part| !part.is_empty());
        parts.join("; ")
    }

    /// The kind of cause.
    pub fn kind(&self) -> LedgerErrorKind {
        self.kind
    }

    pub(crate) fn at(self, location: &Arc<str>) -> Self {
        Self {
            location: Some(Arc::clone(location)),
            ..self
        }
    }

    pub(crate) fn stopped() -> Self {
        Self::new(
            LedgerErrorKind::Other,
            "its thread or the async runtime has stopped",
        )
    }
}

impl fmt::Display for LedgerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use LedgerErrorKind as Kind;
        let (problem, remedy) = match self.kind {
            Kind::InvalidLocation => (
                "has no valid location",
                "; give a file's path, a postgres:// URL or `memory`",
            ),
            Kind::Missing => ("does not exist", "; check its location"),
            Kind::Denied => (
                "may not be used",
                "; check its location, its permissions and any password",
            ),
            Kind::Unreachable => (
                "cannot be reached",
                "; check that the database is running and its URL is right",
            ),
            Kind::Locked => (
                "is locked",
                "; end the other program's transaction, then try again",
            ),
            Kind::Full => ("has no room left", "; free some space, then try again"),
            Kind::Corrupt | Kind::UnreadableRecord => (
                "is corrupt",
                "; check its location, or restore a backup (a new ledger would not know what was sent)",
            ),
            Kind::NewerFormat => ("was written by a newer release", "; upgrade this program"),
            Kind::Other => ("failed", ""),
        };
        f.write_str("the ledger ")?;
        if let Some(location) = &self.location {
            write!(f, "at {location} ")?;
        }
        let detail = if f.alternate() {
            self.explanation()
        } else {
            self.detail.to_string()
        };
        if detail.is_empty() {
            write!(f, "{problem}{remedy}")
        } else {
            write!(f, "{problem} ({detail}){remedy}")
        }
    }
}

impl Error for LedgerError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Causes are compared by their text.
impl PartialEq for LedgerError {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.location, self.explanation())
            == (other.kind, &other.location, other.explanation())
    }
}

impl Eq for LedgerError {}
