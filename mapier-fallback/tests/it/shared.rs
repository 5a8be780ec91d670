//! Many subscriptions over one stream. An event's name is its key.

use mapier_fallback::machine::{Head, SubscriptionId};
use mapier_fallback::{Status, StopReason, StreamRefusal};

use crate::rig::*;

fn keyed() -> Job {
    job().key(|event| event.name().into())
}

fn subscribe(rig: &mut Rig, key: &str) -> SubscriptionId {
    rig.input(|machine, now| machine.subscribe(now, key))
}

/// Subscriptions `a` and `b`, hydrated at versions 0 and 5.
fn pair(binding: Job) -> (Rig, SubscriptionId) {
    let mut rig = Rig::hydrated(binding);
    let second = subscribe(&mut rig, "b");
    rig.answer(pending(5));
    (rig, second)
}

#[test]
fn each_subscription_has_its_own_gate_and_deadman() {
    let (mut rig, second) = pair(keyed());
    rig.at(500);
    for key in ["a", "b", "nobody"] {
        rig.push_named(key, 3, "");
    }
    assert_eq!(rig.delivered(), ["a@3"]);
    assert_eq!(rig.at(1000).polls_out, [second]);
    assert_eq!(rig.connects, [0]);
}

#[test]
fn a_late_subscription_hydrates_while_the_others_go_on() {
    let mut rig = Rig::hydrated(keyed());
    let twin = subscribe(&mut rig, "a");
    rig.push_named("a", 1, "");
    assert_eq!(rig.events.len(), 1);
    assert_eq!(rig.machine.status(twin), Status::Connecting);
    rig.answer(pending(0));
    assert_eq!(rig.delivered(), ["a@1", "a@1"]);
    assert_eq!(rig.machine.status(twin), Status::Live);
}

#[test]
fn one_that_joins_during_an_outage_polls_at_once() {
    let mut rig = Rig::new(keyed());
    rig.respond(404);
    let late = subscribe(rig.at(10), "b");
    assert_eq!(
        (rig.machine.status(late), rig.polls),
        (Status::Polling, vec![0, 10])
    );
}

#[test]
fn a_refused_poll_stops_its_own_subscription_and_the_stream_stays() {
    let (mut rig, second) = pair(keyed());
    rig.nudge();
    rig.reject_poll(404);
    rig.push_named("b", 6, "");
    assert_eq!(
        (rig.status(), rig.machine.status(second)),
        (Status::Stopped, Status::Live)
    );
    rig.input(|machine, now| machine.stop(now, second));
    assert!(rig.disconnects.is_empty());
}

#[test]
fn a_bad_frame_holds_the_cursor_until_every_subscription_has_a_snapshot() {
    let (mut rig, _) = pair(keyed().trust_replay());
    rig.bytes("id: 1\n\n");
    rig.bytes("id: 2\ndata: {\n\n");
    assert_eq!(rig.polls_out.len(), 2);
    rig.answer(pending(0));
    rig.close();
    rig.at(100).accept();
    assert_eq!(rig.last_event_id.as_deref(), Some("1"));
    rig.answer_any(&pending(5));
    rig.close();
    assert_eq!(rig.at(200).last_event_id.as_deref(), Some("2"));
}

#[test]
fn retry_after_on_one_poll_holds_back_all() {
    let (mut rig, _) = pair(keyed().tune(|policy| policy.stale_timeout = None));
    rig.nudge();
    rig.reject_poll(Head::new(429).retry_after(ms(9000)));
    assert_eq!(rig.at(9000).polls, [0, 0, 0, 9000, 9000]);
}

#[test]
fn a_resource_that_is_always_refused_cannot_refresh_for_ever_on_the_credit_of_others() {
    let (mut rig, second) = pair(keyed());
    rig.nudge();
    while rig.reason().is_none() {
        assert!(rig.refreshes <= 3);
        rig.reject_poll(401);
        rig.input(|machine, now| machine.nudge(now, second));
        rig.answer(pending(5));
        rig.renew(true);
    }
    assert_ne!(rig.machine.status(second), Status::Stopped);
}

#[test]
fn a_subscription_can_have_its_own_budget() {
    let mut rig = Rig::hydrated(keyed());
    rig.input(|machine, now| machine.subscribe_with(now, "b", |p| p.max_duration = Some(ms(50))))
        .unwrap();
    assert_eq!(rig.at(100).stopped, Some((50, StopReason::MaxDuration)));
    assert_ne!(rig.status(), Status::Stopped);
}

#[test]
fn after_a_refusal_that_stopped_everyone_a_new_subscription_tries_again() {
    let mut rig = Rig::new(keyed().tune(|policy| policy.stream_refusal = StreamRefusal::Stop));
    rig.respond(404);
    assert_eq!(rig.status(), Status::Stopped);
    subscribe(rig.at(10), "b");
    assert_eq!(rig.connects, [0, 10]);
}
