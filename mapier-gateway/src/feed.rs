//! The event log as SSE. One task reads and encodes each new entry, and every reader shares the bytes.
//!
//! A reader is only a number. One that is behind the recent entries reads the ledger, a page at a time.

mod frames;
mod recent;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use mapier_commands::{Activity, EventLog, LedgerError};
use tokio::sync::{Semaphore, watch};

use self::frames::{CHUNK_BYTES, Ids};
use self::recent::Recent;
use crate::metrics::Metrics;
use crate::watches::Watches;

/// How many readers may read the ledger at once, so that they leave its connections to the worker.
const LEDGER_READS: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Feed {
    log: EventLog,
    ids: Ids,
    recent: watch::Sender<Recent>,
    ledger_reads: Semaphore,
    is_failing: AtomicBool,
}

/// One client's place in the log.
pub(crate) struct Reader {
    feed: Arc<Feed>,
    changes: watch::Receiver<Recent>,
    /// The number of the last entry that it was given.
    after: u64,
}

impl Feed {
    pub(crate) async fn new(log: EventLog) -> Result<Self, LedgerError> {
        Ok(Self {
            ids: Ids { log: log.id() },
            recent: watch::Sender::new(Recent::starting_after(log.last_number().await?)),
            ledger_reads: Semaphore::new(LEDGER_READS),
            is_failing: AtomicBool::new(false),
            log,
        })
    }

    /// Whether the ledger has been failing for longer than its patience.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Follows the log. It never returns.
    pub(crate) async fn run(&self, watches: &Watches, metrics: &Metrics) {
        let mut log = self.log.clone();
        loop {
            let after = self.recent.borrow().through();
            let page = match log.next_page(after).await {
                Ok(page) => page,
                Err(error) => {
                    if !self.is_failing.swap(true, Ordering::Relaxed) {
                        tracing::warn!(%error, "the event log is held up until the ledger works again");
                    }
                    // A log that is idle gives no page, so only a probe shows that the trouble is over.
                    while self.log.last_number().await.is_err() {
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                    self.is_failing.store(false, Ordering::Relaxed);
                    continue;
                }
            };
            metrics.count(&page.entries);
            for entry in &page.entries {
                if let Activity::Verdict(entry) = &entry.activity {
                    watches.publish(entry);
                }
            }
            let chunks = self.ids.encode(after, &page);
            self.recent.send_modify(|recent| {
                // The ledger has been restored from a backup.
                if page.through < after {
                    *recent = Recent::starting_after(page.through);
                } else {
                    recent.extend(chunks);
                }
            });
        }
    }

    /// A reader that resumes after this id, or else starts now, and the first bytes for it.
    pub(crate) async fn reader(
        self: &Arc<Self>,
        id: Option<&str>,
    ) -> Result<(Reader, Bytes), LedgerError> {
        let last = self.log.last_number().await?;
        let (after, opening) =
            match id.map(|id| self.ids.parse(id).filter(|number| *number <= last)) {
                None => (last, self.ids.opening(last)),
                Some(Some(number)) => (number, self.ids.opening(number)),
                Some(None) => (last, self.ids.unknown_id(last)),
            };
        let (feed, changes) = (Arc::clone(self), self.recent.subscribe());
        Ok((
            Reader {
                feed,
                changes,
                after,
            },
            opening,
        ))
    }
}

impl Reader {
    /// The next frames. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Bytes, LedgerError> {
        loop {
            let (shared, is_up_to_date) = {
                let recent = self.changes.borrow_and_update();
                (recent.after(self.after), recent.through() == self.after)
            };
            if let Some((frames, through)) = shared {
                self.after = through;
                return Ok(frames);
            }
            // It may also be ahead, if it comes from a gateway that has seen more.
            if !is_up_to_date && let Some(frames) = self.read_ledger().await? {
                return Ok(frames);
            }
            // The sender lives in the feed, which this holds.
            _ = self.changes.changed().await;
        }
    }

    async fn read_ledger(&mut self) -> Result<Option<Bytes>, LedgerError> {
        let Feed {
            log,
            ids,
            ledger_reads,
            ..
        } = &*self.feed;
        let _turn = ledger_reads.acquire().await;
        let page = log.read(self.after, CHUNK_BYTES).await?;
        let after = std::mem::replace(&mut self.after, page.through);
        if page.through < after {
            return Ok(Some(ids.unknown_id(page.through)));
        }
        let chunks = ids.encode(after, &page).into_iter();
        let frames = chunks
            .map(|chunk| chunk.frames)
            .collect::<Vec<_>>()
            .concat();
        Ok((!frames.is_empty()).then(|| frames.into()))
    }
}
