//! What a subscription on a shared stream costs. The goals: under 4 KiB each at 10,000, and a cost
//! per event that does not grow with their number.
//!
//! Method, for memory: 10,000 subscriptions with a reducer run on the Tokio driver and the scripted
//! transport. The heap in use is counted by the allocator, when all first polls are queued and again
//! when all are hydrated and hold one unread event. It includes the handles, the channels and the
//! slack in every table, but no task of the caller's.
//!
//! For time: 40,000 seeded events of about 400 B, each for a subscription picked at random, in
//! chunks of 16 KiB. The core is timed alone, and under the driver on one thread with a reading task
//! for each subscription. The sizes take turns, and each one's fastest round counts. The core runs
//! the same steps at every size, but 10,000 subscriptions do not fit in the CPU's cache. Under the
//! driver, one reader is woken once for a whole chunk, and one of many for nearly every event.

#[path = "support/common.rs"]
mod common;

use std::alloc::System;
use std::time::{Duration, Instant};

use bytes::Bytes;
use common::{Update, binding, first_snapshot, frames, key, live, race, time_core};
use mapier_fallback::testing::{ScriptedServer, ScriptedStream, scripted};
use mapier_fallback::{Binding, Fallback, Subscription};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const SIZES: [usize; 4] = [1, 100, 1000, 10_000];
const EVENTS: u64 = 40_000;

fn main() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(measure_memory(10_000));

    let streams = SIZES.map(|jobs| (jobs, Bytes::from(frames(EVENTS, jobs, 5).concat())));
    let mut cores = streams.each_ref().map(|(jobs, bytes)| {
        let chunks: Vec<_> = bytes.chunks(16 << 10).collect();
        move || time_core(live(keyed(), *jobs), &chunks, EVENTS)
    });
    let mut drivers = streams
        .each_ref()
        .map(|(jobs, bytes)| || runtime.block_on(time_driver(*jobs, bytes)));
    let (cores, drivers) = (race(30, EVENTS, &mut cores), race(15, EVENTS, &mut drivers));
    println!("subscriptions  core, an event    with the driver   (goal: no growth)");
    for (index, jobs) in SIZES.iter().enumerate() {
        let cell =
            |times: &[f64]| format!("{:>5.0} ns  x{:.2}", times[index], times[index] / times[0]);
        println!("{jobs:>13}  {}   {}", cell(&cores), cell(&drivers));
    }
}

fn keyed() -> Binding<Update> {
    binding().key(|event| event.data().job.as_str().into())
}

async fn start<T: Send + Sync + 'static>(
    binding: Binding<Update, Update, T>,
    jobs: usize,
) -> (Vec<Subscription<Update, T>>, ScriptedServer, ScriptedStream) {
    let (transport, mut server) = scripted();
    let shared = Fallback::new(binding, transport).share().unwrap();
    let subscriptions = (0..jobs).map(|job| shared.subscribe(&key(job))).collect();
    let stream = server.next_connect().await.accept();
    stream.bytes(":\n\n");
    (subscriptions, server, stream)
}

async fn hydrate(server: &mut ScriptedServer, jobs: usize) {
    let snapshot = Bytes::from(first_snapshot());
    for _ in 0..jobs {
        server.next_poll().await.answer(snapshot.clone());
    }
}

async fn measure_memory(jobs: usize) {
    let in_use = || HEAP.stats().bytes_allocated - HEAP.stats().bytes_deallocated;
    let before = in_use();
    let reducing = keyed().reduce(
        |update| update.version,
        |version, event| *version = event.data().version,
    );
    let (subscriptions, mut server, _stream) = start(reducing, jobs).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    let queued = (in_use() - before) / jobs;
    hydrate(&mut server, jobs).await;
    for subscription in &subscriptions {
        subscription
            .watch_state()
            .wait_for(Option::is_some)
            .await
            .unwrap();
    }
    let hydrated = (in_use() - before) / jobs;
    println!(
        "{jobs} subscriptions: {queued} B each while queued, {hydrated} B once hydrated   (goal: under 4096)"
    );
}

async fn time_driver(jobs: usize, bytes: &Bytes) -> Duration {
    let (subscriptions, mut server, stream) = start(keyed(), jobs).await;
    hydrate(&mut server, jobs).await;
    let (all_read, mut progress) = tokio::sync::mpsc::unbounded_channel();
    let mut readers = JoinSet::new();
    for mut subscription in subscriptions {
        subscription.next().await.unwrap();
        let all_read = all_read.clone();
        readers.spawn(async move {
            while let Some(event) = subscription.next().await {
                assert_eq!(event.missed(), 0);
                if event.data().version == EVENTS {
                    all_read.send(Instant::now()).unwrap();
                }
            }
        });
    }
    tokio::time::sleep(Duration::from_millis(50)).await;
    let started = Instant::now();
    for chunk in bytes.chunks(16 << 10) {
        stream.bytes(bytes.slice_ref(chunk));
    }
    // Readers run in the order in which they were woken, so the last event is read about last.
    let finished = progress.recv().await.unwrap();
    readers.shutdown().await;
    finished - started
}
