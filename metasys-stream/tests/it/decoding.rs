//! Events in every shape that a server may give them.

use metasys_stream::{Change, Details, Event, HeartbeatScope, Update, Value, decode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const UPDATE: &str = "object.values.update";

fn update(data: &str) -> Update {
    match &decode(UPDATE, "s:2", data)[..] {
        [Event::Update(update)] => update.clone(),
        other => panic!("{data} gave {other:?}"),
    }
}

#[test]
fn an_update_is_an_object_or_an_array_with_either_id_field_or_none() {
    for link in [
        "",
        r#","subscriptionIds":["a"]"#,
        r#","subscriptionId":"a""#,
    ] {
        let object = format!(
            r#"{{"item":{{"presentValue":21.5,"id":"zone","itemReference":"site:e\/T"}},
                "condition":{{"presentValue":{{"reliability":"r.reliable","priority":null}}}}{link}}}"#
        );
        for data in [object.clone(), format!(" [\n{object} ] ")] {
            let update = update(&data);
            assert_eq!((update.object_id(), update.event_id()), ("zone", "s:2"));
            assert_eq!(
                (update.item_reference(), update.json()),
                (Some("site:e/T"), &*object)
            );
            let readings: Vec<_> = update.readings().collect();
            assert_eq!(readings.len(), 1);
            assert_eq!(readings[0].value, Value::Float(21.5));
            assert_eq!(
                (readings[0].reliability, readings[0].priority),
                (Some("r.reliable"), None)
            );
        }
    }
}

#[test]
fn every_kind_of_value_keeps_its_type() {
    let values = [
        ("-7", Value::Integer(-7)),
        ("1e3", Value::Float(1000.0)),
        ("true", Value::Bool(true)),
        ("null", Value::Null),
        (r#""""#, Value::Text("")),
        (r#""20 \u00b0C""#, Value::Text("20 °C")),
        ("[1, {}]", Value::Json("[1, {}]")),
        ("18446744073709551615", Value::Json("18446744073709551615")),
        ("1e999", Value::Json("1e999")),
    ];
    for (json, value) in values {
        let update = update(&format!(
            r#"{{"item":{{"id":"z","a":{json}}},"condition":null}}"#
        ));
        assert_eq!(update.readings().next().unwrap().value, value);
    }
}

#[test]
fn each_attribute_of_an_update_has_its_own_condition() {
    let update = update(
        r#"{"condition":{"b":{"status":"s.alarm","error":{"code":1}}},"item":{"a":1,"id":"z","b":2}}"#,
    );
    let readings: Vec<_> = (update.readings().map(|r| (r.attribute, r.status, r.error))).collect();
    assert_eq!(
        readings,
        [
            ("a", None, None),
            ("b", Some("s.alarm"), Some(r#"{"code":1}"#))
        ]
    );
}

#[test]
fn a_condition_of_an_odd_shape_does_not_lose_the_value() {
    for odd in ["16", "-1.5", "true", "[1]", r#"{"id":"x"}"#] {
        let condition = format!(r#"{{"a":{{"priority":{odd},"new":{odd}}},"b":null}}"#);
        let update = update(&format!(
            r#"{{"item":{{"id":"z","a":1}},"condition":{condition}}}"#
        ));
        let reading = update.readings().next().unwrap();
        assert_eq!((reading.value, reading.priority), (Value::Integer(1), None));
    }
}

#[test]
fn a_notification_or_a_bare_condition_names_its_attribute() {
    let data = r#"[{"item":{"id":"z"},"attribute":"attributeEnumSet.priorityArray"}]"#;
    let [Event::Notification(notified)] = &decode("object.values.notification", "", data)[..]
    else {
        panic!("not one notification");
    };
    let offline = update(r#"{"item":{"id":"z"},"condition":{"priorityArray":{"error":"x"}}}"#);
    for update in [notified, &offline] {
        let reading = update.readings().next().unwrap();
        assert_eq!(
            (reading.attribute, reading.value),
            ("priorityArray", Value::Absent)
        );
    }
}

#[test]
fn a_reference_that_is_no_text_is_not_reported_as_absent() {
    for (json, value) in [("3", Value::Integer(3)), ("null", Value::Null)] {
        let update = update(&format!(
            r#"{{"item":{{"id":"zone","itemReference":{json}}}}}"#
        ));
        assert_eq!(update.readings().next().unwrap().value, value);
        assert_eq!(update.item_reference(), None);
    }
}

#[test]
fn a_bad_element_is_kept_and_costs_its_neighbours_nothing() {
    let good = r#"{"item":{"id":"z","a":1}}"#;
    let events = decode(
        UPDATE,
        "",
        &format!(r#"[{good},7,{{"item":{{}}}},{good},{{"it]"#),
    );
    let kept: Vec<_> = (events.iter())
        .map(|event| match event {
            Event::Update(update) => update.json(),
            Event::Unknown(unknown) if unknown.problem.is_some() => &unknown.data,
            other => panic!("{other:?}"),
        })
        .collect();
    assert_eq!(kept, [good, "7", r#"{"item":{}}"#, good, r#"{"it"#]);
    assert!(decode(UPDATE, "", "[ ]").is_empty());
}

#[test]
fn heartbeats_are_read_in_every_form_and_without_a_name() {
    let time = "2030-03-04T10:00:30.2500001Z";
    let ids = Some(vec!["a".to_owned()]);
    let improved = json!({ "activeSubscriptions": ["a"], "dateTime": time });
    let activity = json!({ "currentTime": time, "subscriptionIds": ["a"] });
    let forms = [
        ("heartbeat", json!(time), HeartbeatScope::Stream, None),
        ("message", json!(time), HeartbeatScope::Stream, None),
        (
            "object.values.heartbeat",
            json!(time),
            HeartbeatScope::Values,
            None,
        ),
        (
            "object.values.heartbeatImproved",
            improved,
            HeartbeatScope::Values,
            ids.clone(),
        ),
        (
            "activity.heartbeat",
            json!(time),
            HeartbeatScope::Activities,
            None,
        ),
        (
            "activity.heartbeat",
            activity,
            HeartbeatScope::Activities,
            ids,
        ),
    ];
    for (name, data, scope, ids) in forms {
        let [Event::Heartbeat(beat)] = &decode(name, "", &data.to_string())[..] else {
            panic!("{name} is no heartbeat");
        };
        assert_eq!((beat.scope, &beat.subscription_ids), (scope, &ids));
        assert_eq!(beat.time, Some(time.parse().unwrap()));
    }
}

#[test]
fn alarms_and_audits_are_typed() {
    let alarm = r#"{"subscriptionIds":["s"],"activity":{"id":"a","objectName":"ZN-T",
        "activityManagementStatus":"acknowledged","creationTime":"2030-03-04T10:01:00Z",
        "alarm":{"type":"t.hi","priority":90,"isAckRequired":true,"triggerValue":{"item":"31.0"}}}}"#;
    let [Event::Activity(alarm)] = &decode("activity.alarm.ack", "", alarm)[..] else {
        panic!("no alarm");
    };
    assert_eq!((alarm.change, &*alarm.id), (Change::Acknowledged, "a"));
    assert_eq!(alarm.created, Some("2030-03-04T10:01:00Z".parse().unwrap()));
    assert!(matches!(&alarm.details, Details::Alarm {
        priority: Some(90), ack_required: true, trigger_value: Some(value), ..
    } if value == "31.0"));

    let audit = r#"{"activity":{"id":"b","alarm":null,"audit":{"user":"ops","status":null}}}"#;
    let [Event::Activity(audit)] = &decode("activity.audit.annotate", "", audit)[..] else {
        panic!("no audit");
    };
    assert_eq!(audit.change, Change::Annotated);
    assert!(matches!(&audit.details, Details::Audit { user: Some(user), .. } if user == "ops"));
}

#[test]
fn an_event_with_another_name_is_kept_whole() {
    for name in [
        "timeSeries.samples.update",
        "activity.alarm.escalate",
        "message",
    ] {
        let [Event::Unknown(event)] = &decode(name, "s:3", "{}")[..] else {
            panic!("{name} was not kept");
        };
        assert_eq!(
            (&*event.name, &*event.id, &*event.data),
            (name, "s:3", "{}")
        );
        assert_eq!(event.problem, None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_as_a_key_and_as_a_value(key in "x.{0,8}", text in any::<String>()) {
        let update = update(&json!([{ "item": { "id": text, &key: text } }]).to_string());
        let reading = update.readings().next().unwrap();
        prop_assert_eq!(update.object_id(), &text);
        prop_assert_eq!((reading.attribute, reading.value), (&*key, Value::Text(&text)));
    }

    #[test]
    fn damaged_data_is_never_dropped_in_silence(at in 0..54_usize, cut in 0..9_usize, with in ".?") {
        let mut data = r#"[{"item":{"id":"z","a":1.5}},{"item":{"id":"y","b":"t"}}]"#.to_owned();
        data.replace_range(at..(at + cut).min(data.len()), &with);
        prop_assert!(!decode(UPDATE, "", &data).is_empty());
    }
}

#[test]
fn an_array_that_would_take_over_64_mib_has_its_rest_reported_undecoded() {
    // Each event holds a copy of the id.
    let id = "i".repeat(1 << 20);
    let data = format!("[{}]", [r#"{"item":{"id":"a","b":1}}"#; 1000].join(","));
    let mut events = decode("object.values.update", &id, &data);
    let Some(Event::Unknown(rest)) = events.pop() else {
        panic!("the rest is not reported");
    };
    assert_eq!(rest.problem.unwrap(), "too many updates in one event");
    assert_eq!((events.len(), rest.data.matches("item").count()), (64, 936));
}

#[test]
fn an_id_too_long_to_keep_is_reported() {
    let id = "i".repeat(129);
    let alarm = format!(r#"{{"id":"{id}","alarm":{{}}}}"#);
    for (name, data) in [("hello", &id), ("activity.alarm.new", &alarm)] {
        let events = decode(name, "", data);
        assert!(matches!(&events[..], [Event::Unknown(event)] if event.problem.is_some()));
    }
}
