//! One versioned resource, and the streams that announce its changes.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Frame, SseStream};

/// What becomes of the event that announces a change. In a query it is written in lower case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Delivery {
    /// It is sent once, at once.
    #[default]
    Prompt,
    /// It is never sent.
    Lost,
    /// It is sent after the next event that is sent, and so out of order.
    Late,
    /// It is sent twice.
    Repeated,
}

/// How the route misbehaves. By default it does not.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Faults {
    /// The status with which to answer requests for a stream.
    pub stream_status: Option<u16>,
    /// The status with which to answer polls.
    pub poll_status: Option<u16>,
    /// The `Retry-After` header of those answers.
    pub retry_after: Option<String>,
    /// How long a poll's answer is held back after it was read, so that it arrives stale.
    pub poll_delay_ms: u64,
    /// Whether events go without an `id:`, so that only their data tells their version.
    pub omit_ids: bool,
    /// The token that polls and requests for a stream must carry, as `Authorization: Bearer` or in
    /// the cookie `token`. Without it they get 401. Streams that are already open stay open.
    pub token: Option<String>,
}

/// A change, and how it is announced.
#[derive(Debug)]
pub(super) struct Change {
    pub(super) fields: Map<String, Value>,
    pub(super) delivery: Delivery,
    /// The event's name, if it is not `update`.
    pub(super) event: Option<String>,
}

impl Change {
    pub(super) fn of_field(field: &str, value: Value, delivery: Delivery) -> Self {
        Self {
            fields: Map::from_iter([(field.to_owned(), value)]),
            delivery,
            event: None,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Resource {
    pub(super) streams: Streams,
    pub(super) counter: u64,
    /// With an epoch, the version is the text `EPOCH-COUNTER` instead of a number.
    epoch: Option<i64>,
    fields: Map<String, Value>,
    late_events: Vec<String>,
    last_event: String,
}

impl Resource {
    pub(super) fn with_key(key: &str, epoch: i64) -> Self {
        Self {
            epoch: Some(epoch),
            fields: Map::from_iter([("key".to_owned(), key.into())]),
            ..Self::default()
        }
    }

    pub(super) fn snapshot(&self) -> Value {
        let version = self.epoch.map_or(self.counter.into(), |_| self.id().into());
        let mut fields = self.fields.clone();
        fields.insert("version".to_owned(), version);
        fields.into()
    }

    /// Applies the change, and returns the frames that it sent.
    pub(super) fn change(&mut self, change: Change, omit_ids: bool) -> String {
        self.counter += 1;
        self.fields.extend(change.fields);
        let id = (!omit_ids).then(|| self.id());
        let event = Frame::new(&self.snapshot().to_string())
            .name(change.event.as_deref().unwrap_or("update"))
            .id(id.as_deref())
            .to_string();
        let mut events = match change.delivery {
            Delivery::Lost => return String::new(),
            Delivery::Late => {
                self.late_events.push(event);
                return String::new();
            }
            Delivery::Prompt => vec![event],
            Delivery::Repeated => vec![event; 2],
        };
        events.append(&mut self.late_events);
        let frames = events.concat();
        self.last_event = events.pop().unwrap_or_default();
        self.streams.send(&frames);
        frames
    }

    pub(super) fn repeat_last_event(&mut self) {
        self.streams.send(&self.last_event);
    }

    fn id(&self) -> String {
        match self.epoch {
            Some(epoch) => format!("{epoch}-{}", self.counter),
            None => self.counter.to_string(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Streams(Vec<SseStream>);

impl Streams {
    pub(super) fn send(&mut self, frames: &str) {
        self.0.retain(|stream| stream.send_raw(frames));
    }

    /// Those that are still open.
    pub(super) fn open(&mut self) -> &mut Vec<SseStream> {
        self.0.retain(SseStream::is_open);
        &mut self.0
    }
}
