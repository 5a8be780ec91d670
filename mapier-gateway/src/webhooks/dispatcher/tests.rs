use std::collections::HashSet;

use super::*;

const TICK: Duration = Duration::from_millis(50);
const FAILED: Outcome = Outcome::Failed(Duration::ZERO);
const BUSY: Outcome = Outcome::Busy(Duration::ZERO);

#[derive(Clone, Debug, PartialEq)]
struct Item {
    number: usize,
    name: &'static str,
    conversation: Option<usize>,
    bytes: usize,
    tries: u32,
    /// `None` while it is leased, and once it is acknowledged.
    due_at: Option<Moment>,
}

impl Event for Item {
    fn name(&self) -> &str {
        self.name
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn tries(&self) -> u32 {
        self.tries
    }
}

/// A dispatcher between a model of the queue and a receiver, on a clock that jumps.
struct Simulation {
    dispatcher: Dispatcher<Item>,
    now: Moment,
    queue: Vec<Item>,
    latency: Duration,
    under_way: VecDeque<(Moment, Item)>,
    posts: usize,
    accepted: Vec<usize>,
}

impl Simulation {
    fn new() -> Self {
        Self {
            dispatcher: Dispatcher::new(1),
            now: Moment::ZERO,
            queue: Vec::new(),
            latency: TICK,
            under_way: VecDeque::new(),
            posts: 0,
            accepted: Vec::new(),
        }
    }

    fn store(&mut self, name: &'static str, conversation: Option<usize>) -> usize {
        let number = self.queue.len();
        let due_at = Some(self.now);
        self.queue.push(Item {
            number,
            name,
            conversation,
            bytes: 100,
            tries: 0,
            due_at,
        });
        number
    }

    fn with_messages(count: usize, conversations: usize) -> Self {
        let mut simulation = Self::new();
        for number in 0..count {
            simulation.store("message", Some(number % conversations));
        }
        simulation
    }

    fn run(&mut self, seconds: u64, receiver: impl Fn(&Item) -> Outcome) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            if self
                .dispatcher
                .poll_timeout()
                .is_some_and(|at| at <= self.now)
            {
                self.dispatcher.handle_timeout(self.now);
            }
            while self
                .under_way
                .front()
                .is_some_and(|(at, _)| *at <= self.now)
            {
                let (_, item) = self.under_way.pop_front().unwrap();
                let outcome = receiver(&item);
                self.dispatcher.handle_outcome(self.now, item, outcome);
            }
            self.act();
            if let Some(count) = self.dispatcher.wants_events() {
                let leased = self.lease(count);
                self.dispatcher.handle_events(self.now, leased);
                self.act();
            }
            self.now += TICK;
        }
    }

    fn lease(&mut self, count: usize) -> Vec<Item> {
        let mut seen = HashSet::new();
        let mut due: Vec<_> = (self.queue.iter_mut())
            .filter(|item| item.conversation.is_none_or(|it| seen.insert(it)))
            .filter(|item| item.due_at.is_some_and(|at| at <= self.now))
            .collect();
        due.sort_by_key(|item| item.due_at);
        let lease = |item: &mut Item| {
            (item.due_at, item.tries) = (None, item.tries + 1);
            item.clone()
        };
        due.into_iter().take(count).map(lease).collect()
    }

    fn act(&mut self) {
        while let Some(action) = self.dispatcher.poll_action() {
            let (number, delay) = match action {
                Action::Post(item) => {
                    self.posts += 1;
                    self.under_way.push_back((self.now + self.latency, item));
                    continue;
                }
                Action::Acknowledge(item) => {
                    self.queue[item.number].conversation = None;
                    self.accepted.push(item.number);
                    continue;
                }
                Action::GiveBack(item) => {
                    self.queue[item.number].tries -= 1;
                    (item.number, Duration::ZERO)
                }
                Action::RetryAfter(item, delay) => (item.number, delay),
                Action::StepAside(item, delay) => {
                    self.queue[item.number].conversation = None;
                    (item.number, delay)
                }
            };
            self.queue[number].due_at = Some(self.now + delay);
        }
    }
}

#[test]
fn a_receiver_that_takes_100_ms_gets_over_200_a_second() {
    let mut simulation = Simulation::with_messages(2000, 100);
    simulation.latency = Duration::from_millis(100);
    simulation.run(8, |_| Outcome::Accepted);
    assert_eq!((simulation.accepted.len(), simulation.posts), (2000, 2000));
}

#[test]
fn a_receiver_that_fails_everything_is_probed_and_then_gets_everything() {
    for failure in [FAILED, BUSY, Outcome::Unreachable] {
        let mut simulation = Simulation::with_messages(1000, 200);
        simulation.run(1, |_| Outcome::Accepted);
        for _minute in 0..5 {
            let before = simulation.posts;
            simulation.run(60, |_| failure);
            let posts = simulation.posts - before;
            assert!((12..70).contains(&posts), "{failure:?}: {posts}");
        }
        simulation.run(30, |_| Outcome::Accepted);
        assert_eq!(simulation.accepted.len(), 1000, "{failure:?}");
    }
}

#[test]
fn after_ten_tries_an_event_steps_aside_and_is_tried_on() {
    for failure in [FAILED, BUSY] {
        let mut simulation = Simulation::with_messages(2, 1);
        let receiver = |item: &Item| {
            if item.number == 0 {
                failure
            } else {
                Outcome::Accepted
            }
        };
        while simulation.accepted.is_empty() {
            assert!(simulation.now < Moment::new(Duration::from_secs(1200)));
            simulation.run(1, receiver);
        }
        assert_eq!(simulation.queue[0].tries, 10, "{failure:?}");
        simulation.run(300, |_| Outcome::Accepted);
        assert_eq!(simulation.accepted, [1, 0]);
    }
}

#[test]
fn a_receiver_that_is_down_or_busy_for_minutes_gets_a_conversation_in_order() {
    for (failure, seconds) in [(Outcome::Unreachable, 3600), (BUSY, 480)] {
        let mut simulation = Simulation::with_messages(3, 1);
        simulation.run(seconds, |_| failure);
        assert_eq!(simulation.queue[1].tries, 0, "{failure:?}");
        simulation.run(60, |_| Outcome::Accepted);
        assert_eq!(simulation.accepted, [0, 1, 2]);
    }
}

#[test]
fn many_events_that_always_fail_do_not_keep_a_new_one_waiting() {
    let mut simulation = Simulation::new();
    let receiver = |item: &Item| {
        if item.name == "receipt" {
            FAILED
        } else {
            Outcome::Accepted
        }
    };
    for _ in 0..500 {
        simulation.store("receipt", None);
    }
    simulation.run(60, receiver);
    let message = simulation.store("message", Some(0));
    simulation.run(30, receiver);
    assert_eq!(simulation.accepted, [message]);
}

#[test]
fn retry_after_holds_back_every_event_for_ten_minutes_at_most() {
    let mut simulation = Simulation::with_messages(100, 100);
    let receiver = |item: &Item| match item.number {
        0 => Outcome::Busy(Duration::MAX),
        _ => Outcome::Accepted,
    };
    simulation.run(599, receiver);
    assert_eq!(
        simulation.posts, FIRST_WINDOW,
        "a later success ends no wait"
    );
    simulation.run(5, |_| Outcome::Accepted);
    assert_eq!(simulation.accepted.len(), 100);
}

#[test]
fn no_more_events_are_taken_while_the_held_ones_are_large() {
    let mut simulation = Simulation::with_messages(1, 1);
    (simulation.queue[0].bytes, simulation.latency) = (MAX_HELD_BYTES, Duration::from_secs(2));
    simulation.run(1, |_| Outcome::Accepted);
    assert!(simulation.dispatcher.wants_events().is_none());
    simulation.run(2, |_| Outcome::Accepted);
    assert!(simulation.dispatcher.wants_events().is_some());
}

#[test]
fn an_event_is_given_back_before_a_post_could_outlast_its_lease() {
    let mut simulation = Simulation::with_messages(128, 128);
    simulation.latency = Duration::from_secs(14);
    // As when a success ends a pause while the candidates for a probe are being leased.
    let leased = simulation.lease(PROBE_CANDIDATES);
    simulation.dispatcher.handle_events(Moment::ZERO, leased);
    for _ in 0..120 {
        simulation.run(1, |_| Outcome::Accepted);
        let oldest = simulation.dispatcher.waiting.front();
        assert!(oldest.is_none_or(|(_, since)| simulation.now - *since <= MAX_HOLD));
    }
    assert_eq!(simulation.accepted.len(), 128);
    assert!(simulation.queue.iter().all(|item| item.tries == 1));
}

#[test]
fn a_stop_finishes_the_posts_under_way_and_gives_the_rest_back_untried() {
    let mut simulation = Simulation::with_messages(10, 10);
    simulation.latency = Duration::from_secs(2);
    simulation.run(1, |_| Outcome::Accepted);
    simulation.dispatcher.handle_stop();
    assert!(!simulation.dispatcher.has_stopped());
    simulation.run(5, |_| Outcome::Accepted);
    assert!(simulation.dispatcher.has_stopped());
    assert_eq!(simulation.accepted, [0, 1, 2, 3]);
    assert!(
        simulation.queue[4..]
            .iter()
            .all(|item| item.tries == 0 && item.due_at.is_some())
    );
}
