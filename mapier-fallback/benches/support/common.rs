//! The events, the machine and the timing that both benchmarks use.

use std::hint::black_box;
use std::time::{Duration, Instant};

use mapier_fallback::Binding;
use mapier_fallback::machine::{Action, Head, Machine, Moment};
use serde::{Deserialize, Serialize};

/// A job's progress, decoded into owned fields as a user's type would be.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Update {
    pub(crate) job: String,
    pub(crate) version: u64,
    status: String,
    percent: u8,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Step {
    name: String,
    millis: u32,
    finished: bool,
}

pub(crate) fn key(job: usize) -> String {
    format!("job-{job:08}")
}

pub(crate) fn binding() -> Binding<Update> {
    Binding::<Update>::snapshot_event("snapshot")
        .version(|update| update.version)
        .terminal(["done", "failed"])
}

/// Seeded frames for jobs picked at random, each with `steps` steps. Ids rise by one.
pub(crate) fn frames(count: u64, jobs: usize, steps: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let frame = |version| {
        let step = |_| Step {
            name: (0..random.usize(6..24))
                .map(|_| random.lowercase())
                .collect(),
            millis: random.u32(..100_000),
            finished: random.bool(),
        };
        let update = Update {
            steps: (0..steps).map(step).collect(),
            job: key(random.usize(..jobs)),
            version,
            status: "running".to_owned(),
            percent: random.u8(..100),
        };
        let data = serde_json::to_string(&update).unwrap();
        format!("id: {version}\nevent: progress\ndata: {data}\n\n")
    };
    (1..=count).map(frame).collect()
}

pub(crate) fn first_snapshot() -> String {
    serde_json::to_string(&Update::default()).unwrap()
}

/// A machine whose subscriptions to `jobs` jobs are all hydrated and live.
pub(crate) fn live<T>(
    binding: Binding<Update, Update, T>,
    jobs: usize,
) -> Machine<Update, Update, T> {
    let (mut machine, now) = (Machine::new(binding, 7).unwrap(), Moment::ZERO);
    for job in 0..jobs {
        machine.subscribe(now, &key(job));
    }
    machine.handle_stream_head(now, Head::new(200));
    machine.handle_chunk(now, b":\n\n");
    let snapshot = first_snapshot();
    while let Some(id) = machine.start_poll(now) {
        machine.handle_poll_response(now, id, &Head::new(200), snapshot.as_bytes());
    }
    while machine.poll_action().is_some() {}
    machine
}

/// Feeds the chunks a microsecond apart and takes every action, as a driver does.
pub(crate) fn time_core<T>(
    mut machine: Machine<Update, Update, T>,
    chunks: &[&[u8]],
    events: u64,
) -> Duration {
    let (mut now, mut delivered) = (Moment::ZERO, 0);
    let started = Instant::now();
    for chunk in chunks {
        now += Duration::from_micros(1);
        machine.handle_chunk(now, chunk);
        while let Some(action) = machine.poll_action() {
            delivered += u64::from(matches!(action, Action::Event(..)));
            black_box(&action);
        }
        black_box(machine.poll_timeout());
    }
    let elapsed = started.elapsed();
    assert_eq!(delivered, events);
    elapsed
}

/// Runs the contenders in turn, and gives each one's fastest round in nanoseconds an event.
pub(crate) fn race(
    rounds: usize,
    events: u64,
    contenders: &mut [impl FnMut() -> Duration],
) -> Vec<f64> {
    let mut best = vec![Duration::MAX; contenders.len()];
    for _ in 0..rounds {
        for (best, contender) in best.iter_mut().zip(&mut *contenders) {
            *best = contender().min(*best);
        }
    }
    let events = f64::from(u32::try_from(events).unwrap());
    best.iter()
        .map(|time| time.as_secs_f64() * 1e9 / events)
        .collect()
}
