//! Alarms and audits.

use super::*;

fn alarm(id: &str, second: i64) -> serde_json::Value {
    json!({ "id": id, "creationTime": Timestamp::from_second(second).unwrap(), "alarm": {} })
}

fn activity_ids(events: &[Event]) -> Vec<&str> {
    let ids = events.iter().filter_map(|event| match event {
        Event::Activity(activity) => Some(&*activity.id),
        _ => None,
    });
    ids.collect()
}

#[test]
fn either_form_of_activity_heartbeat_keeps_a_feed_and_its_absence_renews_it() {
    let (mut rig, handle) = Rig::with_alarms();
    for data in [
        r#""1970-01-01T00:02:00Z""#,
        r#"{"subscriptionIds":["sub"]}"#,
    ] {
        assert!(rig.wait(359).is_empty());
        rig.frame("activity.heartbeat", data);
    }
    assert!(rig.wait(359).is_empty());
    rig.frame("activity.heartbeat", r#"{"subscriptionIds":["other"]}"#);
    assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == [handle]));
    assert_eq!(rig.accept("").method, Method::Delete);
    assert!(rig.accept("again").subscribe.is_some());
    assert!(rig.call().unwrap().target.contains("startTime"));
}

#[test]
fn a_backfill_reaches_back_before_the_last_heartbeat_and_repeats_nothing() {
    let (mut rig, _) = Rig::with_alarms();
    let live = |rig: &mut Rig, id, second| {
        let data = json!({ "subscriptionIds": ["not-known"], "activity": alarm(id, second) });
        rig.frame("activity.alarm.new", &data.to_string()).len()
    };
    assert_eq!(
        (live(&mut rig, "old", 60), live(&mut rig, "seen", 3590)),
        (1, 1)
    );
    rig.frame("activity.heartbeat", r#""1970-01-01T01:00:00Z""#);
    rig.replace_stream();
    rig.restart();
    assert!(!rig.accept("again").target.contains("startTime"));
    assert!(rig.call().unwrap().target.contains("T00%3A50%3A00Z"));
    assert_eq!(live(&mut rig, "both", 3700), 1);

    let items = [
        ("both", 3700),
        ("racing", 3650),
        ("seen", 3590),
        ("late", 3500),
        ("old", 60),
    ];
    let items = items.map(|(id, second)| alarm(id, second));
    let events = rig.reply("", &json!({ "items": items }));
    assert_eq!(activity_ids(&events), ["late", "racing"]);
    assert_eq!(live(&mut rig, "racing", 3650), 0);
}

#[test]
fn a_backfill_that_never_ends_or_is_refused_is_reported_as_incomplete() {
    for refused in [false, true] {
        let (mut rig, handle) = Rig::with_alarms();
        rig.replace_stream();
        rig.accept("again");
        let mut events = Vec::new();
        while rig.next_call().is_some() {
            let page = json!({ "items": [], "next": "activities?again" });
            events = if refused {
                rig.fail(400)
            } else {
                rig.reply("", &page)
            };
        }
        assert!(matches!(events[..], [Event::Incomplete { .. }]));
        assert!(rig.machine.is_live(handle));
    }
}

#[test]
fn the_next_page_of_a_backfill_is_fetched_only_once_the_last_is_delivered() {
    let (mut rig, _) = Rig::with_alarms();
    rig.replace_stream();
    assert!(rig.accept("again").target.ends_with("&sort=-creationTime"));
    assert!(rig.call().unwrap().target.ends_with("&sort=creationTime"));
    // Alarms are dated in whole seconds, so only the list shows their order.
    let page = json!({ "items": [alarm("first", 5), alarm("second", 5)], "next": "page-2" });
    let reply = Reply {
        location: None,
        time: rig.time(),
        body: page.to_string().into(),
    };
    rig.machine.handle_reply(rig.now, Ok(reply));
    assert_eq!(rig.call(), None);
    assert_eq!(activity_ids(&rig.events()), ["first", "second"]);
    assert_eq!(rig.call().unwrap().target, "page-2");
}

#[test]
fn a_page_of_countless_items_is_reported_as_incomplete() {
    let (mut rig, _) = Rig::with_alarms();
    rig.replace_stream();
    rig.accept("again");
    rig.call().unwrap();
    let events = rig.reply("", &json!({ "items": vec![0; 10_001] }));
    assert!(matches!(events[..], [Event::Incomplete { .. }]));
}
