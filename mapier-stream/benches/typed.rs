//! From bytes in memory to typed settlements.
//!
//! Ours is `sse-wire` and `mapier-types`. Each peer frames the same 10,000 settlements, and
//! `serde_json` decodes the same fields into owned strings. All must count the same successes. They
//! take turns, and each keeps its best thread CPU time.

#[path = "support/settlements.rs"]
mod settlements;

use std::convert::Infallible;
use std::hint::black_box;

use cpu_time::ThreadTime;
use futures_util::{FutureExt, StreamExt, stream};
use mapier_stream::mapier_types::{Frame, Verdict};
use serde::Deserialize;

const EVENTS: u32 = 10_000;
const TURNS: usize = 101;

/// Counts the settlements that succeeded.
type Contender = fn(&[&[u8]]) -> usize;

fn main() {
    let frames = settlements::frames(1, EVENTS as usize, true);
    let body = frames.concat();
    let successes = body.matches("succeeded").count();
    let cuts: [(&str, Vec<_>); 3] = [
        ("1460 B", body.as_bytes().chunks(1460).collect()),
        ("16 KiB", body.as_bytes().chunks(16 << 10).collect()),
        (
            "frame",
            body.split_inclusive("\n\n").map(str::as_bytes).collect(),
        ),
    ];
    let contenders: [Contender; 3] = [ours, with_sse_stream, with_sse_core];

    println!(
        "| Chunks | Ours, ns | sse-stream, ns | sse-core, ns | Times the best peer's speed | Goal |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (cut, chunks) in cuts {
        let mut samples = contenders.map(|_| Vec::new());
        for _ in 0..TURNS {
            for (contender, samples) in contenders.iter().zip(&mut samples) {
                let start = ThreadTime::now();
                assert_eq!(contender(&chunks), successes);
                samples.push(start.elapsed());
            }
        }
        let best = samples.map(|samples| settlements::percentile(&samples, 0));
        let ratio = best[1].min(best[2]).div_duration_f64(best[0]);
        let [ours, sse_stream, sse_core] = best.map(|time| (time / EVENTS).as_nanos());
        println!("| {cut} | {ours} | {sse_stream} | {sse_core} | {ratio:.2} | 1.6 |");
    }
}

fn ours(chunks: &[&[u8]]) -> usize {
    let (mut framer, mut successes) = (sse_wire::Framer::new(), 0);
    for chunk in chunks {
        let mut events = framer.feed(chunk);
        while let Some(event) = events.next_event().unwrap() {
            if let Ok(Frame::Command(settlement)) = &Frame::decode(event.name(), event.data()) {
                successes += usize::from(black_box(settlement).verdict() == Verdict::Done);
            }
        }
    }
    successes
}

fn with_sse_stream(chunks: &[&[u8]]) -> usize {
    let chunks = stream::iter(chunks.iter().copied().map(Ok::<_, Infallible>));
    let (mut events, mut successes) = (sse_stream::SseByteStream::new(chunks), 0);
    while let Some(event) = events.next().now_or_never().unwrap() {
        let event = event.unwrap();
        successes += usize::from(has_succeeded(&event.event.unwrap(), &event.data.unwrap()));
    }
    successes
}

fn with_sse_core(chunks: &[&[u8]]) -> usize {
    let (mut decoder, mut successes) = (sse_core::SseDecoder::new(), 0);
    for mut chunk in chunks.iter().copied() {
        while let Some(event) = decoder.next(&mut chunk) {
            if let sse_core::SseEvent::Message(event) = event.unwrap() {
                successes += usize::from(has_succeeded(&event.event, &event.data));
            }
        }
    }
    successes
}

fn has_succeeded(name: &str, data: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    #[expect(dead_code, reason = "decoding the fields is the job")]
    struct Settlement {
        command_id: String,
        status: String,
        error_code: Option<String>,
        logical_action_id: Option<String>,
        conversation_id: Option<String>,
        r#type: Option<String>,
        message_id: Option<String>,
        external_id: Option<String>,
        project_id: Option<String>,
        environment: Option<String>,
        failure_class: Option<String>,
    }

    name == "command"
        && black_box(&serde_json::from_str::<Settlement>(data).unwrap()).status == "succeeded"
}
