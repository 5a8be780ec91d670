//! Seeded event streams of 4 MiB, and the ways to cut them.

use std::{env, ops::RangeInclusive};

use fastrand::Rng;

pub(crate) const SIZE: usize = 4 << 20;
const DEFAULT_SEED: u64 = 2027;

/// An event's name, last id and data.
pub(crate) type Fields = [String; 3];

pub(crate) struct Corpus {
    pub(crate) name: String,
    pub(crate) body: &'static [u8],
    /// The body, cut after each blank line.
    pub(crate) frames: Vec<&'static [u8]>,
    pub(crate) events: Vec<Fields>,
}

/// Chunk sizes: a trickle, a TCP segment, a TLS record, and a chunk for each frame.
pub(crate) const CUTS: [(&str, Option<usize>); 4] = [
    ("64 B", Some(64)),
    ("1460 B", Some(1460)),
    ("16 KiB", Some(16 << 10)),
    ("frame", None),
];

impl Corpus {
    pub(crate) fn all() -> Vec<Self> {
        let data_only = |data| Some(["message".into(), String::new(), data]);
        vec![
            Self::generate("settlement", "\n", |rng| Some(settlement(rng))),
            Self::generate("tokens", "\n", |rng| data_only(json(rng, 120..=250))),
            Self::generate("tiny", "\n", |rng| data_only(words(rng, 2..=22))),
            Self::generate("multiline", "\n", |rng| {
                let lines: Vec<_> = (0..rng.usize(3..=20))
                    .map(|_| words(rng, 10..=80))
                    .collect();
                data_only(lines.join("\n"))
            }),
            Self::generate("crlf", "\r\n", |rng| Some(settlement(rng))),
            Self::generate("large", "\n", |rng| {
                data_only(json(rng, 256 << 10..=1 << 20))
            }),
            Self::generate("cjk", "\n", |rng| {
                let len = rng.usize(70..=120);
                let text: String = (0..len)
                    .map(|_| rng.char('\u{4e00}'..='\u{9fa5}'))
                    .collect();
                data_only(format!(r#"{{"text":"{text}"}}"#))
            }),
            Self::generate("heartbeats", "\n", |rng| {
                (rng.u8(..20) == 0).then(|| settlement(rng))
            }),
        ]
    }

    /// Writes frames until the corpus is full. `None` from `next` stands for a heartbeat.
    pub(crate) fn generate(
        name: &str,
        line_end: &str,
        mut next: impl FnMut(&mut Rng) -> Option<Fields>,
    ) -> Self {
        let mut rng = Rng::with_seed(seed());
        let (mut body, mut lengths, mut events) = (String::new(), Vec::new(), Vec::new());
        while body.len() < SIZE {
            let event = next(&mut rng);
            let frame = match &event {
                None => ": ping".into(),
                Some([_, id, data]) if id.is_empty() => {
                    format!("data: {}", data.replace('\n', "\ndata: "))
                }
                Some([name, id, data]) => format!("id: {id}\nevent: {name}\ndata: {data}"),
            };
            let frame = (frame + "\n\n").replace('\n', line_end);
            body.push_str(&frame);
            lengths.push(frame.len());
            events.extend(event);
        }
        let body = body.leak().as_bytes();
        let mut rest = body;
        let frames = lengths
            .into_iter()
            .filter_map(|len| rest.split_off(..len))
            .collect();
        Self {
            name: name.into(),
            body,
            frames,
            events,
        }
    }

    pub(crate) fn cut(&self, size: Option<usize>) -> Vec<&'static [u8]> {
        size.map_or_else(
            || self.frames.clone(),
            |size| self.body.chunks(size).collect(),
        )
    }
}

fn seed() -> u64 {
    env::var("SSE_BENCH_SEED").map_or(DEFAULT_SEED, |seed| {
        seed.parse().expect("SSE_BENCH_SEED must be a whole number")
    })
}

fn settlement(rng: &mut Rng) -> Fields {
    [
        "response".into(),
        format!("{:024x}", rng.u128(..1 << 96)),
        json(rng, 340..=460),
    ]
}

fn json(rng: &mut Rng, len: RangeInclusive<usize>) -> String {
    let wrapper = r#"{"text":""}"#.len();
    format!(
        r#"{{"text":"{}"}}"#,
        words(rng, len.start() - wrapper..=len.end() - wrapper)
    )
}

pub(crate) fn words(rng: &mut Rng, len: RangeInclusive<usize>) -> String {
    (0..rng.usize(len))
        .map(|_| {
            if rng.u8(..6) == 0 {
                ' '
            } else {
                rng.lowercase()
            }
        })
        .collect()
}
