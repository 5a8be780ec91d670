//! The lanes against a simulated server and network, for days on end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use mapier_stream::lanes::{IN_FLIGHT, LaneAction, Lanes};
use mapier_stream::{Ending, Moment, Policy};
use sse_wire::Event;

use crate::{millis, secs};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// How the server and the network behave. Each `every` is the mean of a random interval, unless it
/// says otherwise.
#[derive(Clone, Default)]
struct Scenario {
    lanes: usize,
    length: Duration,
    event_every: Option<Duration>,
    has_quiet_nights: bool,
    heartbeat: Option<Duration>,
    /// Whether one timer sends the heartbeats of all connections.
    shares_heartbeat: bool,
    idle_timeout_is_fixed: bool,
    max_age: Option<Duration>,
    retry_hint: Option<Duration>,
    /// The share of connections that lag by up to 2 s.
    slow_share: f64,
    cut_every: Option<Duration>,
    cut_exactly_every: Option<Duration>,
    half_open_every: Option<Duration>,
    restart_every: Option<Duration>,
    when_second_dials: Option<ConnectionLimit>,
}

/// What a server that allows one connection does with another.
#[derive(Clone, Copy, Debug)]
enum ConnectionLimit {
    Refuses(Ending),
    ClosesIt,
    ClosesTheFirst,
}

#[derive(Clone, Copy)]
enum Step {
    Emit,
    Cut,
    ExactCut,
    HalfOpen,
    Restart,
    Reach(usize),
    Ping(usize),
    Expire(usize),
    Arrive(usize, Packet),
}

#[derive(Clone, Copy)]
enum Packet {
    Head,
    Comment,
    Frame(usize),
    End,
    Failure(Ending),
}

struct Connection {
    lane: usize,
    delay: Duration,
    is_subscribed: bool,
    /// Whether what is sent on it still arrives.
    carries: bool,
}

struct Run {
    scenario: Scenario,
    random: fastrand::Rng,
    now: Moment,
    agenda: BTreeMap<(Moment, u64), Step>,
    planned: u64,
    down_until: Moment,
    machine: Lanes,
    /// The connections that the client holds, by the order of their dialling.
    connections: BTreeMap<usize, Connection>,
    dials: Vec<Moment>,
    /// Each event's time of sending, and how often it was delivered.
    events: Vec<(Moment, u32)>,
    gaps: Vec<Range<Moment>>,
    daily_footprint: Vec<usize>,
}

impl Scenario {
    fn run(&self, seed: u64) -> Run {
        let mut machine = Lanes::new(&Policy::default(), self.lanes, Moment::ZERO, seed);
        if !self.idle_timeout_is_fixed {
            machine = machine.with_fitted_idle_timeout();
        }
        let mut run = Run {
            scenario: self.clone(),
            random: fastrand::Rng::with_seed(seed),
            now: Moment::ZERO,
            agenda: BTreeMap::new(),
            planned: 0,
            down_until: Moment::ZERO,
            machine,
            connections: BTreeMap::new(),
            dials: Vec::new(),
            events: Vec::new(),
            gaps: Vec::new(),
            daily_footprint: vec![
                0;
                usize::try_from(self.length.as_secs() / DAY.as_secs()).unwrap()
                    + 1
            ],
        };
        run.plan(secs(1), Step::Emit);
        for fault in [Step::Cut, Step::ExactCut, Step::HalfOpen, Step::Restart] {
            run.plan_again(fault);
        }
        // Run five more minutes with no events, so that timeouts reveal the last gaps.
        while run.now < Moment::new(self.length + secs(300)) {
            run.step();
        }
        run
    }
}

impl Run {
    fn step(&mut self) {
        let deadline = self
            .machine
            .poll_timeout()
            .expect("a timer is always armed");
        if let Some(first) = self
            .agenda
            .first_entry()
            .filter(|first| first.key().0 <= deadline)
        {
            let ((at, _), step) = first.remove_entry();
            self.now = at;
            self.happen(step);
            self.plan_again(step);
        } else {
            self.now = self.now.max(deadline);
            self.machine.handle_timeout(self.now);
        }
        while let Some(action) = self.machine.poll_action() {
            match action {
                LaneAction::Connect(lane) => self.dial(lane),
                LaneAction::Close(lane, _) => self
                    .connections
                    .retain(|_, connection| connection.lane != lane),
                LaneAction::Gap(gap) => self.gaps.push(gap),
            }
        }
        let day = usize::try_from(self.now.since_origin().as_secs() / DAY.as_secs()).unwrap();
        self.daily_footprint[day] = self.daily_footprint[day].max(self.machine.footprint());
    }

    fn dial(&mut self, lane: usize) {
        let is_slow = self.random.f64() < self.scenario.slow_share;
        let delay = millis(self.random.u64(if is_slow { 200..2000 } else { 20..80 }));
        self.connections.insert(
            self.dials.len(),
            Connection {
                lane,
                delay,
                is_subscribed: false,
                carries: true,
            },
        );
        self.plan(millis(250), Step::Reach(self.dials.len()));
        self.dials.push(self.now);
    }

    fn happen(&mut self, step: Step) {
        let subscribed: Vec<usize> = self
            .connections
            .iter()
            .filter(|(_, it)| it.is_subscribed)
            .map(|(&id, _)| id)
            .collect();
        match step {
            Step::Emit => {
                let time = self.now.since_origin();
                let is_night = self.scenario.has_quiet_nights
                    && time.as_secs() % DAY.as_secs() >= 16 * HOUR.as_secs();
                if !is_night && time < self.scenario.length && self.scenario.event_every.is_some() {
                    for id in subscribed {
                        self.send(id, Packet::Frame(self.events.len()));
                    }
                    self.events.push((self.now, 0));
                }
            }
            Step::Cut | Step::ExactCut | Step::HalfOpen => {
                if let Some(id) = self.random.choice(subscribed) {
                    self.sever(id, matches!(step, Step::HalfOpen));
                }
            }
            Step::Restart => {
                self.down_until = self.now + secs(self.random.u64(5..60));
                let is_silent = self.random.bool();
                for id in subscribed {
                    self.sever(id, is_silent);
                }
            }
            Step::Reach(id) => self.answer(id, subscribed.first().copied()),
            Step::Ping(id) => self.send(id, Packet::Comment),
            Step::Expire(id) => self.send(id, Packet::End),
            Step::Arrive(id, packet) => self.arrive(id, packet),
        }
    }

    fn answer(&mut self, id: usize, first: Option<usize>) {
        let connection_limit = self.scenario.when_second_dials.zip(first);
        if self.now < self.down_until {
            return self.send(id, Packet::Failure(Ending::Refused(None)));
        } else if let Some((ConnectionLimit::Refuses(ending), _)) = connection_limit {
            return self.send(id, Packet::Failure(ending));
        }
        self.send(id, Packet::Head);
        self.send(id, Packet::Comment);
        if let Some(period) = self.scenario.heartbeat {
            let phase = self.now.since_origin().as_secs_f64() % period.as_secs_f64();
            let gone = if self.scenario.shares_heartbeat {
                phase
            } else {
                0.0
            };
            self.plan(
                period.saturating_sub(Duration::from_secs_f64(gone)),
                Step::Ping(id),
            );
        }
        if let Some(age) = self.scenario.max_age {
            self.plan(age, Step::Expire(id));
        }
        match connection_limit {
            Some((ConnectionLimit::ClosesIt, _)) => self.send(id, Packet::End),
            Some((ConnectionLimit::ClosesTheFirst, first)) => self.send(first, Packet::End),
            _ => {}
        }
    }

    fn send(&mut self, id: usize, packet: Packet) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        match packet {
            Packet::Head => connection.is_subscribed = true,
            Packet::End => connection.is_subscribed = false,
            _ => {}
        }
        let delay = connection.delay;
        self.plan(delay, Step::Arrive(id, packet));
    }

    /// Breaks a connection, with all that is in flight.
    fn sever(&mut self, id: usize, is_silent: bool) {
        if !is_silent {
            self.arrive(id, Packet::Failure(Ending::Dropped));
        }
        if let Some(connection) = self.connections.get_mut(&id) {
            (connection.is_subscribed, connection.carries) = (false, false);
        }
    }

    fn arrive(&mut self, id: usize, packet: Packet) {
        let Some(&Connection {
            lane,
            carries: true,
            ..
        }) = self.connections.get(&id)
        else {
            return;
        };
        match packet {
            Packet::Head => {
                self.machine.handle_opened(self.now, lane);
                if let Some(hint) = self.scenario.retry_hint {
                    self.machine.handle_retry_hint(lane, hint);
                }
            }
            Packet::Comment => {
                self.machine.handle_comment(self.now, lane);
                self.machine.handle_bytes(self.now, lane);
            }
            Packet::Frame(number) => {
                let (id, data) = (
                    number.to_string(),
                    format!(r#"{{"commandId":"{number}","status":"","externalId":"{number}"}}"#),
                );
                let frame =
                    Event::new(&data).with_name(["command", "message", "receipt"][number % 3]);
                let frame = if number % 2 == 0 {
                    frame.with_id(&id)
                } else {
                    frame
                };
                self.events[number].1 +=
                    u32::from(self.machine.handle_frame(self.now, lane, frame));
                self.machine.handle_bytes(self.now, lane);
            }
            Packet::End => self.machine.handle_ended(self.now, lane),
            Packet::Failure(ending) => self.machine.handle_closed(self.now, lane, ending),
        }
        if matches!(packet, Packet::End | Packet::Failure(_)) {
            self.connections.remove(&id);
        }
    }

    fn plan_again(&mut self, step: Step) {
        let scenario = &self.scenario;
        let mut around =
            |mean: Option<Duration>| mean.map(|mean| mean.mul_f64(-(1.0 - self.random.f64()).ln()));
        let wait = match step {
            Step::Emit => around(scenario.event_every),
            Step::Cut => around(scenario.cut_every),
            Step::ExactCut => scenario.cut_exactly_every,
            Step::HalfOpen => around(scenario.half_open_every),
            Step::Restart => around(scenario.restart_every),
            Step::Ping(id) if self.connections.get(&id).is_some_and(|it| it.is_subscribed) => {
                scenario.heartbeat
            }
            _ => None,
        };
        if let Some(wait) = wait {
            self.plan(wait, step);
        }
    }

    fn plan(&mut self, wait: Duration, step: Step) {
        self.planned += 1;
        self.agenda.insert((self.now + wait, self.planned), step);
    }

    fn lost(&self) -> Vec<Moment> {
        self.events
            .iter()
            .filter(|(_, deliveries)| *deliveries == 0)
            .map(|(sent, _)| *sent)
            .collect()
    }

    fn assert_every_loss_lies_in_a_gap(&self) {
        for sent in self.lost() {
            // Gaps are measured in times of arrival, and the event would have arrived within
            // IN_FLIGHT.
            let gap = &self.gaps[self.gaps.partition_point(|gap| gap.end < sent)];
            assert!(
                gap.start <= sent + IN_FLIGHT,
                "the loss at {sent:?} lies in no gap"
            );
        }
    }

    fn doubled(&self) -> usize {
        self.events
            .iter()
            .filter(|(_, deliveries)| *deliveries > 1)
            .count()
    }

    fn dials_within(&self, time: Duration) -> usize {
        self.dials
            .iter()
            .filter(|at| at.since_origin() <= time)
            .count()
    }
}

fn calm(length: Duration) -> Scenario {
    Scenario {
        lanes: 2,
        length,
        event_every: Some(secs(1)),
        heartbeat: Some(secs(15)),
        ..Scenario::default()
    }
}

fn rough(lanes: usize, length: Duration) -> Scenario {
    Scenario {
        lanes,
        event_every: Some(secs(5)),
        has_quiet_nights: true,
        max_age: Some(secs(120)),
        slow_share: 0.1,
        cut_every: Some(secs(600)),
        half_open_every: Some(2 * HOUR),
        restart_every: Some(2 * DAY),
        ..calm(length)
    }
}

fn live_through_a_rough_month(lanes: usize) -> usize {
    let run = rough(lanes, 30 * DAY).run(2027);
    let lost = run.lost();
    let gap_time: Duration = run.gaps.iter().map(|gap| gap.end - gap.start).sum();
    println!(
        "{lanes} lanes: {} of {} events lost, in {} gaps of {gap_time:.0?} in all",
        lost.len(),
        run.events.len(),
        run.gaps.len()
    );
    run.assert_every_loss_lies_in_a_gap();
    assert_eq!(run.doubled(), 0);
    assert!(
        run.daily_footprint
            .iter()
            .all(|&peak| peak < 2 * run.daily_footprint[0]),
        "{:?}",
        run.daily_footprint
    );
    lost.len()
}

#[test]
fn over_30_days_every_loss_lies_in_a_gap_nothing_is_doubled_and_memory_is_flat() {
    let (with_one, with_two) = (live_through_a_rough_month(1), live_through_a_rough_month(2));
    assert!(with_two > 0 && with_two * 10 < with_one);
}

#[test]
fn an_age_limit_never_brings_the_lanes_into_step() {
    for (age, lanes) in [(10, 2), (11, 2), (60, 2), (20, 3)] {
        let run = Scenario {
            lanes,
            max_age: Some(secs(age)),
            ..calm(12 * HOUR)
        }
        .run(age);
        assert_eq!(
            (run.lost().len(), run.doubled(), run.gaps.len()),
            (0, 0, 0),
            "at an age of {age} s"
        );
    }
}

#[test]
fn a_retry_hint_does_not_keep_both_lanes_waiting() {
    let run = Scenario {
        max_age: Some(secs(10)),
        retry_hint: Some(secs(5)),
        ..calm(HOUR)
    }
    .run(4);
    assert_eq!(run.lost(), []);
}

#[test]
fn single_cuts_10_seconds_apart_lose_nothing() {
    let run = Scenario {
        cut_exactly_every: Some(secs(10)),
        ..calm(12 * HOUR)
    }
    .run(1);
    assert_eq!((run.lost().len(), run.doubled()), (0, 0));
}

#[test]
fn idle_timeouts_never_end_both_lanes_at_once() {
    for (idle_timeout_is_fixed, event_every) in [(true, 70), (false, 175)] {
        let run = Scenario {
            heartbeat: None,
            idle_timeout_is_fixed,
            event_every: Some(secs(event_every)),
            ..calm(30 * DAY)
        }
        .run(2);
        assert!(run.dials.len() > 10_000);
        assert_eq!(run.lost(), []);
    }
}

/// Runs an hour from a cold start at each cadence, on a quiet account and on one with a few events.
fn assert_no_gap_at_any_cadence(add_drops: impl Fn(&mut Scenario, Duration)) {
    let mut alarms = Vec::new();
    for cadence in [1, 5, 15, 29, 30, 45, 59, 60, 61, 75, 90, 119, 120].map(secs) {
        for seed in 0..24_u8 {
            let mut scenario = Scenario {
                heartbeat: Some(cadence),
                shares_heartbeat: seed % 2 == 0,
                event_every: [None, Some(secs(20)), Some(secs(200))][usize::from(seed) % 3],
                ..calm(HOUR)
            };
            add_drops(&mut scenario, cadence);
            let run = scenario.run(seed.into());
            if !run.gaps.is_empty() || !run.lost().is_empty() {
                alarms.push((
                    cadence,
                    scenario.max_age,
                    scenario.cut_exactly_every,
                    seed,
                    run.gaps.len(),
                    run.lost().len(),
                ));
            }
        }
    }
    assert_eq!(alarms, []);
}

#[test]
fn an_hour_without_a_drop_has_no_gap_with_heartbeats_up_to_2_minutes_apart() {
    assert_no_gap_at_any_cadence(|_, _| {});
    assert_no_gap_at_any_cadence(|scenario, _| scenario.lanes = 1);
}

#[test]
fn an_age_limit_makes_no_gap_at_any_cadence() {
    for age in [10, 30, 60, 100, 120, 300] {
        assert_no_gap_at_any_cadence(|scenario, _| scenario.max_age = Some(secs(age)));
    }
}

#[test]
fn single_cuts_make_no_gap_if_a_heartbeat_fits_between_them() {
    for spare in [3, 30, 100, 600] {
        assert_no_gap_at_any_cadence(|scenario, cadence| {
            scenario.cut_exactly_every = Some(secs(15).max(cadence + secs(spare)));
        });
    }
}

#[test]
fn with_a_slow_heartbeat_every_loss_still_lies_in_a_gap() {
    for cadence in [45, 120] {
        let run = Scenario {
            heartbeat: Some(secs(cadence)),
            event_every: Some(secs(30)),
            ..rough(2, 30 * DAY)
        }
        .run(cadence);
        assert!(!run.lost().is_empty());
        run.assert_every_loss_lies_in_a_gap();
        assert_eq!(run.doubled(), 0);
    }
}

#[test]
fn the_second_lane_dials_2_to_5_seconds_after_the_first_is_open() {
    for seed in 0..100 {
        let run = calm(secs(10)).run(seed);
        assert_eq!(run.dials.len(), 2);
        assert!((millis(2270)..millis(5270)).contains(&run.dials[1].since_origin()));
    }
}

#[test]
fn a_server_that_closes_each_connection_at_once_gets_at_most_16_in_40_seconds() {
    for seed in 0..100 {
        let run = Scenario {
            max_age: Some(Duration::ZERO),
            ..calm(secs(40))
        }
        .run(seed);
        assert!((4..=16).contains(&run.dials_within(secs(40))));
    }
}

#[test]
fn a_server_that_allows_one_connection_gets_at_most_10_in_40_seconds_and_keeps_one() {
    let refusals = [
        Ending::Throttled(None),
        Ending::Refused(None),
        Ending::Dropped,
    ]
    .map(ConnectionLimit::Refuses);
    for connection_limit in refusals
        .into_iter()
        .chain([ConnectionLimit::ClosesIt, ConnectionLimit::ClosesTheFirst])
    {
        for seed in 0..100 {
            let run = Scenario {
                when_second_dials: Some(connection_limit),
                ..calm(secs(40))
            }
            .run(seed);
            assert!(run.dials_within(secs(40)) <= 10, "{connection_limit:?}");
            assert_eq!(run.lost(), [], "{connection_limit:?}");
        }
    }
}

#[test]
fn a_refused_spare_does_not_delay_the_first_lanes_reconnects() {
    let connection_limit = ConnectionLimit::Refuses(Ending::Throttled(None));
    let run = Scenario {
        when_second_dials: Some(connection_limit),
        max_age: Some(secs(10)),
        ..calm(HOUR)
    }
    .run(3);
    assert!(run.dials_within(secs(40)) <= 10);
    assert!(run.lost().len() * 25 < run.events.len());
}
