//! The versioned resource, and the streams that hear of its changes.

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
}

#[derive(Debug, Default)]
pub(super) struct Resource {
    pub(super) faults: Faults,
    pub(super) polls: u64,
    pub(super) connects: u64,
    version: u64,
    fields: Map<String, Value>,
    streams: Vec<SseStream>,
    late_events: Vec<String>,
    last_event: String,
}

impl Resource {
    pub(super) fn snapshot(&self) -> Value {
        let mut fields = self.fields.clone();
        fields.insert("version".to_owned(), self.version.into());
        fields.into()
    }

    pub(super) fn change(&mut self, fields: Map<String, Value>, delivery: Delivery) -> u64 {
        self.version += 1;
        self.fields.extend(fields);
        let id = (!self.faults.omit_ids).then(|| self.version.to_string());
        let event = Frame::new(&self.snapshot().to_string())
            .name("update")
            .id(id.as_deref())
            .to_string();
        match delivery {
            Delivery::Lost => {}
            Delivery::Late => self.late_events.push(event),
            Delivery::Prompt | Delivery::Repeated => {
                self.send(event);
                if delivery == Delivery::Repeated {
                    self.repeat_last_event();
                }
                for late in std::mem::take(&mut self.late_events) {
                    self.send(late);
                }
            }
        }
        self.version
    }

    pub(super) fn repeat_last_event(&mut self) {
        self.streams
            .retain(|stream| stream.send_raw(&self.last_event));
    }

    pub(super) fn open_streams(&mut self) -> &mut Vec<SseStream> {
        self.streams.retain(SseStream::is_open);
        &mut self.streams
    }

    fn send(&mut self, event: String) {
        self.last_event = event;
        self.repeat_last_event();
    }
}
