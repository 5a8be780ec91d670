//! What the core adds to the cost of framing and decoding an event. The goal is under 25%.
//!
//! Method: about 1 MiB of seeded frames, each with an id, a name and JSON, in three sizes, cut into
//! chunks of 16 KiB and of one frame. The baseline runs `sse_wire::Framer` and `serde_json` into an
//! owned struct, and drops it. The core does the same for one live subscription, and also keeps the
//! cursor, reads and gates the version, restarts the deadman, hands out an owned event and is asked
//! for its next deadline after each chunk; the second contender also checks for gaps and runs a
//! reducer. They take turns, and each one's fastest round counts.

#[path = "support/common.rs"]
mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

use common::{Update, binding, frames, live, race, time_core};

const ROUNDS: usize = 150;

fn main() {
    println!(
        "event  chunk     frame+decode  core            core with a reducer   (goal: under +25%)"
    );
    for (steps, events) in [(0, 9000), (5, 2500), (60, 250)] {
        let frames = frames(events, 1, steps);
        let whole = frames.concat();
        let by_size: Vec<_> = whole.as_bytes().chunks(16 << 10).collect();
        let by_frame: Vec<_> = frames.iter().map(String::as_bytes).collect();
        for (cut, chunks) in [("16 KiB", by_size), ("frame", by_frame)] {
            let reducing = || {
                let apply = |sum: &mut u64, event: &mapier_fallback::Event<Update>| {
                    *sum += event.data().version;
                };
                binding().dense().reduce(|_| 0, apply)
            };
            let contenders: &mut [&dyn Fn() -> Duration] = &mut [
                &|| time_baseline(&chunks, events),
                &|| time_core(live(binding(), 1), &chunks, events),
                &|| time_core(live(reducing(), 1), &chunks, events),
            ];
            let times = race(ROUNDS, events, contenders);
            let cell =
                |time: f64| format!("{time:>6.0} ns {:>+4.0}%", (time / times[0] - 1.0) * 100.0);
            let size = whole.len() / frames.len();
            println!(
                "{size:>4} B {cut:<9} {:>6.0} ns     {} {}",
                times[0],
                cell(times[1]),
                cell(times[2])
            );
        }
    }
}

fn time_baseline(chunks: &[&[u8]], events: u64) -> Duration {
    let (mut framer, mut decoded) = (sse_wire::Framer::new(), 0);
    let started = Instant::now();
    for chunk in chunks {
        let mut events_in_chunk = framer.feed(chunk);
        while let Some(frame) = events_in_chunk.next_event().unwrap() {
            let update: Update = serde_json::from_str(frame.data()).unwrap();
            black_box((frame.name(), frame.own_id(), &update));
            decoded += 1;
        }
    }
    let elapsed = started.elapsed();
    assert_eq!(decoded, events);
    elapsed
}
