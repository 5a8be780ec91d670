//! Turns a frame into typed events. No shape depends on the version: each is accepted on all.

pub(crate) mod activities;
mod element;
mod json;
pub(crate) mod values;

use std::collections::VecDeque;

use serde::Deserialize;

use crate::{Change, Event, Heartbeat, HeartbeatScope, UnknownEvent};

/// The server's ids are GUIDs. Many of them are kept, so a much longer one is not accepted.
const MAX_ID_BYTES: usize = 128;

/// One Server-Sent Event.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) name: &'a str,
    /// The id in the frame itself, which is empty if it has none.
    pub(crate) id: &'a str,
    pub(crate) data: &'a str,
}

/// Decodes one Server-Sent Event of a Metasys stream, for recordings and for tests.
///
/// An array of updates gives an event for each. What cannot be read is kept as
/// [`Event::Unknown`], and does not affect the updates beside it.
///
/// ```
/// use metasys_stream::{Event, decode};
///
/// let events = decode("hello", "abc:1", r#""abc""#);
/// assert!(matches!(&events[..], [Event::Hello { stream_id, .. }] if stream_id == "abc"));
/// ```
pub fn decode(name: &str, id: &str, data: &str) -> Vec<Event> {
    let mut events = VecDeque::with_capacity(1);
    decode_into(Frame { name, id, data }, &mut events);
    events.into()
}

pub(crate) fn decode_into(frame: Frame<'_>, events: &mut VecDeque<Event>) {
    let decoded = match frame.name {
        "object.values.update" => return values::decode(frame, Event::Update, events),
        "object.values.notification" => return values::decode(frame, Event::Notification, events),
        "hello" => hello(frame.data),
        "heartbeat" => Ok(heartbeat(HeartbeatScope::Stream, frame.data)),
        "object.values.heartbeat" | "object.values.heartbeatImproved" => {
            Ok(heartbeat(HeartbeatScope::Values, frame.data))
        }
        "activity.heartbeat" => Ok(heartbeat(HeartbeatScope::Activities, frame.data)),
        // The stream's own heartbeat can come with no name.
        "message" | "" if unquote(frame.data).parse::<jiff::Timestamp>().is_ok() => {
            Ok(heartbeat(HeartbeatScope::Stream, frame.data))
        }
        name => match activity_change(name) {
            Some(change) => activities::decode(frame.data, change).map(Event::Activity),
            None => return events.push_back(unknown(frame, None)),
        },
    };
    events.push_back(decoded.unwrap_or_else(|problem| unknown(frame, Some(&problem))));
}

fn unknown(frame: Frame<'_>, problem: Option<&serde_json::Error>) -> Event {
    Event::Unknown(UnknownEvent {
        name: frame.name.to_owned(),
        id: frame.id.to_owned(),
        data: frame.data.to_owned(),
        problem: problem.map(ToString::to_string),
    })
}

/// The vendor shows ids and times both bare and as JSON strings.
fn unquote(data: &str) -> &str {
    data.trim().trim_matches('"')
}

fn hello(data: &str) -> serde_json::Result<Event> {
    let stream_id = unquote(data);
    // It goes into a header of every subscription.
    let is_printable = stream_id.bytes().all(|b| b.is_ascii_graphic());
    if !is_printable || !(1..=MAX_ID_BYTES).contains(&stream_id.len()) {
        return Err(serde::de::Error::custom("not a stream id"));
    }
    Ok(Event::Hello {
        stream_id: stream_id.to_owned(),
    })
}

/// Decodes a heartbeat. Unreadable data only leaves its fields empty.
fn heartbeat(scope: HeartbeatScope, data: &str) -> Event {
    #[derive(Deserialize, Default)]
    #[serde(rename_all = "camelCase")]
    struct Detailed {
        #[serde(alias = "dateTime")]
        current_time: Option<String>,
        #[serde(alias = "activeSubscriptions")]
        subscription_ids: Option<Vec<String>>,
    }

    let detailed: Detailed = serde_json::from_str(data).unwrap_or_default();
    let time = detailed.current_time.as_deref().unwrap_or(unquote(data));
    Event::Heartbeat(Heartbeat {
        scope,
        time: time.parse().ok(),
        subscription_ids: detailed.subscription_ids,
    })
}

fn activity_change(name: &str) -> Option<Change> {
    match name.rsplit_once('.')? {
        ("activity.alarm" | "activity.audit", "new") => Some(Change::New),
        ("activity.alarm" | "activity.audit", "ack") => Some(Change::Acknowledged),
        ("activity.alarm" | "activity.audit", "annotate") => Some(Change::Annotated),
        ("activity.alarm" | "activity.audit", "discard") => Some(Change::Discarded),
        _ => None,
    }
}
