//! A machine with one subscription, on a clock that the test moves. Times are in milliseconds.

use std::time::Duration;

use mapier_fallback::machine::{Action, Head, Machine, Moment, SubscriptionId};
use mapier_fallback::{
    Binding, Diagnostic, Event, Exponential, Origin, Policy, Status, StopReason, VersionGap,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
pub(crate) struct Snapshot {
    #[serde(default)]
    pub(crate) version: Value,
    /// The state, one letter an item.
    #[serde(default)]
    pub(crate) items: String,
    /// The names of the events that it maps to.
    #[serde(default)]
    pub(crate) events: Vec<String>,
}

pub(crate) type Job<T = ()> = Binding<Snapshot, String, T>;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Round numbers and no jitter, with the first poll's wait, the ceiling, the spacing and the
/// healthy age turned off.
pub(crate) fn flat_policy() -> Policy {
    let flat = Exponential::new(ms(100), ms(100)).factor(1.0).jitter(0.0);
    let mut policy = Policy::default();
    policy.deadman_delay = ms(1000);
    policy.deadman_growth = 1.0;
    policy.stale_timeout = Some(ms(5000));
    (policy.poll_backoff, policy.reconnect_backoff) = (flat, flat);
    policy.degraded_after_failures = 2;
    policy.degraded_poll_interval = ms(2000);
    (policy.first_poll_wait, policy.poll_ceiling) = (None, None);
    policy.poll_spacing = Duration::ZERO;
    policy.healthy_after = Duration::ZERO;
    policy.refusal_probe_interval = None;
    policy
}

pub(crate) fn undeclared_job() -> Job {
    Binding::snapshot_events(|snapshot: Snapshot| {
        let Snapshot { events, items, .. } = snapshot;
        events.into_iter().map(move |name| (name, items.clone()))
    })
    .terminal(["done"])
    .policy(flat_policy())
}

pub(crate) fn job() -> Job {
    undeclared_job().version(|snapshot| snapshot.version.clone())
}

pub(crate) fn default_job() -> Job {
    job().policy(Policy::default())
}

/// Its state is the snapshot's items, with each event's data appended.
pub(crate) fn reduced(job: Job) -> Job<String> {
    job.reduce(
        |snapshot| snapshot.items.clone(),
        |items: &mut String, event| items.push_str(event.data()),
    )
}

pub(crate) fn pending(version: impl Into<Value>) -> Value {
    json!({ "version": version.into() })
}

pub(crate) fn completed(version: impl Into<Value>) -> Value {
    json!({ "version": version.into(), "events": ["done"] })
}

/// A snapshot that maps to one `state` event.
pub(crate) fn holding(version: impl Into<Value>, items: &str) -> Value {
    json!({ "version": version.into(), "items": items, "events": ["state"] })
}

pub(crate) struct Harness<S = Snapshot, T = ()> {
    pub(crate) machine: Machine<S, String, T>,
    pub(crate) id: SubscriptionId,
    pub(crate) now: u64,
    pub(crate) events: Vec<Event<String>>,
    pub(crate) diagnostics: Vec<(u64, Diagnostic)>,
    pub(crate) statuses: Vec<Status>,
    /// Each announced state, with how many events had been delivered by then.
    pub(crate) states: Vec<(usize, T)>,
    pub(crate) stopped: Option<(u64, StopReason)>,
    pub(crate) polls: Vec<u64>,
    pub(crate) polls_out: Vec<SubscriptionId>,
    pub(crate) connects: Vec<u64>,
    pub(crate) last_event_id: Option<String>,
    pub(crate) is_connecting: bool,
    pub(crate) disconnects: Vec<u64>,
    pub(crate) refreshes: usize,
    pub(crate) cancelled_refreshes: usize,
}

impl<S: mapier_fallback::Decode, T: Clone> Harness<S, T> {
    /// Created, with its connect unanswered.
    pub(crate) fn new(binding: Binding<S, String, T>) -> Self {
        let mut machine = Machine::new(binding, 7).unwrap();
        let id = machine.subscribe(Moment::ZERO, "a");
        let mut harness = Self {
            machine,
            id,
            now: 0,
            events: Vec::new(),
            diagnostics: Vec::new(),
            statuses: Vec::new(),
            states: Vec::new(),
            stopped: None,
            polls: Vec::new(),
            polls_out: Vec::new(),
            connects: Vec::new(),
            last_event_id: None,
            is_connecting: false,
            disconnects: Vec::new(),
            refreshes: 0,
            cancelled_refreshes: 0,
        };
        harness.input(|_, _| ());
        harness
    }

    /// Connected, with its first poll unanswered.
    pub(crate) fn accepted(binding: Binding<S, String, T>) -> Self {
        let mut harness = Self::new(binding);
        harness.accept();
        harness
    }

    pub(crate) fn hydrated_with(binding: Binding<S, String, T>, snapshot: Value) -> Self {
        let mut harness = Self::accepted(binding);
        harness.answer(snapshot);
        harness.events.clear();
        harness
    }

    pub(crate) fn hydrated(binding: Binding<S, String, T>) -> Self {
        Self::hydrated_with(binding, pending(0))
    }

    /// Gives the machine an input, and does all that a driver would do after it.
    pub(crate) fn input<R>(
        &mut self,
        input: impl FnOnce(&mut Machine<S, String, T>, Moment) -> R,
    ) -> R {
        let now = Moment::new(ms(self.now));
        let result = input(&mut self.machine, now);
        while let Some(action) = self.machine.poll_action() {
            self.record(action);
        }
        while let Some(id) = self.machine.start_poll(now) {
            assert!(!self.polls_out.contains(&id), "two polls at once");
            self.polls.push(self.now);
            self.polls_out.push(id);
        }
        result
    }

    fn record(&mut self, action: Action<String>) {
        match action {
            Action::Connect { last_event_id } => {
                self.connects.push(self.now);
                (self.last_event_id, self.is_connecting) = (last_event_id, true);
            }
            Action::Disconnect => {
                self.disconnects.push(self.now);
                self.is_connecting = false;
            }
            Action::CancelPoll(id) => self.polls_out.retain(|out| *out != id),
            Action::Refresh { .. } => self.refreshes += 1,
            Action::CancelRefresh => self.cancelled_refreshes += 1,
            Action::Event(_, event) => self.events.push(event),
            Action::StateChanged(id) => {
                let state = self.machine.state(id).unwrap().clone();
                self.states.push((self.events.len(), state));
            }
            Action::StatusChanged(_, status) => self.statuses.push(status),
            Action::Stopped(_, reason) => self.stopped = Some((self.now, reason)),
            Action::Diagnostic(_, diagnostic) => self.diagnostics.push((self.now, *diagnostic)),
        }
    }

    /// Moves the clock to `time`, through every deadline on the way.
    pub(crate) fn at(&mut self, time: u64) -> &mut Self {
        self.run_until(time, |_| ())
    }

    /// As `at`, with a server that reacts at each deadline.
    pub(crate) fn run_until(&mut self, time: u64, mut serve: impl FnMut(&mut Self)) -> &mut Self {
        serve(self);
        while let Some(due) = self.machine.poll_timeout()
            && due <= Moment::new(ms(time))
        {
            let due = due.since_origin().as_nanos().div_ceil(1_000_000);
            self.now = self.now.max(due.try_into().unwrap());
            self.input(Machine::handle_timeout);
            serve(self);
        }
        self.now = time;
        self
    }

    /// Moves the clock until a poll is out.
    pub(crate) fn await_poll(&mut self) -> &mut Self {
        let limit = self.now + 600_000;
        while self.polls_out.is_empty() {
            assert!(self.now < limit, "no poll came");
            self.at(self.now + 1);
        }
        self
    }

    pub(crate) fn accept(&mut self) {
        self.respond(Head::new(200));
    }

    pub(crate) fn respond(&mut self, head: impl Into<Head>) {
        assert!(std::mem::take(&mut self.is_connecting), "no connect is out");
        self.input(|machine, now| machine.handle_stream_head(now, head.into()));
    }

    pub(crate) fn fail_stream(&mut self) {
        self.is_connecting = false;
        self.input(|machine, now| machine.handle_stream_end(now, Some("reset".into())));
    }

    pub(crate) fn close(&mut self) {
        self.input(|machine, now| machine.handle_stream_end(now, None));
    }

    pub(crate) fn bytes(&mut self, bytes: &str) {
        self.input(|machine, now| machine.handle_chunk(now, bytes.as_bytes()));
    }

    pub(crate) fn comment(&mut self) {
        self.bytes(": ping\n\n");
    }

    pub(crate) fn push_named(&mut self, name: &str, id: impl std::fmt::Display, data: &str) {
        self.bytes(&format!("event: {name}\nid: {id}\ndata: \"{data}\"\n\n"));
    }

    pub(crate) fn push_item(&mut self, id: impl std::fmt::Display, item: &str) {
        self.push_named("progress", id, item);
    }

    pub(crate) fn push(&mut self, id: impl std::fmt::Display) {
        self.push_item(id, "");
    }

    /// Answers the oldest poll.
    #[expect(clippy::needless_pass_by_value, reason = "callers build it in place")]
    pub(crate) fn answer(&mut self, snapshot: Value) {
        self.reply(&Head::new(200), &snapshot.to_string());
    }

    pub(crate) fn answer_any(&mut self, snapshot: &Value) {
        while !self.polls_out.is_empty() {
            self.answer(snapshot.clone());
        }
    }

    pub(crate) fn reject_poll(&mut self, head: impl Into<Head>) {
        self.reply(&head.into(), "");
    }

    pub(crate) fn reply(&mut self, head: &Head, body: &str) {
        assert!(!self.polls_out.is_empty(), "no poll is out");
        let id = self.polls_out.remove(0);
        self.input(|machine, now| machine.handle_poll_response(now, id, head, body.as_bytes()));
    }

    pub(crate) fn renew(&mut self, renewed: bool) {
        self.input(|machine, now| machine.handle_refresh(now, renewed));
    }

    pub(crate) fn nudge(&mut self) {
        let id = self.id;
        self.input(|machine, now| machine.nudge(now, id));
    }

    pub(crate) fn status(&self) -> Status {
        self.machine.status(self.id)
    }

    pub(crate) fn reason(&self) -> Option<StopReason> {
        self.stopped.map(|(_, reason)| reason)
    }

    pub(crate) fn state(&self) -> Option<&T> {
        self.states.last().map(|(_, state)| state)
    }

    /// Each delivered event as `name@version`, with `/poll` or `/repair` unless it was pushed.
    pub(crate) fn delivered(&self) -> Vec<String> {
        let describe = |event: &Event<String>| {
            let version = event.version().map(ToString::to_string).unwrap_or_default();
            let origin = match event.origin() {
                Origin::Stream => "",
                Origin::Poll => "/poll",
                Origin::Repair => "/repair",
            };
            format!("{}@{version}{origin}", event.name())
        };
        self.events.iter().map(describe).collect()
    }

    /// When each diagnostic of a kind was reported.
    pub(crate) fn reported(&self, is_wanted: impl Fn(&Diagnostic) -> bool) -> Vec<u64> {
        let wanted = self.diagnostics.iter().filter(|(_, d)| is_wanted(d));
        wanted.map(|(time, _)| *time).collect()
    }

    pub(crate) fn gaps(&self) -> Vec<String> {
        let describe = |(_, diagnostic): &(u64, Diagnostic)| match diagnostic {
            Diagnostic::Gap(VersionGap { from, to, kind }) => Some(format!("{kind:?} {from} {to}")),
            _ => None,
        };
        self.diagnostics.iter().filter_map(describe).collect()
    }
}

/// How many diagnostics match a pattern.
macro_rules! reports {
    ($harness:expr, $pattern:pat) => {
        $harness
            .reported(|diagnostic| matches!(diagnostic, $pattern))
            .len()
    };
}
pub(crate) use reports;
