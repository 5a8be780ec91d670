//! The core: every decision, with no I/O, clock or runtime.
//!
//! Use it to write a driver for another runtime. Start with [`Machine`].

mod auth;
mod buffer;
mod connection;
mod frames;
mod io;
mod outputs;
mod polls;
mod reduced_state;
mod refusals;
mod schedule;
mod stream;
mod subscription;
mod subscriptions;
mod version_gate;

use std::fmt;
use std::sync::Arc;

pub use mapier_stream::Moment;

use self::auth::Auth;
use self::connection::{Connection, ConnectionChange, ConnectionState, ConnectionView};
use self::frames::Cursor;
pub use self::io::{Action, Head, SubscriptionId};
pub(crate) use self::reduced_state::StateSlot;
use self::subscriptions::Subscriptions;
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
    subscriptions: Subscriptions<S, E, T>,
    /// `None` while no subscription needs a stream.
    connection: Option<Connection>,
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
            subscriptions: Subscriptions::new(binding, jitter_seed),
            connection: None,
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
        self.add(now, key, Arc::clone(self.policy()), StateSlot::Own(None))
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
        let policy = self
            .policy()
            .tuned(tune, self.subscriptions.binding.can_poll())?;
        Ok(self.add(now, key, policy, StateSlot::Own(None)))
    }

    pub(crate) fn add(
        &mut self,
        now: Moment,
        key: &str,
        policy: Arc<Policy>,
        slot: StateSlot<T>,
    ) -> SubscriptionId {
        if self.policy().poll_only {
            self.subscriptions.connection = ConnectionView {
                state: ConnectionState::Down,
                degraded: true,
            };
        } else if self.connection.is_none() {
            let seed = self.subscriptions.outputs.random.u64(..);
            let polls_cover = self.subscriptions.binding.can_poll();
            self.connection = Some(Connection::new(
                now,
                Arc::clone(self.policy()),
                polls_cover,
                seed,
            ));
            self.subscriptions.connection = ConnectionView::default();
        }
        let id = self.subscriptions.add(now, key, policy, slot);
        self.finish_input(now);
        id
    }

    /// Has every subscription poll now, and cuts short the wait before a reconnect, as when a tab
    /// comes back into view or the network returns. Only a `Retry-After` or a refusal delays either.
    pub fn nudge_all(&mut self, now: Moment) {
        self.subscriptions
            .update_all(now, |subscription, _| subscription.nudge());
        if let Some(connection) = &mut self.connection {
            connection.nudge(now);
        }
        self.finish_input(now);
    }

    /// Asks for a poll now, as after the caller has changed the resource. Only a `Retry-After` delays it.
    /// With nothing to poll, it cuts short the wait before a reconnect instead.
    pub fn nudge(&mut self, now: Moment, id: SubscriptionId) {
        let is_running = self
            .subscriptions
            .update(now, id, |it, _| it.nudge())
            .is_some();
        if let Some(connection) = &mut self.connection
            && is_running
            && !self.subscriptions.binding.can_poll()
        {
            connection.nudge(now);
        }
        self.finish_input(now);
    }

    /// Asks for a snapshot's events even if its version was delivered, because the subscriber has
    /// lost some. They come as [`Origin::Repair`](crate::Origin::Repair).
    pub fn repair(&mut self, now: Moment, id: SubscriptionId) {
        self.subscriptions
            .update(now, id, |subscription, _| subscription.repair());
        self.finish_input(now);
    }

    /// Stops a subscription, unless it has stopped already.
    pub fn stop(&mut self, now: Moment, id: SubscriptionId) {
        self.subscriptions.update(now, id, |subscription, cx| {
            subscription.stop(StopReason::Manual, cx);
        });
        self.finish_input(now);
    }

    /// Runs the timers that are due at `now`.
    pub fn handle_timeout(&mut self, now: Moment) {
        self.subscriptions.handle_timeout(now);
        if self.auth.deadline().is_some_and(|due| due <= now) {
            self.subscriptions.outputs.push(Action::CancelRefresh);
            self.handle_refresh(now, false);
        }
        if let Some(connection) = &mut self.connection
            && let Some(change) = connection.handle_timeout(now, &mut self.subscriptions.outputs)
        {
            self.broadcast(now, change);
        }
        self.finish_input(now);
    }

    /// Takes the next thing for the driver to do.
    #[inline]
    pub fn poll_action(&mut self) -> Option<Action<E>> {
        self.subscriptions.poll_action()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Moment> {
        let connection = self.connection.as_ref().and_then(Connection::deadline);
        earliest([
            self.subscriptions.deadline(),
            connection,
            self.auth.deadline(),
        ])
    }

    /// A subscription's status.
    pub fn status(&self, id: SubscriptionId) -> Status {
        let subscription = self.subscriptions.get(id);
        subscription.map_or(Status::Stopped, |subscription| subscription.status)
    }

    /// A subscription's reduced state, from its first snapshot until [`Action::Stopped`].
    pub fn state(&self, id: SubscriptionId) -> Option<&T> {
        self.subscriptions.get(id)?.reduced.slot.get()
    }

    /// A subscription's key, until [`Action::Stopped`].
    pub fn key(&self, id: SubscriptionId) -> Option<&str> {
        Some(&self.subscriptions.get(id)?.key)
    }

    /// Whether the server has refused the stream, so that polls alone are left.
    pub fn is_stream_refused(&self) -> bool {
        self.connection.as_ref().is_some_and(Connection::is_refused)
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn is_terminal(&self, name: &str) -> bool {
        self.subscriptions.binding.is_terminal(name)
    }

    pub(crate) fn policy(&self) -> &Arc<Policy> {
        &self.subscriptions.binding.rules.settings.policy
    }

    fn broadcast(&mut self, now: Moment, change: ConnectionChange) {
        self.subscriptions.connection = self
            .connection
            .as_ref()
            .map(Connection::view)
            .unwrap_or_default();
        self.subscriptions.update_all(now, |subscription, cx| {
            subscription.handle_connection_change(change, cx);
        });
    }

    /// Called after every input. Closes a stream that no subscription needs, or starts a connection
    /// attempt that is due.
    fn finish_input(&mut self, now: Moment) {
        if self.subscriptions.outputs.running == 0 && !self.subscriptions.is_keyed() {
            self.close();
        }
        let Some(connection) = &mut self.connection else {
            return;
        };
        if connection.start_attempt(now) {
            self.auth.handle_sent(&mut connection.auth_attempts);
            self.framer.reset();
            self.framer.set_last_event_id(self.cursor.latest());
            let outputs = &mut self.subscriptions.outputs;
            outputs.has_new_version = false;
            let last_event_id = self.cursor.resume_from(outputs.cursor_holders > 0);
            outputs.push(Action::Connect { last_event_id });
        }
    }

    /// Closes the stream and resets its state. Call it only when no subscription is left.
    pub(crate) fn close(&mut self) {
        let connection = self.connection.take();
        if connection.is_some_and(|connection| connection.is_connecting() || connection.is_open()) {
            self.subscriptions.outputs.push(Action::Disconnect);
        }
        if std::mem::take(&mut self.auth).deadline().is_some() {
            self.subscriptions.outputs.push(Action::CancelRefresh);
        }
        self.cursor = Cursor::default();
    }
}

impl<S, E, T> fmt::Debug for Machine<S, E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("subscriptions", &self.subscriptions.outputs.running)
            .field("link", &self.connection)
            .finish_non_exhaustive()
    }
}

pub(crate) fn earliest<const N: usize>(deadlines: [Option<Moment>; N]) -> Option<Moment> {
    deadlines.into_iter().flatten().min()
}
