//! The framer and its peers under Criterion, for comparing one revision with another
//! (`--save-baseline`, `--baseline`). `framer.rs` gives the ratios.
//!
//! The corpora are cut into chunks of 16 KiB, or as `SSE_BENCH_CUT` says: `64 B`, `1460 B` or `frame`.

#[path = "support/contenders.rs"]
mod contenders;
#[path = "support/corpus.rs"]
mod corpus;

use std::{env, time::Duration};

use contenders::Contender;
use corpus::{CUTS, Corpus};
use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    let wanted = env::var("SSE_BENCH_CUT").unwrap_or("16 KiB".into());
    let (cut, size) = CUTS
        .into_iter()
        .find(|(name, _)| *name == wanted)
        .expect("a known cut");
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(300))
        .configure_from_args();
    for corpus in Corpus::all() {
        let chunks = corpus.cut(size);
        let mut group = criterion.benchmark_group(format!("{}/{cut}", corpus.name));
        group
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::ElementsAndBytes {
                elements: corpus.events.len() as u64,
                bytes: corpus.body.len() as u64,
            });
        for contender in Contender::OURS.into_iter().chain(Contender::PEERS) {
            let is_quadratic = contender == Contender::EventsourceStream && corpus.name == "large";
            if !is_quadratic {
                group.bench_function(contender.name(), |timer| {
                    timer.iter(|| contender.consume(&chunks));
                });
            }
        }
        group.finish();
    }
    criterion.final_summary();
}
