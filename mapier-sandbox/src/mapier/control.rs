//! Controls the stand-in, and reports its state.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::account::Account;
use super::{CONVERSATION, Command, Plan, Refusal, Request, Settings, Stats};
use crate::{SseStream, lock};

/// How long [`Control::wait_until`] waits: long enough for a loaded machine.
const WAIT_LIMIT: Duration = Duration::from_secs(90);
/// How long a burst waits for a reader that takes nothing.
const SLOW_READER_TIMEOUT: Duration = Duration::from_secs(20);
/// How many messages a burst sends before it waits for its readers again.
const BURST_STEP: usize = 256;

/// Injects faults and events, and reports what really happened. Clones share one sandbox.
///
/// ```
/// # use mapier_sandbox::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sandbox = Sandbox::start().await?;
/// let control = sandbox.control();
/// tokio::spawn(async move { control.inbound(CONVERSATION, "Hello") });
/// sandbox.wait_until(|stats| stats.inbound == 1).await;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Control {
    account: Arc<Mutex<Account>>,
    initial: Arc<Settings>,
    line_changed: Arc<Notify>,
}

/// Commands and settings.
impl Control {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            account: Arc::new(Mutex::new(Account::new(settings.clone()))),
            initial: Arc::new(settings),
            line_changed: Arc::default(),
        }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        lock(&self.account)
    }

    /// Dispatches, expires and settles commands as their times come. Never returns.
    pub(super) async fn run_line(self) {
        loop {
            let next = self.account().settle_due();
            match next {
                Some(due) => _ = timeout_at(due, self.line_changed.notified()).await,
                None => self.line_changed.notified().await,
            }
        }
    }

    /// Makes [`run_line`](Self::run_line) work out its next deadline again.
    pub(super) fn wake_line(&self) {
        self.line_changed.notify_one();
    }

    /// Changes the settings.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.account().configure(change);
        self.wake_line();
    }

    /// Appends plans for the next POSTs, one each. A resend takes a plan like any other POST.
    pub fn script(&self, plans: impl IntoIterator<Item = Plan>) {
        self.account().script.extend(plans);
    }

    /// Settles the latest command with this key now, even if it has settled before.
    /// Returns `false` if there is none. One that was waiting for the line leaves the queue.
    pub fn settle(&self, key: &str, plan: &Plan) -> bool {
        let mut account = self.account();
        let Some(index) = account.latest(key) else {
            return false;
        };
        account.dispatcher.withdraw(index);
        account.settle(index, plan);
        true
    }

    /// Broadcasts a command's latest settlement as it was first written, even one that was lost.
    /// Returns `false` if there is none.
    pub fn repeat_settlement(&self, key: &str) -> bool {
        let mut account = self.account();
        let index = account.latest(key);
        let frame = index.and_then(|index| account.commands[index].frame.clone());
        frame
            .map(|frame| account.broadcast(frame.as_bytes()))
            .is_some()
    }

    /// Forgets every idempotency key, so that a POST that repeats one is sent again.
    pub fn forget_keys(&self) {
        let mut account = self.account();
        account.first_remembered = account.commands.len();
    }

    /// Cuts every stream, erases the history and the script, and restores the first settings.
    pub fn reset(&self) {
        let mut account = self.account();
        account.streams().iter().for_each(SseStream::cut);
        *account = Account::new((*self.initial).clone());
    }
}

/// Streams.
impl Control {
    /// Broadcasts an inbound message, and returns its `externalId`.
    ///
    /// The frame's other two fields, `conversationId` and `text`, are invented.
    pub fn inbound(&self, conversation: &str, text: &str) -> String {
        self.account().inbound(conversation, text)
    }

    /// Broadcasts `message 0`, `message 1` and so on, as fast as the slowest reader takes them.
    /// Returns their `externalId`s.
    pub async fn inbound_burst(&self, count: usize) -> Vec<String> {
        let mut ids = Vec::new();
        for number in 0..count {
            if number % BURST_STEP == 0 {
                self.readers_ready().await;
            }
            ids.push(self.inbound(CONVERSATION, &format!("message {number}")));
        }
        ids
    }

    /// Broadcasts a frame with any name and data, and an `id:` as the settings say.
    pub fn emit(&self, name: &str, data: &str) {
        self.account().emit(name, data);
    }

    /// Broadcasts any bytes.
    pub fn emit_raw(&self, bytes: impl AsRef<[u8]>) {
        self.account().broadcast(bytes.as_ref());
    }

    /// Waits until every reader has nearly caught up: call it between the frames of a flood.
    ///
    /// A reader that takes nothing for 20 s is cut, and counted in [`Stats::slow_readers_cut`].
    pub async fn readers_ready(&self) {
        tokio::task::yield_now().await;
        for stream in self.streams() {
            if timeout(SLOW_READER_TIMEOUT, stream.ready()).await.is_err() {
                // Stalling first drops the backlog that the reader is not taking.
                stream.stall();
                stream.cut();
                self.account().stats.slow_readers_cut += 1;
            }
        }
    }

    /// The open streams, oldest first, each to be ended, cut, stalled or written to alone.
    pub fn streams(&self) -> Vec<SseStream> {
        self.account().streams().to_vec()
    }

    /// Cuts the oldest open stream. Returns `false` if there is none.
    pub fn drop_stream(&self) -> bool {
        self.streams().first().map(SseStream::cut).is_some()
    }

    /// Cuts every open stream.
    pub fn drop_streams(&self) {
        self.account().streams().iter().for_each(SseStream::cut);
    }

    /// Silences every open stream, heartbeats too, and keeps their connections open.
    pub fn stall_streams(&self) {
        self.account().streams().iter().for_each(SseStream::stall);
    }

    /// Lets the stalled streams deliver what they held back.
    pub fn resume_streams(&self) {
        self.account().streams().iter().for_each(SseStream::resume);
    }

    /// Appends refusals for the next requests for a stream, one each.
    pub fn refuse_next_streams(&self, refusals: impl IntoIterator<Item = Refusal>) {
        self.account().stream_refusals.extend(refusals);
    }
}

/// What really happened.
impl Control {
    /// The totals.
    pub fn stats(&self) -> Stats {
        let mut account = self.account();
        account.streams();
        account.stats
    }

    /// The share of the time in which the line was busy, from 0 to 1: from when the first command
    /// was queued until the line has sent the last one dispatched. It is 0 without a `line_rate`.
    pub fn line_usage(&self) -> f64 {
        self.account().dispatcher.usage()
    }

    /// Every command, in the order in which it was queued.
    pub fn commands(&self) -> Vec<Command> {
        let account = self.account();
        account.commands.iter().map(|c| c.record.clone()).collect()
    }

    /// The latest command with this key.
    pub fn command(&self, key: &str) -> Option<Command> {
        let account = self.account();
        Some(account.commands[account.latest(key)?].record.clone())
    }

    /// How many commands with this key took effect.
    pub fn sent_with_key(&self, key: &str) -> usize {
        let account = self.account();
        let indexes = account.by_key.get(key).into_iter().flatten();
        indexes
            .filter(|index| account.commands[**index].record.sent)
            .count()
    }

    /// How many messages with this text went out, under any key. It reads every command.
    pub fn sent_with_text(&self, text: &str) -> usize {
        let account = self.account();
        let commands = account.commands.iter().map(|command| &command.record);
        commands
            .filter(|command| command.sent && command.text.as_deref() == Some(text))
            .count()
    }

    /// Every POST of a command, in order of arrival.
    pub fn command_requests(&self) -> Vec<Request> {
        self.account().command_requests.clone()
    }

    /// Every request for a stream, in order of arrival.
    pub fn stream_requests(&self) -> Vec<Request> {
        self.account().stream_requests.clone()
    }

    /// Waits until the totals meet a condition, such as `|stats| stats.streams_open == 2`.
    ///
    /// # Panics
    /// After 90 s, with the totals, so that a test fails instead of hanging.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Stats) -> bool) {
        let started = Instant::now();
        loop {
            let stats = self.stats();
            if condition(&stats) {
                return;
            }
            assert!(
                started.elapsed() < WAIT_LIMIT,
                "the condition was not met in time: {stats:?}"
            );
            sleep(Duration::from_millis(5)).await;
        }
    }
}
