//! The feed: the event log as SSE. One task reads and encodes each new entry, and every reader shares
//! the bytes.
//!
//! A reader that does not find its next frames in the cache loads them from the ledger, and leaves
//! them in the cache for the others.

mod cache;
mod frames;
mod reader;
mod waiters;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use mapier_commands::{Activity, EventLog, LedgerError, LogPage};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::cache::ChunkCache;
use self::frames::{CHUNK_BYTES, Chunk, EventIds};
use self::reader::Reader;
use self::waiters::Waiters;
use crate::lock;
use crate::metrics::Metrics;
use crate::socket::SharedSocket;
use crate::watchers::MessageWatchers;

/// How many readers may read the ledger at once, so that the worker can still get a connection.
const MAX_LEDGER_READS: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Feed {
    log: EventLog,
    ids: EventIds,
    cache: Mutex<ChunkCache>,
    waiters: Waiters,
    ledger_reads: Semaphore,
    is_failing: AtomicBool,
}

/// What the ledger has after a reader's position.
enum Loaded {
    Chunk(Arc<Chunk>),
    Nothing,
    /// The ledger has been restored from a backup, and its log now ends before that position.
    LogIsShorter {
        last: u64,
    },
}

impl Feed {
    pub(crate) async fn new(log: EventLog) -> Result<Self, LedgerError> {
        Ok(Self {
            ids: EventIds { log: log.id() },
            cache: Mutex::default(),
            waiters: Waiters::new(log.last_number().await?),
            ledger_reads: Semaphore::new(MAX_LEDGER_READS),
            is_failing: AtomicBool::new(false),
            log,
        })
    }

    /// Whether the last read of the log failed, and the ledger has not answered since.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Follows the log. It never returns.
    pub(crate) async fn run(&self, watchers: &MessageWatchers, metrics: &Metrics) {
        let mut log = self.log.clone();
        loop {
            let after = self.waiters.latest();
            let page = match log.next_page(after).await {
                Ok(page) => page,
                Err(error) => {
                    if !self.is_failing.swap(true, Ordering::Relaxed) {
                        tracing::warn!(
                            error = format_args!("{error:#}"),
                            "the event log is held up until the ledger works again"
                        );
                    }
                    // `next_page` does not return while the log is idle, so it cannot show a recovery.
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
                    watchers.publish(entry);
                }
            }
            // The ledger has been restored from a backup.
            if page.through < after {
                *lock(&self.cache) = ChunkCache::default();
            }
            let chunks = self.encode_and_cache(after, &page);
            self.waiters.publish(page.through, &chunks);
        }
    }

    /// A reader that resumes after this id, or else starts now, and the first frame to send it.
    pub(crate) async fn reader(
        self: &Arc<Self>,
        id: Option<&str>,
        socket: Option<SharedSocket>,
    ) -> Result<(Reader, Bytes), LedgerError> {
        let last = self.log.last_number().await?;
        let (after, first_frame) =
            match id.map(|id| self.ids.parse(id).filter(|number| *number <= last)) {
                None => (last, self.ids.first_frame(last)),
                Some(Some(number)) => (number, self.ids.first_frame(number)),
                Some(None) => (last, self.ids.unknown_id_gap(last)),
            };
        Ok((Reader::new(self, after, socket), first_frame))
    }

    fn cached(&self, after: u64) -> Option<Arc<Chunk>> {
        lock(&self.cache).get(Instant::now(), after)
    }

    async fn load(&self, after: u64) -> Result<Loaded, LedgerError> {
        let _permit = self.ledger_reads.acquire().await;
        // Another reader may have loaded it while this one waited.
        if let Some(chunk) = self.cached(after) {
            return Ok(Loaded::Chunk(chunk));
        }
        let page = self.log.read(after, CHUNK_BYTES).await?;
        if page.through < after {
            return Ok(Loaded::LogIsShorter { last: page.through });
        }
        let first = self.encode_and_cache(after, &page).into_iter().next();
        Ok(first.map_or(Loaded::Nothing, Loaded::Chunk))
    }

    fn encode_and_cache(&self, after: u64, page: &LogPage) -> Vec<Arc<Chunk>> {
        let chunks = self.ids.encode(after, page);
        let (mut cache, now) = (lock(&self.cache), Instant::now());
        for chunk in &chunks {
            cache.insert(now, Arc::clone(chunk));
        }
        chunks
    }
}
