//! One connection to a ledger's SQLite file, and the checks that keep its commits from being lost.

mod checkpoint;
mod disk;
mod lost_log;
mod version;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, OpenFlags};

use self::disk::OpenFiles;
use self::version::SoleWriter;
use super::super::location::IfMissing;
use super::errors::{classify, classify_io};
use crate::{LedgerError, LedgerErrorKind};

/// How often to try for a lock, a millisecond apart. SQLite's own handler backs off to 100 ms, and
/// so starves beside a busy worker.
const LOCK_TRIES: i32 = 1000;

/// The same for a checkpoint, which keeps writers out while it waits.
const CHECKPOINT_LOCK_TRIES: i32 = 100;

/// If the `-wal` file is lost, at most this much of the latest commits is lost with it.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

/// An open SQLite file in WAL mode, which an application may share. Every method blocks.
pub(crate) struct DatabaseFile {
    path: PathBuf,
    connection: Connection,
    files: OpenFiles,
    sole_writer: Option<SoleWriter>,
    last_checkpoint: Option<Instant>,
    /// The number of a checkpoint that is known to have reached the file.
    checkpoint_in_file: Option<i64>,
    /// The file's modification time when its checkpoint number was last checked.
    checked_change: Option<SystemTime>,
}

impl DatabaseFile {
    /// Makes no tables. With [`IfMissing::Fail`], a file that holds no ledger is left as it is.
    pub(crate) fn open(path: &Path, if_missing: IfMissing) -> Result<Self, LedgerError> {
        if path.is_dir() {
            return Err(LedgerError::new(
                LedgerErrorKind::InvalidLocation,
                "it is a directory",
            ));
        }
        lost_log::check_before_opening(path)?;
        if if_missing == IfMissing::Create {
            disk::create_private(path).map_err(classify_io)?;
        }
        let path = path.canonicalize().map_err(classify_io)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&path, flags).map_err(classify)?;
        configure(&mut connection).map_err(classify)?;
        let contents = Contents::read(&connection).map_err(classify)?;
        lost_log::check_after_opening(&connection, &path, &contents)?;
        if if_missing == IfMissing::Fail && !contents.has_ledger {
            return Err(LedgerError::new(
                LedgerErrorKind::Missing,
                "the file holds no ledger",
            ));
        }
        match enter_wal_mode(&connection) {
            // A backup that may not be written can still be read.
            Err(error) if contents.has_ledger && error.kind() == LedgerErrorKind::Denied => {}
            entered => entered?,
        }
        Ok(Self {
            files: OpenFiles::at(&path),
            sole_writer: SoleWriter::if_needed(rusqlite::version_number(), &path),
            path,
            connection,
            last_checkpoint: None,
            checkpoint_in_file: None,
            checked_change: None,
        })
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Call before each `BEGIN IMMEDIATE`. Fails if a commit could be lost.
    pub(crate) fn before_write(&mut self) -> Result<(), LedgerError> {
        self.check_in_place()?;
        self.sole_writer.as_mut().map_or(Ok(()), SoleWriter::lock)
    }

    /// Call after each write's `COMMIT`, and act on the commit only if this succeeds.
    pub(crate) fn after_commit(&mut self) -> Result<(), LedgerError> {
        self.check_in_place()?;
        let mode = match self.last_checkpoint {
            // Waits for readers, so that the tables are in the file before anything is sent.
            None => "FULL",
            Some(last) if last.elapsed() >= CHECKPOINT_INTERVAL => "PASSIVE",
            Some(_) => return Ok(()),
        };
        // The commit is safe in the log, so a checkpoint that fails only waits for the next.
        let number =
            self.with_short_waits(|file| checkpoint::run(&file.connection, &file.path, mode));
        self.checkpoint_in_file = number.ok().flatten().or(self.checkpoint_in_file);
        self.last_checkpoint = Some(Instant::now());
        Ok(())
    }

    /// Empties the log, which holds old copies of erased text. Call between transactions.
    pub(crate) fn scrub(&mut self) {
        if self.before_write().is_ok() {
            // If a reader is in the way, the log's old pages are overwritten in their turn.
            let truncate = "PRAGMA wal_checkpoint(TRUNCATE)";
            self.with_short_waits(|file| file.connection.execute_batch(truncate))
                .ok();
        }
    }

    /// SQLite goes on writing to a file that was deleted or replaced, where no later run looks.
    fn check_in_place(&mut self) -> Result<(), LedgerError> {
        let changed = self.files.check()?;
        if let Some(number) = self.checkpoint_in_file
            && changed != self.checked_change
        {
            // Copying over a file keeps its inode, so only its contents show it.
            if checkpoint::is_missing_from_file(&self.path, number) {
                return Err(disk::not_in_place(&self.path, "overwritten"));
            }
            self.checked_change = changed;
        }
        Ok(())
    }

    fn with_short_waits<T>(
        &mut self,
        work: impl FnOnce(&Self) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.connection
            .busy_handler(Some(wait::<CHECKPOINT_LOCK_TRIES>))?;
        let result = work(self);
        self.connection.busy_handler(Some(wait::<LOCK_TRIES>))?;
        result
    }
}

/// What a file holds, in one snapshot.
struct Contents {
    has_ledger: bool,
    /// No table was ever made in it.
    is_blank: bool,
    is_wal: bool,
}

impl Contents {
    fn read(connection: &Connection) -> rusqlite::Result<Self> {
        let sql = "SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'mapier_meta'),
                          schema_version = 0
                   FROM pragma_schema_version";
        let snapshot = connection.unchecked_transaction()?;
        let (has_ledger, is_blank) =
            snapshot.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mode: String = snapshot.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
        Ok(Self {
            has_ledger,
            is_blank,
            is_wal: mode == "wal",
        })
    }
}

fn wait<const LIMIT: i32>(tries: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    tries < LIMIT
}

/// None of these settings is stored in the file.
fn configure(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.busy_handler(Some(wait::<LOCK_TRIES>))?;
    // FULL and fullfsync: a record is on disk before its POST leaves, on macOS too.
    // secure_delete: erased text does not linger in free pages.
    // wal_autocheckpoint: in a large ledger each command dirties pages far apart, which are cheaper
    // to write back in bulk.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 4000;",
    )
}

/// SQLite skips the busy handler when two connections change the mode at once, so this retries.
fn enter_wal_mode(connection: &Connection) -> Result<(), LedgerError> {
    let deadline = Instant::now() + Duration::from_secs(3);
    loop {
        match try_wal_mode(connection).map_err(classify) {
            Ok(true) => return Ok(()),
            Ok(false) => {
                return Err(LedgerError::new(
                    LedgerErrorKind::Other,
                    "SQLite cannot use WAL mode there; put the file on a local disk",
                ));
            }
            Err(error) if error.kind() == LedgerErrorKind::Locked && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            Err(error) => return Err(error),
        }
    }
}

fn try_wal_mode(connection: &Connection) -> rusqlite::Result<bool> {
    let contents = Contents::read(connection)?;
    if contents.is_wal {
        return Ok(true);
    }
    if contents.is_blank {
        // Raises the schema's version: a blank file in WAL mode is taken to have lost its log.
        connection.execute_batch("VACUUM")?;
    }
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    // This read also makes the log and the shared-memory file.
    Ok(Contents::read(connection)?.is_wal)
}
