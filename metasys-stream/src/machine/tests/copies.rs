//! Points that two subscriptions may carry.

use super::*;

#[test]
fn only_the_silent_point_of_a_batch_is_asked_for_again_and_its_copies_are_dropped() {
    let mut rig = Rig::new();
    let handles = rig.subscribe(2);
    rig.accept("sub");
    rig.update(0, 0);
    assert!(rig.wait(11).is_empty());
    assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == handles[1..]));
    assert_eq!(
        rig.accept("again").target,
        "objects/p1/attributes/presentValue"
    );
    let delivered = [1, 1, 2, 2, 1, 1, 1, 1].map(|value| rig.update(1, value).len());
    assert_eq!(delivered, [1, 0, 1, 0, 1, 0, 1, 0]);
    assert_eq!([0, 0].map(|value| rig.update(0, value).len()), [1, 1]);
}

#[test]
fn a_repeated_value_is_delivered_once_the_old_subscription_is_deleted() {
    for (status, expected) in [(200, [1, 1]), (404, [1, 1]), (405, [1, 0])] {
        let mut rig = Rig::new();
        rig.subscribe(1);
        rig.accept("sub");
        rig.wait(11);
        assert_eq!(rig.call().unwrap().method, Method::Delete);
        match status {
            200 => rig.reply("", &json!({})),
            _ => rig.fail(status),
        };
        rig.accept("again");
        rig.restart();
        assert_eq!([1, 1].map(|value| rig.update(0, value).len()), expected);
    }
}

#[test]
fn a_failed_request_costs_no_repeated_value_once_a_change_has_come_alone() {
    for (status, expected) in [(503, [1, 1, 1, 1, 1]), (502, [1, 0, 1, 1, 1])] {
        let mut rig = Rig::new();
        rig.subscribe(1);
        rig.call().unwrap();
        rig.fail(status);
        rig.wait(2);
        rig.accept("sub");
        assert_eq!(
            [0, 0, 1, 2, 2].map(|value| rig.update(0, value).len()),
            expected
        );
    }
}

#[test]
fn two_named_subscriptions_give_each_value_once_whichever_leads_or_ends() {
    let mut rig = Rig::new();
    rig.subscribe(2);
    rig.accept("a");
    rig.update_from("a", 0, 0);
    rig.wait(12);
    rig.accept("b");
    let mut delivered: Vec<u32> = Vec::new();
    for (subscription, values) in [
        ("b", &[0][..]),
        ("a", &[0, 1, 1, 2]),
        ("b", &[1, 1, 2, 3, 2]),
        ("a", &[3]),
        ("b", &[2, 3]),
    ] {
        let is_news = |value: &&u32| !rig.update_from(subscription, 1, **value).is_empty();
        delivered.extend(values.iter().filter(is_news));
    }
    assert_eq!(delivered, [0, 1, 1, 2, 3, 2, 2, 3]);
}

#[test]
fn repeated_values_pass_while_an_unnamed_old_subscription_sleeps_and_its_copies_do_not() {
    let mut rig = Rig::new();
    rig.subscribe(2);
    rig.accept("old");
    rig.update(0, 0);
    rig.wait(12);
    rig.accept("new");
    let asleep = [0, 1, 2, 2, 2, 3, 4];
    assert_eq!(asleep.map(|value| rig.update(1, value).len()), [1; 7]);
    let awake = [4, 5, 5, 6, 6];
    assert_eq!(
        awake.map(|value| rig.update(1, value).len()),
        [1, 1, 0, 1, 0]
    );
}
