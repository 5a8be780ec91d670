//! `cargo xtask conformance DIR`: the framer against web-platform-tests' vectors and recorded streams.
//!
//! `DIR` holds `wpt-vectors.json`, and `captures/NAME.sse` with its events in `captures/NAME.jsonl`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use sse_wire::{BytesFramer, Framer, Kind};

/// A body is split at every offset, or at about this many if it is longer.
const MAX_SPLITS: usize = 3000;

pub(crate) fn run(args: &[String]) -> Result<()> {
    let [directory] = args else {
        bail!("usage: cargo xtask conformance DIR")
    };
    let directory = Path::new(directory);
    let vectors = directory.join("wpt-vectors.json");
    let (for_clients, vectors): (Vec<Case>, Vec<Case>) =
        serde_json::from_slice::<Vec<Case>>(&read(&vectors)?)
            .with_context(|| format!("{} is not a list of vectors", vectors.display()))?
            .into_iter()
            .partition(|vector| vector.client_must_reject);
    let captures = captures(&directory.join("captures"))?;
    ensure!(
        !vectors.is_empty() && !captures.is_empty(),
        "{} lacks vectors or captures",
        directory.display()
    );

    let (mut splits, mut failures) = (0, 0);
    for case in vectors.iter().chain(&captures) {
        match case.check() {
            Ok(count) => splits += count,
            Err(error) => {
                failures += 1;
                eprintln!("{}: {error:#}", case.name);
            }
        }
    }
    ensure!(
        failures == 0,
        "{failures} of {} cases failed",
        vectors.len() + captures.len()
    );
    println!(
        "{} vectors and {} captures pass through both framers, cut in {splits} ways.",
        vectors.len(),
        captures.len()
    );
    println!(
        "{} vectors were left out: they test the Content-Type, which a framer never sees.",
        for_clients.len()
    );
    Ok(())
}

#[derive(Default, Deserialize)]
struct Case {
    name: String,
    #[serde(rename = "input_hex", deserialize_with = "hex::deserialize")]
    body: Vec<u8>,
    events: Vec<Event>,
    retry_ms: Option<u128>,
    #[serde(default)]
    initial_last_event_id: String,
    final_last_event_id: Option<String>,
    #[serde(default)]
    client_must_reject: bool,
    /// A capture lists only its events, and no `retry` value.
    #[serde(skip)]
    is_capture: bool,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Event {
    #[serde(rename = "event")]
    name: String,
    id: String,
    data: String,
}

/// A framer's output for one body.
#[derive(PartialEq)]
struct Outcome {
    events: Vec<Event>,
    retry_ms: Option<u128>,
    last_id: String,
}

impl Case {
    /// Reads the body whole, byte by byte and split in two, and counts those ways.
    fn check(&self) -> Result<usize> {
        self.check_chunks(&[&self.body]).context("whole")?;
        self.check_chunks(&self.body.chunks(1).collect::<Vec<_>>())
            .context("byte by byte")?;
        let step = if self.is_capture {
            self.body.len() / MAX_SPLITS + 1
        } else {
            1
        };
        let mut count = 2;
        for offset in (0..=self.body.len()).step_by(step) {
            let (head, tail) = self.body.split_at(offset);
            self.check_chunks(&[head, tail])
                .with_context(|| format!("split at {offset}"))?;
            count += 1;
        }
        Ok(count)
    }

    fn check_chunks(&self, chunks: &[&[u8]]) -> Result<()> {
        let outcome = self.run_framer(chunks)?;
        ensure!(
            self.run_bytes_framer(chunks)? == outcome,
            "the two framers disagree"
        );
        for index in 0..outcome.events.len().max(self.events.len()) {
            let (found, expected) = (outcome.events.get(index), self.events.get(index));
            ensure!(
                found == expected,
                "event {index} is {found:?}, not {expected:?}"
            );
        }
        let Outcome {
            retry_ms, last_id, ..
        } = outcome;
        ensure!(
            self.is_capture || retry_ms == self.retry_ms,
            "retry is {retry_ms:?}, not {:?}",
            self.retry_ms
        );
        if let Some(expected) = &self.final_last_event_id {
            ensure!(
                last_id == *expected,
                "the last id is {last_id:?}, not {expected:?}"
            );
        }
        Ok(())
    }

    fn run_framer(&self, chunks: &[&[u8]]) -> Result<Outcome> {
        let mut framer = Framer::new();
        framer.set_last_event_id(&self.initial_last_event_id);
        let mut found = Vec::new();
        for chunk in chunks {
            let mut events = framer.feed(chunk);
            while let Some(event) = events.next_event()? {
                found.push(event.into());
            }
        }
        let retry_ms = framer.take_retry().map(|retry| retry.as_millis());
        Ok(Outcome {
            events: found,
            retry_ms,
            last_id: framer.last_event_id().into(),
        })
    }

    fn run_bytes_framer(&self, chunks: &[&[u8]]) -> Result<Outcome> {
        let mut framer = BytesFramer::new();
        framer.set_last_event_id(&self.initial_last_event_id);
        let mut found = Vec::new();
        for chunk in chunks {
            framer.push(chunk.to_vec().into());
            while let Some(kind) = framer.advance()? {
                found.extend((kind == Kind::Event).then(|| framer.event().into()));
            }
        }
        let retry_ms = framer.take_retry().map(|retry| retry.as_millis());
        Ok(Outcome {
            events: found,
            retry_ms,
            last_id: framer.last_event_id().into(),
        })
    }
}

impl From<sse_wire::Event<'_>> for Event {
    fn from(event: sse_wire::Event<'_>) -> Self {
        Self {
            name: event.name().into(),
            id: event.id().into(),
            data: event.data().into(),
        }
    }
}

fn captures(directory: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in
        fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "sse") {
            let listing = path.with_extension("jsonl");
            let events = serde_json::Deserializer::from_slice(&read(&listing)?)
                .into_iter()
                .collect::<Result<_, _>>()
                .with_context(|| format!("{} is not a list of events", listing.display()))?;
            let (name, body) = (path.display().to_string(), read(&path)?);
            cases.push(Case {
                name,
                body,
                events,
                is_capture: true,
                ..Case::default()
            });
        }
    }
    Ok(cases)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
