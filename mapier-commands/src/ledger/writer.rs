//! The ledger's thread. It runs all the jobs that are waiting in one transaction, so that they
//! share one sync to disk.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::job::{Kind, Submitted};
use super::txn::{Record, Txn};
use super::watchers::{REVISION, Revision, Watchers};
use crate::lock;
use crate::stamp::Stamp;
use crate::store::{Access, LedgerError, LedgerErrorKind, Store, Table};

/// The version of all that is stored: the tables, the records, and how keys are derived.
const FORMAT_VERSION: u32 = 1;
const FORMAT: &str = "format";
/// The most jobs in one transaction, which bounds how long other workers wait for the lock.
const MAX_BATCH: usize = 1024;
const MAX_LINGER: Duration = Duration::from_micros(500);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
struct Format(u32);

impl Record for Format {
    const TABLE: Table = Table::Meta;
}

pub(super) enum Message {
    Job(Kind, Box<dyn Submitted>),
    /// Another process has committed.
    Wake,
    Close,
}

/// What the thread shares with the ledger's handles.
pub(super) struct Status {
    pub(super) location: Arc<str>,
    pub(super) patience: Mutex<Duration>,
    /// The ledger's clock, and when it was read.
    pub(super) clock: Mutex<(Stamp, Instant)>,
    /// Set while writes have been failing for longer than the patience.
    pub(super) trouble: watch::Sender<Option<LedgerError>>,
}

pub(super) struct Writer {
    pub(super) store: Box<dyn Store>,
    pub(super) watchers: Watchers,
    pub(super) status: Arc<Status>,
    pub(super) look_every: Duration,
    pub(super) has_opened: bool,
    /// How long the last write transaction took.
    pub(super) last_write: Duration,
}

struct Backlog {
    access: Access,
    jobs: VecDeque<(Kind, Box<dyn Submitted>)>,
    failing_since: Option<Instant>,
}

impl Backlog {
    fn new(access: Access) -> Self {
        Self {
            access,
            jobs: VecDeque::new(),
            failing_since: None,
        }
    }
}

impl Writer {
    pub(super) fn run(mut self, messages: &Receiver<Message>) {
        let (mut reads, mut writes) = (Backlog::new(Access::Read), Backlog::new(Access::Write));
        let mut is_closing = false;
        loop {
            let is_idle = reads.jobs.is_empty() && writes.jobs.is_empty();
            if is_idle && is_closing {
                return;
            }
            let first = match messages.recv_timeout(if is_idle {
                self.look_every
            } else {
                Duration::ZERO
            }) {
                Err(RecvTimeoutError::Disconnected) if is_idle => return,
                received => received.ok(),
            };
            if matches!(first, Some(Message::Job(Kind::Write | Kind::Insist, _))) {
                self.linger();
            }
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    Message::Job(Kind::Read, job) => reads.jobs.push_back((Kind::Read, job)),
                    Message::Job(kind, job) => writes.jobs.push_back((kind, job)),
                    Message::Wake => {}
                    Message::Close => is_closing = true,
                }
            }
            if reads.jobs.is_empty() && writes.jobs.is_empty() {
                if self.watchers.is_anyone_waiting() {
                    // Only a look for others' news; the next one makes up for a failure.
                    self.transact(&mut reads, 0).ok();
                }
                continue;
            }
            if !(self.work_off(&mut writes, is_closing) & self.work_off(&mut reads, is_closing)) {
                std::thread::sleep(RETRY_PAUSE);
            }
        }
    }

    /// One step tends to bring another, such as a reply the next command's attempt. Where commits
    /// are slow, a small part of one is well spent waiting for it.
    fn linger(&self) {
        let time = (self.last_write / 4).min(MAX_LINGER);
        if time >= MAX_LINGER / 5 {
            std::thread::sleep(time);
        }
    }

    /// Runs one batch. Returns `false` if the store failed.
    fn work_off(&mut self, backlog: &mut Backlog, is_closing: bool) -> bool {
        let count = backlog.jobs.len().min(MAX_BATCH);
        if count == 0 {
            return true;
        }
        let started = Instant::now();
        match self.transact(backlog, count) {
            Ok(()) => {
                self.has_opened = true;
                backlog.failing_since = None;
                if backlog.access == Access::Write {
                    self.last_write = started.elapsed();
                    self.status
                        .trouble
                        .send_if_modified(|trouble| trouble.take().is_some());
                }
                backlog
                    .jobs
                    .drain(..count)
                    .for_each(|(_, job)| job.finish(Ok(())));
                true
            }
            // One damaged record must not hold up the jobs that do not need it.
            Err((Some(index), error)) if error.kind() == LedgerErrorKind::UnreadableRecord => {
                if let Some((_, job)) = backlog.jobs.remove(index) {
                    job.finish(Err(error));
                }
                true
            }
            Err((_, error)) => {
                self.handle_failure(backlog, &error, started, is_closing);
                false
            }
        }
    }

    fn handle_failure(
        &mut self,
        backlog: &mut Backlog,
        error: &LedgerError,
        started: Instant,
        is_closing: bool,
    ) {
        let failing_for = backlog.failing_since.get_or_insert_with(|| {
            tracing::debug!(%error, "the ledger failed; trying again");
            started
        });
        // A ledger that never worked is misconfigured, unless another process is just making it.
        let may_pass = self.has_opened || error.kind() == LedgerErrorKind::Locked;
        if may_pass && !is_closing && failing_for.elapsed() < *lock(&self.status.patience) {
            return;
        }
        for (kind, job) in std::mem::take(&mut backlog.jobs) {
            if kind == Kind::Insist && !is_closing {
                backlog.jobs.push_back((kind, job));
            } else {
                job.finish(Err(error.clone()));
            }
        }
        if backlog.access == Access::Read {
            backlog.failing_since = None;
        } else if self
            .status
            .trouble
            .send_replace(Some(error.clone()))
            .is_none()
            && self.has_opened
        {
            tracing::warn!(%error, "nothing more is sent, and settlements are held in memory, until the ledger works again");
        }
    }

    /// An error comes with the index of the job that met it, if one did.
    fn transact(
        &mut self,
        backlog: &mut Backlog,
        count: usize,
    ) -> Result<(), (Option<usize>, LedgerError)> {
        let mut running = None;
        let jobs = &mut backlog.jobs.make_contiguous()[..count];
        let committed =
            Txn::begin(&mut *self.store, &mut self.watchers, backlog.access).and_then(|mut txn| {
                *lock(&self.status.clock) = (txn.now, txn.began);
                txn.want::<Revision>(REVISION);
                check_format(&mut txn)?;
                // Each round fetches the records that those of the last point to.
                loop {
                    for (_, job) in &*jobs {
                        job.want(&mut txn);
                    }
                    if !txn.fetch_wanted()? {
                        break;
                    }
                }
                for (index, (_, job)) in jobs.iter_mut().enumerate() {
                    job.run(&mut txn).inspect_err(|_| running = Some(index))?;
                }
                let announcement = txn.exchange_news()?;
                txn.commit()?;
                txn.announce(&announcement);
                if txn.needs_scrub {
                    txn.store.scrub();
                }
                Ok(())
            });
        committed.map_err(|error| {
            self.store.rollback();
            (running, error.at(&self.status.location))
        })
    }
}

/// Checked in every transaction, because a newer worker can join a ledger that is in use.
fn check_format(txn: &mut Txn<'_>) -> Result<(), LedgerError> {
    match txn.get::<Format>(FORMAT)?.as_deref() {
        Some(Format(version)) if *version > FORMAT_VERSION => Err(LedgerError::new(
            LedgerErrorKind::NewerFormat,
            format_args!(
                "its format is version {version}, and this release reads up to {FORMAT_VERSION}"
            ),
        )),
        Some(_) => Ok(()),
        None => {
            txn.put(FORMAT, Format(FORMAT_VERSION));
            Ok(())
        }
    }
}
