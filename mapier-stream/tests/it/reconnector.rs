use std::time::Duration;

use mapier_stream::{Action, Backoff, Ending, Exponential, Moment, Policy, Reconnector, Timeout};

use crate::{millis, secs};

struct Bench {
    machine: Reconnector,
    now: Moment,
}

impl Bench {
    fn seeded(seed: u64) -> Self {
        Self {
            machine: Reconnector::new(Policy::default(), Moment::ZERO, seed),
            now: Moment::ZERO,
        }
    }

    fn next_action(&mut self) -> Action {
        self.now = self.machine.poll_timeout().unwrap();
        self.machine.handle_timeout(self.now);
        self.machine.poll_action().unwrap()
    }

    /// Makes an attempt that ends so, after `life` open if any. Returns the wait that follows.
    fn attempt(&mut self, life: Option<Duration>, ending: Ending) -> Duration {
        assert_eq!(self.next_action(), Action::Connect);
        if let Some(life) = life {
            self.machine.handle_opened(self.now);
            self.now += life;
        }
        self.machine.handle_closed(self.now, ending);
        self.machine.retry_in(self.now)
    }

    fn fail(&mut self) -> Duration {
        self.attempt(None, Ending::Dropped)
    }
}

#[test]
fn the_delay_doubles_and_then_rests_at_its_cap() {
    let mut bench = Bench::seeded(1);
    for failures in 0..2000 {
        let full = secs((1 << failures.min(5)).min(30));
        assert!(
            (full / 2..=full).contains(&bench.fail()),
            "after {failures} failures"
        );
    }
    assert_eq!(
        bench.attempt(Some(secs(5)), Ending::Dropped),
        Duration::ZERO
    );
}

#[test]
fn a_long_life_resets_the_backoff_once_and_short_ones_grow_it() {
    let mut bench = Bench::seeded(2);
    bench.fail();
    assert!(bench.attempt(Some(millis(4999)), Ending::Dropped) >= secs(1));
    assert_eq!(
        bench.attempt(Some(secs(5)), Ending::Dropped),
        Duration::ZERO
    );
    assert!((millis(500)..=secs(1)).contains(&bench.fail()));
    assert!((secs(1)..=secs(2)).contains(&bench.fail()));
}

#[test]
fn jitter_differs_between_seeds_and_repeats_with_one() {
    assert_ne!(Bench::seeded(1).fail(), Bench::seeded(2).fail());
    assert_eq!(Bench::seeded(1).fail(), Bench::seeded(1).fail());
}

#[test]
fn a_retry_hint_is_bounded_and_is_the_least_wait() {
    for (hint, wait) in [
        (Duration::ZERO, millis(100)),
        (secs(7), secs(7)),
        (Duration::MAX, secs(300)),
    ] {
        let mut bench = Bench::seeded(3);
        bench.machine.set_retry_hint(Some(hint));
        assert_eq!(bench.attempt(Some(secs(9)), Ending::Dropped), wait);
        assert!(bench.fail() >= wait.max(millis(500)));
    }
}

#[test]
fn a_429_waits_as_told_and_leaves_the_backoff_alone() {
    let mut bench = Bench::seeded(4);
    for (told, wait) in [
        (None, 1),
        (Some(0), 1),
        (Some(2), 2),
        (Some(86_400), 86_400),
    ] {
        assert_eq!(
            bench.attempt(None, Ending::Throttled(told.map(secs))),
            secs(wait)
        );
    }
    assert!(bench.fail() <= secs(1));
}

#[test]
fn a_nudge_cuts_a_backoff_short_but_not_a_retry_after() {
    let mut bench = Bench::seeded(5);
    bench.fail();
    bench.machine.nudge(bench.now);
    assert_eq!(bench.machine.retry_in(bench.now), Duration::ZERO);
    bench.attempt(None, Ending::Refused(Some(secs(120))));
    bench.machine.nudge(bench.now);
    assert_eq!(bench.machine.retry_in(bench.now), secs(120));
}

#[test]
fn each_phase_has_its_own_timeout() {
    let mut bench = Bench::seeded(6);
    bench.next_action();
    assert_eq!(
        bench.next_action(),
        Action::Close(Timeout::Connect(secs(15)))
    );
    bench.next_action();
    bench.machine.handle_opened(bench.now);
    assert_eq!(
        bench.next_action(),
        Action::Close(Timeout::FirstByte(secs(60)))
    );
    bench.next_action();
    bench.machine.handle_opened(bench.now);
    let heard = bench.now + secs(59);
    bench.machine.handle_bytes(heard);
    bench.machine.handle_timeout(heard + secs(59));
    assert_eq!(bench.machine.poll_action(), None);
    assert_eq!(bench.next_action(), Action::Close(Timeout::Idle(secs(60))));
    assert_eq!(bench.now, heard + secs(60));
}

#[test]
fn no_setting_makes_the_backoff_panic() {
    let wild = Exponential::new(Duration::MAX, Duration::MAX)
        .factor(f64::NAN)
        .jitter(f64::NAN);
    assert_eq!(wild.delay(u32::MAX, 0.5), Duration::MAX);
    assert_eq!(
        Exponential::default().jitter(7.0).delay(0, 1.0),
        Duration::ZERO
    );
}
