//! The framer against its peers, in 32 cells: eight seeded corpora of 4 MiB, each cut four ways.
//!
//! In each cell, every contender's events are first checked against the generator's. Then the
//! contenders take turns, and each keeps its best thread CPU time. A peer that takes over three
//! times as long as the best one is dropped early, since one of them is quadratic on long lines.
//! A ratio is over the best peer of its cell, and the mean is geometric.
//!
//! - `SSE_BENCH_CAPTURES=DIR` measures the `.sse` files there instead, each repeated to 4 MiB.
//! - `SSE_BENCH_CELLS=FILE` also writes the cells there, for the chart.
//! - `SSE_BENCH_SEED=N` generates other corpora of the same kinds.
//! - Arguments such as `tiny`, `/frame` or `large/1460` keep only the cells whose `CORPUS/CUT`
//!   contains one of them.

#[path = "support/contenders.rs"]
mod contenders;
#[path = "support/corpus.rs"]
mod corpus;

use std::{env, fmt::Write, fs, path::Path, time::Duration};

use contenders::Contender;
use corpus::{CUTS, Corpus};
use cpu_time::ThreadTime;

const TURNS: usize = 41;
/// The goal for the mean, in the order of `Contender::OURS`.
const GOALS: [&str; 4] = [
    "2.7, no cell under 1.0",
    "none of its own",
    OWNED_GOAL,
    OWNED_GOAL,
];
const OWNED_GOAL: &str = "2.0 on recorded streams, no cell under 0.95";

struct Cell {
    peer: Contender,
    peer_gb_per_s: f64,
    /// In the order of `Contender::OURS`.
    ratios: Vec<f64>,
}

fn main() {
    let corpora = match env::var_os("SSE_BENCH_CAPTURES") {
        Some(directory) => captures(directory.as_ref()),
        None => Corpus::all(),
    };
    let filters: Vec<_> = env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let is_wanted =
        |cell: &str| filters.is_empty() || filters.iter().any(|part| cell.contains(part));

    let names = Contender::OURS.map(Contender::name).join(" | ");
    println!("Times the best peer's speed\n");
    println!("| Cell | {names} | Best peer |\n|---|--:|--:|--:|--:|---|");
    let (mut cells, mut chart) = (Vec::new(), String::new());
    for corpus in &corpora {
        for (cut, size) in CUTS {
            let name = format!("{}/{cut}", corpus.name);
            if !is_wanted(&name) {
                continue;
            }
            let cell = measure(corpus, &corpus.cut(size));
            print!("| {name:32} |");
            for ratio in &cell.ratios {
                print!(" {ratio:.2} |");
            }
            println!(" {}, {:.1} GB/s |", cell.peer.name(), cell.peer_gb_per_s);
            writeln!(chart, "{}\t{cut}\t{}", corpus.name, cell.ratios[0]).unwrap();
            cells.push(cell);
        }
    }
    assert!(
        !cells.is_empty(),
        "no cell's name contains any of {filters:?}"
    );

    println!("\n| Interface | Mean | Lowest cell | Goal |\n|---|--:|--:|---|");
    for (index, (ours, goal)) in Contender::OURS.iter().zip(GOALS).enumerate() {
        let ratios = cells.iter().map(|cell| cell.ratios[index]);
        let mean = ratios
            .clone()
            .product::<f64>()
            .powf(float(cells.len()).recip());
        let lowest = ratios.fold(f64::INFINITY, f64::min);
        println!("| {} | {mean:.2} | {lowest:.2} | {goal} |", ours.name());
    }
    if let Some(path) = env::var_os("SSE_BENCH_CELLS") {
        fs::write(path, chart).unwrap();
    }
}

fn measure(corpus: &Corpus, chunks: &[&'static [u8]]) -> Cell {
    let peers = close_peers(chunks);
    let contenders = [&Contender::OURS[..], &peers].concat();
    for &contender in &contenders {
        check(contender, corpus, chunks);
    }
    let mut best = vec![Duration::MAX; contenders.len()];
    for _ in 0..TURNS {
        for (&contender, best) in contenders.iter().zip(&mut best) {
            *best = time(contender, chunks).min(*best);
        }
    }
    let (ours, theirs) = best.split_at(Contender::OURS.len());
    let (peer, peer_time) = peers
        .into_iter()
        .zip(theirs)
        .min_by_key(|(_, time)| **time)
        .unwrap();
    Cell {
        peer,
        peer_gb_per_s: float(corpus.body.len()) / peer_time.as_secs_f64() / 1e9,
        ratios: ours
            .iter()
            .map(|time| peer_time.div_duration_f64(*time))
            .collect(),
    }
}

/// The peers that could be the best one. A slow one is found out on a small part of the chunks.
fn close_peers(chunks: &[&'static [u8]]) -> Vec<Contender> {
    let mut bound = Duration::MAX;
    let mut peers = Contender::PEERS.to_vec();
    peers.retain(|&peer| {
        let mut best = Duration::ZERO;
        for share in [64, 8, 1] {
            let part = &chunks[..chunks.len() / share];
            best = (0..3).map(|_| time(peer, part)).min().unwrap();
            if best > bound {
                return false;
            }
        }
        bound = bound.min(3 * best);
        true
    });
    peers
}

fn time(contender: Contender, chunks: &[&'static [u8]]) -> Duration {
    let start = ThreadTime::now();
    contender.consume(chunks);
    start.elapsed()
}

fn check(contender: Contender, corpus: &Corpus, chunks: &[&'static [u8]]) {
    let mut expected = corpus.events.iter();
    contender.run(chunks, |name, id, data| {
        let is_right = expected
            .next()
            .is_some_and(|fields| *fields == [name, id, data]);
        assert!(is_right, "{} misread {}", contender.name(), corpus.name);
    });
    assert_eq!(
        expected.len(),
        0,
        "{} lost events of {}",
        contender.name(),
        corpus.name
    );
}

/// Recorded bodies. With no generator to ask, the contenders are checked against one another.
fn captures(directory: &Path) -> Vec<Corpus> {
    let mut paths: Vec<_> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "sse"));
    paths.sort();
    let capture = |path: &Path| {
        let once = fs::read_to_string(path).unwrap();
        let blank_line = if once.contains("\r\n\r\n") {
            "\r\n\r\n"
        } else {
            "\n\n"
        };
        let once = once.trim_end().to_owned() + blank_line;
        let body = &*once.repeat(corpus::SIZE.div_ceil(once.len())).leak();
        let mut events = Vec::new();
        Contender::Borrowed.run(&[body.as_bytes()], |name, id, data| {
            events.push([name, id, data].map(String::from));
        });
        Corpus {
            name: path.file_stem().unwrap().to_string_lossy().into(),
            body: body.as_bytes(),
            frames: body
                .split_inclusive(blank_line)
                .map(str::as_bytes)
                .collect(),
            events,
        }
    };
    paths.iter().map(|path| capture(path)).collect()
}

fn float(count: usize) -> f64 {
    u32::try_from(count).unwrap().into()
}
