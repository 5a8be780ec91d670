//! The core: every decision, with no I/O, clock or runtime.
//!
//! Use it to write a driver for another runtime. Start with [`Machine`].

mod agenda;
mod auth;
mod buffer;
mod follower;
mod frames;
mod gate;
mod io;
mod link;
mod polls;
mod reduced;
mod refusals;
mod roster;
mod schedule;
mod stream;

use std::fmt;
use std::sync::Arc;

pub use mapier_stream::Moment;

use self::auth::Auth;
use self::frames::Cursor;
pub use self::io::{Action, Head, SubscriptionId};
use self::link::{Connection, Link, LinkView, News};
pub(crate) use self::reduced::Cell;
use self::roster::Roster;
use crate::{Binding, ConfigError, Decode, Policy, Status, StopReason};

/// One stream, and any number of subscriptions that follow it and poll.
///
/// After each call that takes `now`, the driver
///
/// 1. does what [`poll_action`](Self::poll_action) says until that gives `None`,
/// 2. sends as many polls as it has room for, each named by [`start_poll`](Self::start_poll), and
/// 3. calls [`handle_timeout`](Self::handle_timeout) once [`poll_timeout`](Self::poll_timeout) has
///    come. An early call does no harm.
///
/// ```
/// use mapier_fallback::Binding;
/// use mapier_fallback::machine::{Action, Head, Machine, Moment};
///
/// let binding = Binding::<u64>::snapshot_event("count").version(|count| *count);
/// let mut machine = Machine::new(binding, 7)?;
/// let now = Moment::ZERO;
/// let id = machine.subscribe(now, "");
/// assert!(matches!(machine.poll_action(), Some(Action::Connect { .. })));
///
/// machine.handle_stream_head(now, Head::new(200));
/// assert_eq!(machine.start_poll(now), Some(id));
/// machine.handle_chunk(now, b"id: 1\ndata: 1\n\nid: 2\ndata: 2\n\n");
/// machine.handle_poll_response(now, id, &Head::new(200), b"1");
///
/// let mut counts = Vec::new();
/// while let Some(action) = machine.poll_action() {
///     if let Action::Event(_, event) = action {
///         counts.push(event.into_data());
///     }
/// }
/// assert_eq!(counts, [1, 2]);
/// # Ok::<(), mapier_fallback::ConfigError>(())
/// ```
pub struct Machine<S, E = S, T = ()> {
    roster: Roster<S, E, T>,
    /// `None` while nobody needs a stream.
    link: Option<Link>,
    framer: sse_wire::Framer,
    cursor: Cursor,
    auth: Auth,
}

impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// A machine with no subscription. Give each a different `jitter_seed`, except in tests.
    ///
    /// # Errors
    /// Fails if the binding is incomplete or contradicts its policy.
    pub fn new(binding: Binding<S, E, T>, jitter_seed: u64) -> Result<Self, ConfigError> {
        binding.check()?;
        let size_limit = binding.rules.settings.policy.max_event_size;
        Ok(Self {
            roster: Roster::new(binding, jitter_seed),
            link: None,
            framer: sse_wire::Framer::new().with_max_event_size(size_limit),
            cursor: Cursor::default(),
            auth: Auth::default(),
        })
    }

    /// Adds a subscription to the events that [have this key](Binding::key), or to all events if
    /// the binding reads no keys. Its status is [`Status::Connecting`] until an action says more.
    ///
    /// The first one opens the stream. Without keys the last one to stop closes it; with keys it
    /// stays open for those to come.
    pub fn subscribe(&mut self, now: Moment, key: &str) -> SubscriptionId {
        self.add(now, key, Arc::clone(self.policy()), Cell::Own(None))
    }

    /// As [`subscribe`](Self::subscribe), with changes to the settings for its polls, buffers and
    /// budgets. Those for the stream, its pauses and refusals are shared, and stay the binding's.
    ///
    /// # Errors
    /// Fails if the changed policy cannot work.
    pub fn subscribe_with(
        &mut self,
        now: Moment,
        key: &str,
        tune: impl FnOnce(&mut Policy),
    ) -> Result<SubscriptionId, ConfigError> {
        let policy = self.policy().tuned(tune, self.roster.binding.can_poll())?;
        Ok(self.add(now, key, policy, Cell::Own(None)))
    }

    pub(crate) fn add(
        &mut self,
        now: Moment,
        key: &str,
        policy: Arc<Policy>,
        cell: Cell<T>,
    ) -> SubscriptionId {
        if self.policy().poll_only {
            self.roster.link = LinkView {
                connection: Connection::Down,
                degraded: true,
            };
        } else if self.link.is_none() {
            let seed = self.roster.agenda.random.u64(..);
            let polls_cover = self.roster.binding.can_poll();
            self.link = Some(Link::new(now, Arc::clone(self.policy()), polls_cover, seed));
            self.roster.link = LinkView::default();
        }
        let id = self.roster.add(now, key, policy, cell);
        self.settle(now);
        id
    }

    /// Has every subscription poll now, and cuts short the wait before a reconnect, as when a tab
    /// comes back into view or the network returns. Only a `Retry-After` or a refusal delays either.
    pub fn nudge_all(&mut self, now: Moment) {
        self.roster.tell_all(now, |follower, _| follower.nudge());
        if let Some(link) = &mut self.link {
            link.nudge(now);
        }
        self.settle(now);
    }

    /// Asks for a poll now, as after the caller has changed the resource. Only a `Retry-After` delays it.
    /// With nothing to poll, it cuts short the wait before a reconnect instead.
    pub fn nudge(&mut self, now: Moment, id: SubscriptionId) {
        let is_running = self.roster.tell(now, id, |f, _| f.nudge()).is_some();
        if let Some(link) = &mut self.link
            && is_running
            && !self.roster.binding.can_poll()
        {
            link.nudge(now);
        }
        self.settle(now);
    }

    /// Asks for a snapshot's events even if its version was delivered, because the subscriber has
    /// lost some. They come as [`Origin::Repair`](crate::Origin::Repair).
    pub fn repair(&mut self, now: Moment, id: SubscriptionId) {
        self.roster.tell(now, id, |follower, _| follower.repair());
        self.settle(now);
    }

    /// Stops a subscription, unless it has stopped already.
    pub fn stop(&mut self, now: Moment, id: SubscriptionId) {
        self.roster.tell(now, id, |follower, cx| {
            follower.stop(StopReason::Manual, cx);
        });
        self.settle(now);
    }

    /// Time has passed.
    pub fn handle_timeout(&mut self, now: Moment) {
        self.roster.handle_timeout(now);
        if self.auth.deadline().is_some_and(|due| due <= now) {
            self.roster.agenda.push(Action::CancelRefresh);
            self.handle_refresh(now, false);
        }
        if let Some(link) = &mut self.link
            && let Some(news) = link.handle_timeout(now, &mut self.roster.agenda)
        {
            self.spread(now, news);
        }
        self.settle(now);
    }

    /// Takes the next thing for the driver to do.
    #[inline]
    pub fn poll_action(&mut self) -> Option<Action<E>> {
        self.roster.poll_action()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Moment> {
        let link = self.link.as_ref().and_then(Link::deadline);
        earliest([self.roster.deadline(), link, self.auth.deadline()])
    }

    /// A subscription's status.
    pub fn status(&self, id: SubscriptionId) -> Status {
        let follower = self.roster.get(id);
        follower.map_or(Status::Stopped, |follower| follower.status)
    }

    /// A subscription's reduced state, from its first snapshot until [`Action::Stopped`].
    pub fn state(&self, id: SubscriptionId) -> Option<&T> {
        self.roster.get(id)?.reduced.cell.get()
    }

    /// A subscription's key, until [`Action::Stopped`].
    pub fn key(&self, id: SubscriptionId) -> Option<&str> {
        Some(&self.roster.get(id)?.key)
    }

    /// Whether the server has refused the stream, so that polls alone are left.
    pub fn is_stream_refused(&self) -> bool {
        self.link.as_ref().is_some_and(Link::is_refused)
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn is_terminal(&self, name: &str) -> bool {
        self.roster.binding.is_terminal(name)
    }

    pub(crate) fn policy(&self) -> &Arc<Policy> {
        &self.roster.binding.rules.settings.policy
    }

    fn spread(&mut self, now: Moment, news: News) {
        self.roster.link = self.link.as_ref().map(Link::view).unwrap_or_default();
        self.roster
            .tell_all(now, |follower, cx| follower.handle_news(news, cx));
    }

    /// Ends every input: lets go of a stream that nobody needs, or starts an attempt that is due.
    fn settle(&mut self, now: Moment) {
        if self.roster.agenda.running == 0 && !self.roster.is_keyed() {
            self.close();
        }
        let Some(link) = &mut self.link else {
            return;
        };
        if link.start_attempt(now) {
            self.auth.stamp(&mut link.ticket);
            self.framer.reset();
            self.framer.set_last_event_id(self.cursor.latest());
            let agenda = &mut self.roster.agenda;
            let last_event_id = self.cursor.resume_from(agenda.cursor_holders > 0);
            agenda.push(Action::Connect { last_event_id });
        }
    }

    /// Lets go of the stream, once no subscription is left.
    pub(crate) fn close(&mut self) {
        let link = self.link.take();
        if link.is_some_and(|link| link.is_connecting() || link.is_open()) {
            self.roster.agenda.push(Action::Disconnect);
        }
        if std::mem::take(&mut self.auth).deadline().is_some() {
            self.roster.agenda.push(Action::CancelRefresh);
        }
        self.cursor = Cursor::default();
    }
}

impl<S, E, T> fmt::Debug for Machine<S, E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("subscriptions", &self.roster.agenda.running)
            .field("link", &self.link)
            .finish_non_exhaustive()
    }
}

pub(crate) fn earliest<const N: usize>(deadlines: [Option<Moment>; N]) -> Option<Moment> {
    deadlines.into_iter().flatten().min()
}
