//! One simulated run: a driver for the machine, and everything between it and the server.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use mapier_fallback::Origin;
use mapier_fallback::machine::{Action, Head, Machine, Moment, SubscriptionId};

use super::checker::Checker;
use super::server::{Change, Resource, State};
use super::{Case, Restarts};
use crate::harness::ms;

/// The longest that a fault holds anything back.
pub(super) const LONGEST_DELAY: Duration = ms(5000);
pub(super) const LONGEST_RETRY_AFTER: Duration = ms(8000);
const STREAM_LATENCY: Duration = ms(20);
const HEARTBEAT: Duration = ms(4000);

pub(super) struct Network {
    case: Case,
    random: Rng,
    now: Moment,
    /// By time, and then in the order planned.
    plan: BTreeMap<(Moment, u64), Step>,
    planned: u64,
    machine: Machine<State, Change, State>,
    subscribers: Vec<Subscriber>,
    connection: Connection,
    outage_ends: Moment,
    no_poll_before: Moment,
}

struct Subscriber {
    id: SubscriptionId,
    resource: Resource,
    checker: Checker,
    /// Counts polls and cancellations, so that the answer to a cancelled poll is dropped.
    poll: u64,
}

#[derive(Default)]
struct Connection {
    /// Counts connects and ends, so that what was meant for an earlier connection is dropped.
    number: u64,
    opened: Option<Moment>,
    carried_bytes: bool,
    last_id: String,
    id_at_connect: String,
    /// A pushed event has been delivered since the connect.
    delivered: bool,
    /// It is open, but nothing gets through.
    stalled: bool,
    failures: u32,
    no_connect_before: Moment,
}

enum Step {
    Change(usize),
    Heartbeat,
    Head(u64, Option<Head>),
    Bytes(u64, String),
    Answer(usize, u64, Option<(Head, String)>),
}

impl Network {
    pub(super) fn new(case: Case) -> Self {
        let mut machine = Machine::new(case.binding(), case.seed).unwrap();
        let subscriber = |key: usize| Subscriber {
            id: machine.subscribe(Moment::ZERO, &key.to_string()),
            resource: Resource::new(u32::from(case.restarts != Restarts::Never)),
            checker: Checker::default(),
            poll: 0,
        };
        Self {
            subscribers: (0..case.resources).map(subscriber).collect(),
            random: Rng::with_seed(!case.seed),
            case,
            now: Moment::ZERO,
            plan: BTreeMap::new(),
            planned: 0,
            machine,
            connection: Connection::default(),
            outage_ends: Moment::ZERO,
            no_poll_before: Moment::ZERO,
        }
    }

    pub(super) fn run(mut self) {
        for index in 0..self.case.resources {
            self.plan(Duration::ZERO, Step::Change(index));
        }
        self.plan(HEARTBEAT, Step::Heartbeat);
        let converges_at = self.case.converges_at();
        while self.now <= converges_at + LONGEST_DELAY {
            self.run_actions();
            let timeout = self.machine.poll_timeout().expect("a timer is armed");
            let next = self.plan.first_entry().unwrap();
            let due = next.key().0.min(timeout);
            let next_step = (next.key().0 == due).then(|| next.remove());
            if due > converges_at {
                self.check_convergence();
            }
            assert!(due >= self.now, "a deadline was left in the past");
            self.now = due;
            match next_step {
                Some(next_step) => self.run_step(next_step),
                None => self.machine.handle_timeout(due),
            }
        }
    }

    fn check_convergence(&self) {
        for subscriber in &self.subscribers {
            subscriber
                .checker
                .check_polled_lately(self.now, self.no_poll_before, &self.case);
            let state = self.machine.state(subscriber.id).expect("a state");
            let age = subscriber.resource.age_of(state).expect("a true state");
            let under_way = usize::from(self.case.busy);
            assert!(age <= under_way, "{state:?} is {age} changes behind");
        }
    }

    fn run_actions(&mut self) {
        while let Some(action) = self.machine.poll_action() {
            match action {
                Action::Connect { .. } => self.connect(),
                Action::Disconnect => self.record_end(false),
                Action::CancelPoll(id) => {
                    let index = self.index_of(id);
                    self.subscribers[index].poll += 1;
                }
                Action::Event(id, event) => {
                    self.connection.delivered |= event.origin() == Origin::Stream;
                    let index = self.index_of(id);
                    self.subscribers[index]
                        .checker
                        .check_event(&event, &self.case);
                }
                Action::StateChanged(id) => {
                    let index = self.index_of(id);
                    let Subscriber {
                        checker, resource, ..
                    } = &mut self.subscribers[index];
                    checker.check_state(self.machine.state(id).unwrap(), resource, &self.case);
                }
                Action::StatusChanged(..) | Action::Diagnostic(..) => {}
                unexpected => panic!("{unexpected:?}"),
            }
        }
        while let Some(id) = self.machine.start_poll(self.now) {
            self.poll(self.index_of(id));
        }
    }

    fn connect(&mut self) {
        assert!(
            self.now >= self.connection.no_connect_before,
            "an early connect"
        );
        self.connection.delivered = false;
        self.connection
            .id_at_connect
            .clone_from(&self.connection.last_id);
        self.connection.number += 1;
        let head = match self.failure() {
            None => Some(Head::new(200)),
            Some(0) => return,
            Some(1) => None,
            Some(2) => Some(Head::new(404)),
            Some(_) => Some(self.rejection()),
        };
        self.plan(STREAM_LATENCY, Step::Head(self.connection.number, head));
    }

    fn poll(&mut self, index: usize) {
        self.subscribers[index].poll += 1;
        self.subscribers[index]
            .checker
            .check_poll(self.now, self.no_poll_before, &self.case);
        // A replica that lags after a return to its epoch looks like a counter that began again.
        let lags = self.draws_fault() && self.case.restarts != Restarts::LeaveLateEvents;
        let behind = if lags { self.random.usize(..5) } else { 0 };
        let state = self.subscribers[index].resource.lagging(behind);
        let answer = match self.failure() {
            None => Some((Head::new(200), serde_json::to_string(&state).unwrap())),
            Some(0) => return,
            Some(1) => None,
            Some(2) => Some((Head::new(200), "<html>".to_owned())),
            Some(_) => Some((self.rejection(), String::new())),
        };
        let latency = self.perhaps_delayed(self.case.poll_latency);
        let number = self.subscribers[index].poll;
        self.plan(latency, Step::Answer(index, number, answer));
    }

    fn run_step(&mut self, next_step: Step) {
        match next_step {
            Step::Change(index) => self.change(index),
            Step::Heartbeat => {
                self.send(STREAM_LATENCY, ":\n\n".to_owned());
                self.plan(HEARTBEAT, Step::Heartbeat);
                self.inject_fault();
            }
            Step::Head(number, head) if number == self.connection.number => self.open(head),
            Step::Bytes(number, bytes) if number == self.connection.number => {
                self.connection.carried_bytes = true;
                if let Some(id) = bytes.lines().find_map(|line| line.strip_prefix("id: ")) {
                    id.clone_into(&mut self.connection.last_id);
                }
                let (first, second) = bytes.as_bytes().split_at(self.random.usize(..bytes.len()));
                self.machine.handle_chunk(self.now, first);
                self.machine.handle_chunk(self.now, second);
            }
            Step::Answer(index, number, answer) if number == self.subscribers[index].poll => {
                let id = self.subscribers[index].id;
                let Some((head, body)) = answer else {
                    return self.machine.handle_poll_error(self.now, id, "reset".into());
                };
                let held_until = self.now + head.retry_after.unwrap_or_default();
                self.no_poll_before = self.no_poll_before.max(held_until);
                self.machine
                    .handle_poll_response(self.now, id, &head, body.as_bytes());
            }
            Step::Head(..) | Step::Bytes(..) | Step::Answer(..) => {}
        }
    }

    fn open(&mut self, head: Option<Head>) {
        let Some(head) = head else {
            return self.drop_stream();
        };
        self.connection.no_connect_before = self.now + head.retry_after.unwrap_or_default();
        if head.status == 200 {
            self.connection.opened = Some(self.now);
            self.connection.stalled = self.draws_fault();
            self.send(STREAM_LATENCY, ": connected\n\n".to_owned());
        }
        self.machine.handle_stream_head(self.now, head);
    }

    fn change(&mut self, index: usize) {
        if !self.has_faults() && !self.case.busy {
            return;
        }
        let pause = self.case.change_interval.mul_f64(0.1 + self.random.f64());
        self.plan(pause, Step::Change(index));
        let (value, step) = (self.random.u32(1..), self.random.u32(1..=3));
        if self.case.restarts != Restarts::Never && self.draws_fault() && self.random.u8(..4) == 0 {
            self.subscribers[index].resource.restart(value);
            if self.case.restarts == Restarts::EndTheStream && self.connection.opened.is_some() {
                self.drop_stream();
            }
            return;
        }
        let step = if self.case.dense { 1 } else { step };
        let change = self.subscribers[index].resource.change(step, value);
        let is_garbled = self.draws_fault() && self.random.u8(..4) == 0;
        let data = serde_json::to_string(&change).unwrap();
        let data = if is_garbled { &data[1..] } else { &data };
        let frame = format!("event: {index}\nid: {}\ndata: {data}\n\n", change.0);
        let copies = usize::from(!self.draws_fault()) + usize::from(self.draws_fault());
        for _ in 0..copies {
            let latency = self.perhaps_delayed(STREAM_LATENCY);
            self.send(latency, frame.clone());
        }
    }

    /// Perhaps drops or stalls the stream, or begins an outage of both channels.
    fn inject_fault(&mut self) {
        if !self.draws_fault() {
            return;
        }
        if self.random.u8(..3) == 0 {
            self.outage_ends = self.now + ms(self.random.u64(..30_000));
        }
        if self.connection.opened.is_some() {
            self.connection.stalled = true;
            if self.random.bool() {
                self.drop_stream();
            }
        }
    }

    fn drop_stream(&mut self) {
        self.machine.handle_stream_end(self.now, None);
        self.record_end(true);
    }

    /// Works out the least wait before the next connect: half the backoff, since jitter may take
    /// the other half.
    fn record_end(&mut self, is_orderly: bool) {
        let connection = &mut self.connection;
        let has_advanced = connection.delivered || connection.last_id != connection.id_at_connect;
        let is_completed = is_orderly && connection.opened.is_some() && has_advanced;
        let age = connection.opened.take().map(|opened| self.now - opened);
        let was_healthy = std::mem::take(&mut connection.carried_bytes)
            && age >= Some(self.case.policy.healthy_after);
        let earlier_failures = if is_completed { 0 } else { connection.failures };
        let step = if was_healthy { 0 } else { earlier_failures + 1 };
        connection.failures = if is_completed { 0 } else { step };
        connection.number += 1;
        let backoff = self.case.backoff_base * 2_u32.pow(step.min(10));
        let least = self.now + backoff.min(self.case.backoff_cap) / 2;
        connection.no_connect_before = connection.no_connect_before.max(least);
    }

    fn send(&mut self, latency: Duration, bytes: String) {
        if self.connection.opened.is_some() && !self.connection.stalled {
            self.plan(latency, Step::Bytes(self.connection.number, bytes));
        }
    }

    fn has_faults(&self) -> bool {
        self.now.since_origin() < self.case.faults_end
    }

    fn draws_fault(&mut self) -> bool {
        self.has_faults() && self.random.f64() < self.case.fault_rate
    }

    /// Which of four ways a request fails in, if it does.
    fn failure(&mut self) -> Option<u8> {
        let is_down = self.has_faults() && self.now < self.outage_ends;
        (is_down || self.draws_fault()).then(|| self.random.u8(..4))
    }

    fn rejection(&mut self) -> Head {
        let wait = LONGEST_RETRY_AFTER.mul_f64(self.random.f64());
        let mut head = Head::new(503);
        head.retry_after = self.random.bool().then_some(wait);
        head
    }

    fn perhaps_delayed(&mut self, usual: Duration) -> Duration {
        let delayed = LONGEST_DELAY.mul_f64(self.random.f64());
        if self.draws_fault() { delayed } else { usual }
    }

    fn plan(&mut self, after: Duration, next_step: Step) {
        self.planned += 1;
        self.plan
            .insert((self.now + after, self.planned), next_step);
    }

    fn index_of(&self, id: SubscriptionId) -> usize {
        self.subscribers.iter().position(|s| s.id == id).unwrap()
    }
}
