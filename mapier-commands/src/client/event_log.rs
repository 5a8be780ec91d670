//! Reading an account's event log, and keeping it up to date.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use super::Client;
use crate::database::{Script, unreadable};
use crate::ledger::event_log::{self, Head};
use crate::worker::Shared;
use crate::{Activity, Error, LedgerError, Subscription};

/// How often an idle log is checked for what other processes have stored.
const POLL_EVERY: Duration = Duration::from_millis(50);
/// How often the log is renewed and its old entries erased, unless it is kept only briefly.
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How much [`EventLog::next_page`] reads at once.
const PAGE_BYTES: usize = 1 << 20;

/// An account's events, verdicts and gaps, numbered from 1 in one order for every process.
///
/// No entry becomes visible after one with a higher number, so a reader that remembers its last
/// number misses nothing. A number that is skipped belongs to an entry that has been erased.
///
/// ```
#[doc = example_setup!()]
/// let mut log = client.event_log(std::time::Duration::from_secs(3600)).await?;
/// client.ready().await?;
/// sandbox.inbound(CONVERSATION, "Hello");
/// let page = log.next_page(0).await?;
/// assert!(matches!(&page.entries[0].activity, Activity::Event(event) if event.name() == "message"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct EventLog {
    shared: Arc<Shared>,
    retain: Duration,
    /// The log's counters, as last read.
    head: Head,
    items_changed: watch::Receiver<()>,
}

/// Some entries of an [`EventLog`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogPage {
    /// The entries, in order. A damaged one is left out, as an erased one is.
    pub entries: Vec<LogEntry>,
    /// Where the next page starts. Any number up to this that is not among the entries is gone. It is
    /// lower than the number that was asked for if the log has never given that one.
    pub through: u64,
}

/// One entry of an [`EventLog`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its place in the log.
    pub number: u64,
    /// When it was heard, or its verdict reached.
    pub stored_at: Timestamp,
    /// What happened.
    pub activity: Activity,
}

impl Client {
    /// Opens the account's event log, and starts it if this is the first time. From now until `retain`
    /// after its last holder has stopped, every worker of the account stores for it. Entries are
    /// erased at that age. Some holder must keep calling [`EventLog::next_page`].
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn event_log(&self, retain: Duration) -> Result<EventLog, Error> {
        self.subscribe(&Subscription::event_log(retain)).await?;
        let shared = self.shared();
        let mut script = Script::default();
        script.write(event_log::create(
            shared.account.id,
            shared.database.now(),
            retain,
        ));
        let (head, _) = run(shared, script, None).await?;
        Ok(EventLog {
            shared: Arc::clone(shared),
            retain,
            head,
            items_changed: shared.items_changed.subscribe(),
        })
    }
}

impl EventLog {
    /// Tells this log from that of any other ledger or account.
    pub fn id(&self) -> u64 {
        self.head.log
    }

    /// The number of the latest entry, or 0.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn last_number(&self) -> Result<u64, LedgerError> {
        Ok(run(&self.shared, Script::default(), None)
            .await?
            .0
            .last_number)
    }

    /// The entries after this number: at least one if there is any, and about `bytes` of them at most.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn read(&self, after: u64, bytes: usize) -> Result<LogPage, LedgerError> {
        Ok(run(&self.shared, Script::default(), Some((after, bytes)))
            .await?
            .1)
    }

    /// Waits until the log has moved on from this number, and reads a page. Meanwhile it appends what
    /// the workers store, and erases what is too old.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. That may pass: call again.
    ///
    /// # Cancel safety
    /// Dropping the future loses no entry.
    pub async fn next_page(&mut self, after: u64) -> Result<LogPage, LedgerError> {
        loop {
            self.items_changed.mark_unchanged();
            let page = self.append_and_read(after).await?;
            if page.through != after {
                return Ok(page);
            }
            if !self.head.has_pending {
                _ = tokio::time::timeout(POLL_EVERY, self.items_changed.changed()).await;
            }
        }
    }

    /// Writes only if the last read found something to write, so an idle log costs no commits.
    async fn append_and_read(&mut self, after: u64) -> Result<LogPage, LedgerError> {
        let (account, now) = (self.shared.account.id, self.shared.database.now());
        let mut script = Script::default();
        // A stopped client no longer stores events, so it must not renew the log.
        if self.head.held_at.age(now) >= RENEW_EVERY.min(self.retain / 4)
            && !self.shared.has_stopped()
        {
            // Read again, because another process may have renewed the log meanwhile.
            (self.head, _) = run(&self.shared, Script::default(), None).await?;
            event_log::renew(&mut script, account, &self.head, now, now + self.retain);
            script.write(event_log::erase_expired(now));
        }
        if self.head.has_pending {
            event_log::append(&mut script, account, now, self.retain);
        }
        let page;
        (self.head, page) = run(&self.shared, script, Some((after, PAGE_BYTES))).await?;
        Ok(page)
    }
}

/// Runs the script, then reads the head and perhaps a page, given by its start and its size.
async fn run(
    shared: &Shared,
    mut script: Script,
    page: Option<(u64, usize)>,
) -> Result<(Head, LogPage), LedgerError> {
    let Shared {
        database, account, ..
    } = shared;
    // The head is read before the page. So an entry up to its last number that the page lacks has
    // been erased, and cannot appear later.
    let head = script.read(event_log::select_head(account.id));
    let page =
        page.map(|(after, bytes)| script.read(event_log::select_page(account.id, after, bytes)));
    let mut results = database.run(&script).await?;
    let head = results.decode(head, event_log::decode_head).pop();
    let head = head.ok_or_else(|| database.locate(unreadable("log")))?;
    let events = page.map_or_else(Vec::new, |page| {
        results.decode(page, event_log::decode_event)
    });
    let through = events
        .last()
        .map_or(head.last_number, |(number, ..)| *number);
    let entries = events
        .into_iter()
        .filter_map(|(number, stored_at, content)| {
            Some(LogEntry {
                number,
                stored_at: stored_at.into(),
                activity: Activity::decode(&content, account)?,
            })
        });
    let entries = entries.collect();
    Ok((head, LogPage { entries, through }))
}

impl fmt::Debug for EventLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLog")
            .field("id", &self.id())
            .field("retain", &self.retain)
            .finish_non_exhaustive()
    }
}
