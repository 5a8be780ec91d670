//! Any Metasys event decodes to something; each element of an array gives one event, in order; and
//! an update says what `serde_json::Value` finds in its JSON.

#![no_main]

use metasys_stream::{Event, Update, Value, decode};
use serde_json::{Value as Json, value::RawValue};

const UPDATES: [&str; 2] = ["object.values.update", "object.values.notification"];
const OTHERS: [&str; 8] = [
    "hello",
    "message",
    "heartbeat",
    "object.values.heartbeatImproved",
    "activity.heartbeat",
    "activity.alarm.new",
    "activity.audit.new",
    "other",
];

libfuzzer_sys::fuzz_target!(|data: &str| {
    for name in OTHERS {
        let events = decode(name, "s:1", data);
        assert_eq!(events.len(), 1);
        // `Debug` calls every accessor.
        assert!(!format!("{events:?}").is_empty());
    }
    for name in UPDATES {
        let events = decode(name, "s:1", data);
        let kept: Vec<_> = events.iter().map(|event| kept_json(event, data)).collect();
        if let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(data) {
            assert_eq!(
                kept,
                elements
                    .iter()
                    .map(|element| element.get())
                    .collect::<Vec<_>>()
            );
        } else {
            assert!(!kept.is_empty() || data.split_ascii_whitespace().collect::<String>() == "[]");
        }
    }
});

fn kept_json<'a>(event: &'a Event, data: &str) -> &'a str {
    let json = match event {
        Event::Update(update) | Event::Notification(update) => {
            check(update);
            update.json()
        }
        Event::Unknown(unknown) => &unknown.data,
        other => panic!("an update became {other:?}"),
    };
    assert!(data.contains(json));
    json
}

fn check(update: &Update) {
    assert_eq!(update.event_id(), "s:1");
    assert!(update.readings().len() > 0);
    serde_json::from_str::<&RawValue>(update.json()).unwrap();
    // `Value` refuses some valid JSON (half a surrogate pair, 1e999), and then has no say.
    let Ok(json) = serde_json::from_str::<Json>(update.json()) else {
        return;
    };
    // Nor has it where a name is repeated, which JSON leaves open.
    if json.to_string().matches(':').count() != update.json().matches(':').count() {
        return;
    }
    let item = &json["item"];
    assert_eq!(item["id"], update.object_id());
    for reading in update.readings() {
        let found = item.get(reading.attribute);
        match reading.value {
            Value::Absent => assert_eq!(found, None),
            Value::Null => assert_eq!(found, Some(&Json::Null)),
            Value::Bool(value) => assert_eq!(found.and_then(Json::as_bool), Some(value)),
            Value::Text(text) => assert_eq!(found.and_then(Json::as_str), Some(text)),
            Value::Json(text) => assert_eq!(found, Some(&serde_json::from_str(text).unwrap())),
            number => assert_eq!(found.and_then(Json::as_f64), number.as_f64()),
        }
    }
}
