//! The public view of one key's row: [`Entry`] and [`Outcome`].

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;

use crate::record::{AccountId, Record};
use crate::{Reason, RetryAdvice, Settlement, Stage, Verdict};

/// What the ledger knew about one key when it was read.
///
/// A key that was retried answers for all its tries: it is done if any is done, else unknown if any
/// is, else as the latest. What is said here of the command is said of the try that answers.
///
/// ```
#[doc = example_setup!()]
/// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
/// # let outcome = client.send("order-2481", hello).await?.settled().await?;
/// let entry = client.entry("order-2481").await?.expect("it was sent");
/// assert_eq!((entry.stage(), entry.verdict()), (Stage::Closed, Some(Verdict::Done)));
/// assert_eq!(entry.conversation_id(), Some(CONVERSATION));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Entry {
    record: Arc<Record>,
    account: Arc<AccountRecord>,
}

/// A row of `mapier_accounts`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct AccountRecord {
    pub(crate) id: AccountId,
    pub(crate) base_url: String,
    pub(crate) number: usize,
    pub(crate) name: Option<String>,
    /// The hashes of its API keys, oldest first.
    pub(crate) key_labels: Vec<String>,
}

impl AccountRecord {
    /// What `MAPIER_ACCOUNT` must say to mean this account.
    pub(crate) fn label(&self) -> &str {
        self.name
            .as_ref()
            .or(self.key_labels.first())
            .map_or("", |label| label)
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name
            .iter()
            .chain(self.key_labels.first())
            .any(|own| own == name)
    }
}

impl Entry {
    pub(crate) fn new(record: Arc<Record>, account: &Arc<AccountRecord>) -> Self {
        Self {
            record,
            account: Arc::clone(account),
        }
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn account_record(&self) -> &Arc<AccountRecord> {
        &self.account
    }

    /// The idempotency key.
    pub fn key(&self) -> &str {
        &self.record.key
    }

    /// The verdict, or `None` while the command is open.
    pub fn verdict(&self) -> Option<Verdict> {
        self.record.answer().verdict()
    }

    /// How far the command has come.
    pub fn stage(&self) -> Stage {
        self.record.stage()
    }

    /// The id that Mapier gave it. An entry that is "not done" and has none was never queued, and
    /// its key is free to be sent again.
    pub fn command_id(&self) -> Option<&str> {
        self.record.answer().command_id()
    }

    /// Whether Mapier had seen the key before, and answered with that earlier command.
    ///
    /// That is normal after a lost reply. If the key was used outside this ledger, the verdict is
    /// about whatever was sent then.
    pub fn adopted(&self) -> bool {
        self.record
            .answer()
            .queued
            .as_ref()
            .is_some_and(|queued| queued.adopted)
    }

    /// The frame that the verdict rests on.
    pub fn settlement(&self) -> Option<Settlement<'_>> {
        self.record.answer().frames.settlement()
    }

    /// Why the command has its verdict, where there is no [`settlement`](Self::settlement).
    pub fn reason(&self) -> Option<&Reason> {
        self.record.answer().reason()
    }

    /// Whether a [`retry`](crate::Client::retry) is safe, and whether it can help.
    pub fn retry_advice(&self) -> RetryAdvice {
        self.record.retry_advice()
    }

    /// Counts this key's verdicts: of two, the one with the higher revision stands.
    pub fn revision(&self) -> u32 {
        self.record.revision
    }

    /// Rises with every change of the entry, its stages and retries too, whichever process makes it.
    /// It may also rise when nothing that is shown here has changed.
    pub fn changes(&self) -> u32 {
        self.record.changes
    }

    /// How many tries the key has had: one, and one more for each retry.
    pub fn tries(&self) -> u32 {
        self.record.tries
    }

    /// The name of the batch that it belongs to, if that has one.
    pub fn batch(&self) -> Option<&str> {
        self.record.request.batch.as_deref()
    }

    /// The command's type, such as `message.send`.
    pub fn command_type(&self) -> &str {
        &self.record.request.kind
    }

    /// The conversation that it targets. Pruning removes it.
    pub fn conversation_id(&self) -> Option<&str> {
        self.record.request.conversation.as_deref()
    }

    /// The base URL of the service that it was meant for.
    pub fn base_url(&self) -> &str {
        &self.account.base_url
    }

    /// Its account, as `MAPIER_ACCOUNT` would name it.
    pub fn account(&self) -> &str {
        self.account.label()
    }

    /// When it was recorded.
    pub fn recorded_at(&self) -> Timestamp {
        self.record.request.recorded_at.into()
    }

    /// When Mapier queued it.
    pub fn queued_at(&self) -> Option<Timestamp> {
        Some(self.record.answer().queued.as_ref()?.at.into())
    }

    /// When it got its verdict.
    pub fn closed_at(&self) -> Option<Timestamp> {
        self.record
            .answer()
            .closed
            .as_ref()
            .map(|closed| closed.at.into())
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("key", &self.key())
            .field("stage", &self.stage())
            .field("verdict", &self.verdict())
            .field("command_id", &self.command_id())
            .field("adopted", &self.adopted())
            .field("settlement", &self.settlement())
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}

/// A command's verdict, with the [`Entry`] that it rests on.
///
/// ```
#[doc = example_setup!()]
/// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
/// # let outcome = client.send("order-2481", hello).await?.settled().await?;
/// match outcome.verdict() {
///     Verdict::Done => println!("sent"),
///     Verdict::NotDone => println!("not sent, and a retry is {:?}", outcome.retry_advice()),
///     Verdict::Unknown => println!("it may have been sent: {outcome}"),
/// }
/// # assert_eq!(outcome.verdict(), Verdict::Done);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "the command may have failed, or its outcome may be unknown"]
pub struct Outcome {
    entry: Entry,
    /// Why the wait ended, if the command is still open in the ledger.
    left_open: Option<Reason>,
}

impl Outcome {
    pub(crate) fn new(entry: Entry, left_open: Option<Reason>) -> Self {
        Self { entry, left_open }
    }

    /// Done, not done or unknown.
    pub fn verdict(&self) -> Verdict {
        self.entry.verdict().unwrap_or(Verdict::Unknown)
    }

    /// Why the command has this verdict, where there is no [`settlement`](Entry::settlement).
    pub fn reason(&self) -> Option<&Reason> {
        self.entry.reason().or(self.left_open.as_ref())
    }
}

impl Deref for Outcome {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.verdict())?;
        if let Some(settlement) = self
            .settlement()
            .filter(|_| self.verdict() != Verdict::Done)
        {
            write!(f, ": {}", settlement.status().as_str().escape_debug())?;
            if let Some(code) = settlement.error_code() {
                write!(f, " ({})", code.as_str().escape_debug())?;
            }
        }
        self.reason()
            .map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}
