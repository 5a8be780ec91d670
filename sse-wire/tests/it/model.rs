//! The standard's algorithm, written naively, and the check that compares the framers with it. A
//! property test and a fuzz target share this file.

use std::time::Duration;

use bytes::Bytes;
use sse_wire::{BytesFramer, Event, Framer, Item, Kind, OwnedEvent};

/// One connection: its body, and how it is cut and read.
#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) body: Vec<u8>,
    /// The length of each chunk, and how many items are read before the next. The rest of the body
    /// is the last chunk, which is read to its end.
    pub(crate) reads: Vec<(usize, usize)>,
}

impl Connection {
    fn chunks(&self) -> Vec<(&[u8], usize)> {
        let mut rest = &self.body[..];
        let reads = self.reads.iter().copied().chain([(usize::MAX, usize::MAX)]);
        reads
            .map(|(len, items)| (rest.split_off(..len.min(rest.len())).unwrap(), items))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Event(OwnedEvent),
    Comment(String),
    TooLarge,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    seen: Vec<Seen>,
    last_id: String,
    retry: Option<Duration>,
    is_mid_frame: bool,
}

/// Both framers must find in `connections`, one after another, what the naive one does.
pub(crate) fn check_framers(connections: &[Connection], limit: usize) {
    let mut with_comments = Framer::new().with_max_event_size(limit);
    let mut without_comments = with_comments.clone();
    let mut bytes_framer = BytesFramer::new().with_max_event_size(limit);
    let mut last_id = String::new();
    for connection in connections {
        let (mut expected, ends_oversized) = naive(&connection.body, last_id, limit);
        let check = |mut actual: Outcome, expected: &Outcome| {
            // How soon a frame that never ends is refused depends on the cuts.
            if ends_oversized && actual.seen.len() > expected.seen.len() {
                assert_eq!(actual.seen.pop(), Some(Seen::TooLarge));
            } else if ends_oversized && actual.seen.len() < expected.seen.len() {
                actual.seen.push(Seen::TooLarge);
            }
            assert_eq!(&actual, expected);
        };
        check(feed(&mut with_comments, connection, true), &expected);
        check(push(&mut bytes_framer, connection), &expected);
        expected
            .seen
            .retain(|seen| !matches!(seen, Seen::Comment(_)));
        check(feed(&mut without_comments, connection, false), &expected);
        last_id = expected.last_id;
    }
}

/// What `body` holds, and whether it ends inside a frame that is over the limit.
fn naive(body: &[u8], last_id: String, limit: usize) -> (Outcome, bool) {
    #[derive(Default)]
    struct Pending<'a> {
        name: Option<&'a str>,
        id: Option<&'a str>,
        data: Vec<&'a str>,
        size: usize,
        is_oversized: bool,
        is_started: bool,
    }

    let text = String::from_utf8_lossy(body)
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let mut lines: Vec<_> = text
        .strip_prefix('\u{feff}')
        .unwrap_or(&text)
        .split('\n')
        .collect();
    let unfinished = lines.pop().unwrap();
    let mut outcome = Outcome {
        last_id,
        ..Outcome::default()
    };
    let mut frame = Pending::default();
    for line in lines {
        if line.is_empty() {
            outcome.last_id = frame.id.map_or(outcome.last_id, String::from);
            if !frame.data.is_empty() && !frame.is_oversized {
                let data = frame.data.join("\n");
                let event = Event::new(&data).with_name(frame.name.unwrap_or(""));
                let event = event.with_inherited_id(&outcome.last_id);
                outcome.seen.push(Seen::Event(
                    frame.id.map_or(event, |id| event.with_id(id)).into(),
                ));
            }
            frame = Pending::default();
            continue;
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        if ["data", "event", "id"].contains(&field) {
            frame.size += line.len();
        }
        frame.is_started |= !["", "retry"].contains(&field);
        if frame.size.max(line.len()) > limit && !frame.is_oversized {
            frame.is_oversized = true;
            outcome.seen.push(Seen::TooLarge);
        }
        match field {
            _ if line.len() > limit => {}
            "" => outcome.seen.push(Seen::Comment(value.into())),
            "data" => frame.data.push(value),
            "event" => frame.name = Some(value),
            "id" if !value.contains('\0') => frame.id = Some(value),
            "retry" if !value.is_empty() && value.chars().all(|c| c.is_ascii_digit()) => {
                outcome.retry = Some(Duration::from_millis(value.parse().unwrap_or(u64::MAX)));
            }
            _ => {}
        }
    }
    outcome.is_mid_frame = !unfinished.is_empty() || frame.is_oversized || frame.is_started;
    (outcome, frame.is_oversized || unfinished.len() > limit)
}

fn feed(framer: &mut Framer, connection: &Connection, with_comments: bool) -> Outcome {
    framer.reset();
    let mut seen = Vec::new();
    for (chunk, items) in connection.chunks() {
        let mut events = framer.feed(chunk);
        for _ in 0..items {
            let next = if with_comments {
                events.next_item()
            } else {
                events.next_event().map(|event| event.map(Item::Event))
            };
            seen.push(match next {
                Ok(Some(Item::Event(event))) => Seen::Event(event.into()),
                Ok(Some(Item::Comment(comment))) => Seen::Comment(comment.into()),
                Ok(None) => break,
                Err(_) => Seen::TooLarge,
            });
        }
    }
    let (retry, is_mid_frame) = (framer.take_retry(), framer.is_mid_frame());
    Outcome {
        seen,
        last_id: framer.last_event_id().into(),
        retry,
        is_mid_frame,
    }
}

fn push(framer: &mut BytesFramer, connection: &Connection) -> Outcome {
    framer.reset();
    let mut seen = Vec::new();
    for (chunk, items) in connection.chunks() {
        framer.push(Bytes::copy_from_slice(chunk));
        for _ in 0..items {
            seen.push(match framer.advance() {
                Ok(Some(Kind::Event)) => {
                    assert_eq!(framer.last_event_id(), framer.event().id());
                    let copied = framer.event().into_owned();
                    assert_eq!(framer.take_event(), copied);
                    Seen::Event(copied)
                }
                Ok(Some(Kind::Comment)) => Seen::Comment(framer.comment().into()),
                Ok(None) => break,
                Err(_) => Seen::TooLarge,
            });
        }
    }
    let (retry, is_mid_frame) = (framer.take_retry(), framer.is_mid_frame());
    Outcome {
        seen,
        last_id: framer.last_event_id().into(),
        retry,
        is_mid_frame,
    }
}
