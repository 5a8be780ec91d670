//! Attribute values: reads, subscriptions, batches and their events.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Version;
use super::routes::{Reply, error_body};
use super::site::Site;
use super::streams::{Point, Stream, Subject};

const BATCHES_A_MINUTE: usize = 20;
const UPDATES_AN_ARRAY: usize = 50;
const UPDATE: &str = "object.values.update";

#[derive(Deserialize)]
struct Batch {
    method: String,
    requests: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    relative_url: String,
}

impl Site {
    /// Reads an attribute or, given a stream, subscribes to it.
    pub(super) fn attribute(&mut self, point: Point, stream_id: Option<&str>) -> Reply {
        if let Some(status) = self.refusal(&point.0, &point.1) {
            return Reply::error(status);
        }
        if let Some(stream_id) = stream_id {
            return Reply::new(202, Value::Null)
                .with_location(self.subscribe_values(stream_id, &[point]));
        }
        // A plain read does not name its object.
        let item = json!({ &point.1: self.value(&point) });
        Reply::new(200, json!({ "item": item, "condition": {} }))
    }

    pub(super) fn batch(&mut self, body: &[u8], stream_id: Option<&str>) -> Reply {
        let minute = Duration::from_secs(60);
        self.recent_batches.retain(|at| at.elapsed() < minute);
        if self.recent_batches.len() >= BATCHES_A_MINUTE {
            return Reply::error(403);
        }
        self.recent_batches.push_back(Instant::now());

        let (Ok(batch), Some(stream_id)) = (serde_json::from_slice::<Batch>(body), stream_id)
        else {
            return Reply::error(400);
        };
        let ids: HashSet<&str> = batch.requests.iter().map(|entry| &*entry.id).collect();
        if batch.method != "GET"
            || ids.len() != batch.requests.len()
            || !(1..=self.options.max_batch_entries).contains(&ids.len())
        {
            return Reply::error(400);
        }

        let mut accepted = Vec::new();
        let mut responses = Vec::new();
        for Entry { id, relative_url } in &batch.requests {
            let refusal = match relative_url.split_once("/attributes/") {
                None => Some(400),
                Some((object, attribute)) => self.refusal(object, attribute).or_else(|| {
                    accepted.push((object.to_owned(), attribute.to_owned()));
                    None
                }),
            };
            let status = refusal.unwrap_or(202);
            let body = refusal.map(|status| json!({ "error": error_body(status) }));
            responses.push(json!({ "id": id, "status": status, "body": body }));
        }
        // The order is not promised, so a client must match by id.
        responses.reverse();
        let location = self.subscribe_values(stream_id, &accepted);
        Reply::new(200, json!({ "responses": responses })).with_location(location)
    }

    pub(super) fn set_value(
        &mut self,
        object: &str,
        attribute: &str,
        value: Value,
        sends_value: bool,
    ) {
        let point = (object.to_owned(), attribute.to_owned());
        let name = if sends_value {
            UPDATE
        } else {
            "object.values.notification"
        };
        let element = element(&point, sends_value.then_some(&value));
        for stream in &mut self.streams {
            let holds_point = |s: &Subject| matches!(s, Subject::Values(p) if p.contains(&point));
            for id in stream.subscription_ids(holds_point) {
                let elements = vec![element.clone()];
                send_elements(stream, self.options.version, name, &id, elements);
            }
        }
        self.values.insert(point, value);
    }

    pub(super) fn step_values(&mut self) {
        let mut subscribed = HashSet::new();
        for subscription in self.streams.iter().flat_map(|s| &s.subscriptions) {
            if let Subject::Values(points) = &subscription.subject {
                subscribed.extend(points.iter().cloned());
            }
        }
        for point in subscribed {
            if let Some(number) = self.value(&point).as_f64() {
                self.set_value(&point.0, &point.1, json!(number + 1.0), true);
            }
        }
    }

    pub(super) fn send_value_heartbeats(&mut self) {
        let time = format!("{:.7}", self.clock());
        for stream in &mut self.streams {
            let ids = stream.subscription_ids(|s| matches!(s, Subject::Values(_)));
            if !ids.is_empty() {
                stream.send("object.values.heartbeat", &json!(time).to_string());
            }
            if self.options.version.number() >= 6 {
                let data = json!({ "activeSubscriptions": ids, "dateTime": time });
                stream.send("object.values.heartbeatImproved", &data.to_string());
            }
        }
    }

    /// Subscribes, and sends the current values ahead of the reply.
    fn subscribe_values(&mut self, stream_id: &str, points: &[Point]) -> String {
        let subject = Subject::Values(points.iter().cloned().collect());
        let location = self.subscribe(stream_id, subject);
        let current = points.iter().map(|p| element(p, Some(&self.value(p))));
        let current = current.collect();
        if let Some(stream) = self.streams.iter_mut().find(|s| s.id == stream_id) {
            let id = location.rsplit('/').next().unwrap_or_default();
            send_elements(stream, self.options.version, UPDATE, id, current);
        }
        location
    }

    /// The status with which a request for this attribute is refused, if it is.
    fn refusal(&self, object: &str, attribute: &str) -> Option<u16> {
        // A path takes only an attribute's short name.
        let is_long_name = attribute.starts_with("attributeEnumSet.");
        (self.refused_objects.get(object).copied()).or(is_long_name.then_some(400))
    }

    fn value(&self, point: &Point) -> Value {
        self.values.get(point).cloned().unwrap_or(json!(0))
    }
}

/// An update or, without a value, a notification.
fn element((object, attribute): &Point, value: Option<&Value>) -> Value {
    let mut element = json!({
        "item": { "id": object, "itemReference": format!("sandbox:engine/{object}") },
        "condition": { attribute: {
            "reliability": "reliabilityEnumSet.reliable",
            "priority": "writePriorityEnumSet.priorityDefault",
        } },
    });
    match value {
        Some(value) => element["item"][attribute] = value.clone(),
        None => element["attribute"] = json!(format!("attributeEnumSet.{attribute}")),
    }
    element
}

/// Sends elements in the envelope of the version.
fn send_elements(
    stream: &mut Stream,
    version: Version,
    name: &str,
    subscription: &str,
    mut elements: Vec<Value>,
) {
    for element in &mut elements {
        match version {
            Version::V4 | Version::V6Release14 => {}
            Version::V5 => element["subscriptionIds"] = json!([subscription]),
            Version::V6 => element["subscriptionId"] = json!(subscription),
        }
    }
    if version.number() >= 6 {
        for array in elements.chunks(UPDATES_AN_ARRAY) {
            stream.send(name, &json!(array).to_string());
        }
    } else {
        for element in elements {
            stream.send(name, &element.to_string());
        }
    }
}
