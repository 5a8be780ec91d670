//! Requests for subscriptions.

use super::*;

fn entries(call: &Call) -> usize {
    match &call.method {
        Method::Post(body) => body.matches("relativeUrl").count(),
        _ => 1,
    }
}

#[test]
fn no_minute_holds_more_than_twenty_batches_however_often_the_stream_is_lost() {
    let mut rig = Rig::new();
    rig.subscribe(1500);
    let mut times = Vec::new();
    for round in 0..30 {
        let (mut asked, before) = (0, times.len());
        while let Some(call) = rig.next_call() {
            asked += entries(&call);
            times.push(rig.now);
            rig.reply("sub", &json!({}));
        }
        assert_eq!(asked, 1500);
        assert!(times.len() - before <= 6);
        assert!(
            round > 3 || rig.now == Moment::ZERO,
            "waited in round {round}"
        );
        rig.replace_stream();
    }
    assert!(times.windows(21).all(|w| w[20] - w[0] >= 60 * SECOND));
}

#[test]
fn throttling_is_outlasted_and_a_lack_of_permission_is_reported() {
    for status in [403, 429] {
        let mut rig = Rig::new();
        rig.subscribe(2);
        let (mut calls, mut events) = (0, Vec::new());
        while rig.next_call().is_some() {
            calls += 1;
            events = rig.fail(status);
        }
        assert_eq!(calls, 8);
        assert!(rig.now.since_origin() > 60 * SECOND);
        assert!(matches!(
            events[..],
            [Event::Refused { .. }, Event::Refused { .. }]
        ));
    }
}

#[test]
fn one_403_after_a_long_outage_ends_no_subscription() {
    let mut rig = Rig::new();
    rig.subscribe(2);
    for status in [503; 50].into_iter().chain([403]) {
        rig.next_call().unwrap();
        assert!(matches!(rig.fail(status)[..], [Event::Delayed { .. }]));
    }
}

#[test]
fn a_reply_for_a_stream_that_is_gone_counts_for_nothing() {
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.call().unwrap();
    assert!(matches!(
        rig.open()[..],
        [Event::Gap(_), Event::Hello { .. }]
    ));
    assert!(rig.reply("stale", &json!({})).is_empty());
    assert_eq!(rig.call().unwrap().subscribe.as_deref(), Some("s2"));
}

#[test]
fn a_subscription_that_is_dropped_during_its_call_is_deleted() {
    for subject in [
        "p".parse::<Point>().unwrap().into(),
        Activities::all().into(),
    ] {
        let mut rig = Rig::new();
        let handle = rig.machine.subscribe(subject);
        rig.call().unwrap();
        rig.machine.unsubscribe(handle);
        assert!(rig.reply("sub", &json!({})).is_empty());
        assert_eq!(rig.call().unwrap().method, Method::Delete);
    }
}

#[test]
fn the_offline_points_of_many_batches_are_tried_together() {
    let mut rig = Rig::new();
    rig.subscribe(1500);
    let offline = |count| {
        let entries = (0..count).map(|id| json!({ "id": format!("{id}"), "status": 504 }));
        json!({ "responses": entries.collect::<Vec<_>>() })
    };
    for _ in 0..6 {
        rig.call().unwrap();
        rig.reply("sub", &offline(5));
    }
    assert_eq!(entries(&rig.next_call().unwrap()), 30);
}
