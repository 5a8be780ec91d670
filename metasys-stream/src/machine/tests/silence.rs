//! Subscriptions that fall silent.

use super::*;

#[test]
fn the_idle_timeout_follows_the_heartbeat_of_what_is_subscribed() {
    let (mut rig, handles) = Rig::with_points(1);
    rig.machine.subscribe(Activities::all().into());
    rig.accept("feed");
    assert_eq!(rig.machine.idle_timeout(), 75 * SECOND);
    rig.machine.unsubscribe(handles[0]);
    assert_eq!(rig.machine.idle_timeout(), 300 * SECOND);
}

#[test]
fn the_time_that_a_reader_spends_elsewhere_is_no_silence() {
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.accept("sub");
    rig.now += 3600 * SECOND;
    assert!(rig.wait(1).is_empty());
}

#[test]
fn a_heartbeat_that_omits_a_subscription_counts_only_after_its_first_value() {
    let heartbeat = |rig: &mut Rig, id: &str| {
        let data = json!({ "activeSubscriptions": [id] }).to_string();
        let events = rig.frame("object.values.heartbeatImproved", &data);
        events.iter().any(|event| matches!(event, Event::Silent(_)))
    };
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.accept("sub");
    assert!(!heartbeat(&mut rig, "other"));
    rig.update(0, 0);
    assert!(!heartbeat(&mut rig, "SUB"));
    assert!(heartbeat(&mut rig, "other"));
    assert_eq!(rig.accept("").method, Method::Delete);
    assert_eq!(rig.accept("again").subscribe.as_deref(), Some("s1"));
}

#[test]
fn values_whose_heartbeat_stops_on_a_live_stream_are_asked_for_again() {
    for heartbeats in 0..2 {
        let (mut rig, handles) = Rig::with_points(2);
        for _ in 0..heartbeats {
            rig.wait(30);
            rig.frame("object.values.heartbeat", "");
        }
        assert!(rig.wait(89).is_empty());
        assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == handles));
    }
}

#[test]
fn a_point_that_stays_silent_is_given_longer_each_time() {
    let mut rig = Rig::new();
    rig.subscribe(1);
    for patience in [10, 20, 40, 80, 80] {
        rig.accept("sub");
        assert!(rig.wait(patience).is_empty());
        assert!(matches!(rig.wait(1)[..], [Event::Silent(_)]));
        assert_eq!(rig.accept("").method, Method::Delete);
    }
}

#[test]
fn a_short_idle_timeout_renews_no_subscription_before_three_of_its_heartbeats() {
    let mut rig = Rig::new();
    let timeouts = Timeouts {
        values: 4 * SECOND,
        ..Timeouts::default()
    };
    rig.machine = Machine::new(timeouts, Checkpoint::default(), 7);
    rig.open();
    rig.subscribe(1);
    rig.accept("sub");
    rig.update(0, 0);
    // The ticks are shorter than the rig's second.
    let seconds = |rig: &mut Rig, seconds: u32| rig.wait(seconds * 5 / 2);
    for _ in 0..3 {
        assert!(seconds(&mut rig, 10).is_empty());
        rig.frame("object.values.heartbeat", "");
    }
    assert!(seconds(&mut rig, 28).is_empty());
    assert!(matches!(seconds(&mut rig, 2)[..], [Event::Silent(_)]));
}

#[test]
fn a_batch_without_a_location_is_found_in_heartbeats_by_the_id_in_its_updates() {
    let mut rig = Rig::new();
    let handles = rig.subscribe(2);
    rig.call().unwrap();
    rig.reply_at(None, &json!({}));
    rig.update_from("sub", 0, 0);
    rig.update_from("sub", 1, 0);
    let mut heartbeat = |id| {
        let data = json!({ "activeSubscriptions": [id] }).to_string();
        rig.frame("object.values.heartbeatImproved", &data)
    };
    assert_eq!(heartbeat("sub").len(), 1);
    assert!(matches!(&heartbeat("other")[..], [_, Event::Silent(silent)] if *silent == handles));
}
