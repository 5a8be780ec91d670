//! The core against a model server and a faulty network, over many seeds.
//!
//! `FALLBACK_CASES=1000000` runs more of them, and `FALLBACK_SEED=n` starts from the one that failed.

mod checker;
mod network;
mod server;

use std::time::Duration;

use fastrand::Rng;
use mapier_fallback::{Binding, Exponential, Policy};

use self::network::Network;
use self::server::{Change, State};
use crate::harness::ms;

const QUICK_CASES: u64 = 600;

#[test]
fn whatever_the_faults_the_state_converges_in_order_and_within_the_rates() {
    let setting = |name| std::env::var(name).ok().map(|n| n.parse::<u64>().unwrap());
    let first = setting("FALLBACK_SEED").unwrap_or(0);
    for seed in first..first + setting("FALLBACK_CASES").unwrap_or(QUICK_CASES) {
        let outcome = std::panic::catch_unwind(|| Network::new(Case::new(seed)).run());
        assert!(outcome.is_ok(), "seed {seed}: {:?}", Case::new(seed));
    }
}

/// All that one seed decides in advance.
#[derive(Debug)]
struct Case {
    seed: u64,
    resources: usize,
    dense: bool,
    /// Whether the server goes on changing once the faults have ended.
    busy: bool,
    restarts: Restarts,
    /// The chance of each fault, wherever it can occur.
    fault_rate: f64,
    faults_end: Duration,
    change_interval: Duration,
    /// The time for which a healthy poll's answer is under way.
    poll_latency: Duration,
    policy: Policy,
    backoff_base: Duration,
    backoff_cap: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Restarts {
    /// Versions are bare integers.
    Never,
    EndTheStream,
    /// Events of the old epoch can arrive after those of the new.
    LeaveLateEvents,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut between = |low, high| ms(random.u64(low..=high));
        let (backoff_base, backoff_cap) = (between(100, 1000), between(1000, 8000));
        let backoff = Exponential::new(backoff_base, backoff_cap);
        let mut policy = Policy::default();
        (policy.poll_backoff, policy.reconnect_backoff) = (backoff, backoff);
        policy.degraded_reconnect_cap = backoff_cap;
        policy.deadman_delay = between(500, 10_000);
        policy.degraded_poll_interval = between(1000, 15_000);
        policy.poll_ceiling = Some(between(5000, 20_000));
        policy.poll_spacing = between(0, 1000);
        policy.poll_timeout = Some(between(2000, 4000));
        policy.connect_timeout = Some(between(1000, 5000));
        policy.stale_timeout = Some(between(6000, 10_000));
        policy.refusal_probe_interval = Some(between(5000, 10_000));
        let (faults_end, change_interval) = (between(1000, 60_000), between(300, 4000));
        let poll_latency = between(1, 1500);
        policy.eager = random.u8(..8) > 0;
        policy.buffer_limit = if random.bool() {
            1000
        } else {
            random.usize(1..6)
        };
        policy.hydration_attempts = random.u32(1..=3);
        let restarts = [
            Restarts::Never,
            Restarts::EndTheStream,
            Restarts::LeaveLateEvents,
        ];
        Self {
            seed,
            resources: random.usize(1..=3),
            dense: random.bool(),
            // A stream that overflows the buffer during every poll leaves no snapshot usable.
            busy: random.bool() && policy.buffer_limit == 1000,
            restarts: restarts[random.usize(..3)],
            fault_rate: random.f64() * 0.4,
            faults_end,
            change_interval,
            poll_latency,
            policy,
            backoff_base,
            backoff_cap,
        }
    }

    fn binding(&self) -> Binding<State, Change, State> {
        let binding = Binding::snapshot_events(|state: State| [("state", state.as_change())])
            .version(|state| state.place.to_string())
            .reduce(|state| *state, |state, event| state.apply(*event.data()))
            .policy(self.policy.clone());
        let binding = if self.dense { binding.dense() } else { binding };
        match self.resources {
            1 => binding,
            _ => binding.key(|event| event.name().into()),
        }
    }
}
