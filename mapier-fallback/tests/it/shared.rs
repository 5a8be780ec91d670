//! Many subscriptions over one stream. An event's name is its key.

use mapier_fallback::machine::{Head, SubscriptionId};
use mapier_fallback::{Status, StopReason, StreamRefusal};

use crate::harness::*;

fn keyed() -> Job {
    job().key(|event| event.name().into())
}

fn subscribe(harness: &mut Harness, key: &str) -> SubscriptionId {
    harness.input(|machine, now| machine.subscribe(now, key))
}

/// Subscriptions `a` and `b`, hydrated at versions 0 and 5.
fn pair(binding: Job) -> (Harness, SubscriptionId) {
    let mut harness = Harness::hydrated(binding);
    let second = subscribe(&mut harness, "b");
    harness.answer(pending(5));
    (harness, second)
}

#[test]
fn each_subscription_has_its_own_gate_and_deadman() {
    let (mut harness, second) = pair(keyed());
    harness.at(500);
    for key in ["a", "b", "nobody"] {
        harness.push_named(key, 3, "");
    }
    assert_eq!(harness.delivered(), ["a@3"]);
    assert_eq!(harness.at(1000).polls_out, [second]);
    assert_eq!(harness.connects, [0]);
}

#[test]
fn a_late_subscription_hydrates_while_the_others_go_on() {
    let mut harness = Harness::hydrated(keyed());
    let twin = subscribe(&mut harness, "a");
    harness.push_named("a", 1, "");
    assert_eq!(harness.events.len(), 1);
    assert_eq!(harness.machine.status(twin), Status::Connecting);
    harness.answer(pending(0));
    assert_eq!(harness.delivered(), ["a@1", "a@1"]);
    assert_eq!(harness.machine.status(twin), Status::Live);
}

#[test]
fn one_that_joins_during_an_outage_polls_at_once() {
    let mut harness = Harness::new(keyed());
    harness.respond(404);
    let late = subscribe(harness.at(10), "b");
    assert_eq!(
        (harness.machine.status(late), harness.polls),
        (Status::Polling, vec![0, 10])
    );
}

#[test]
fn a_refused_poll_stops_its_own_subscription_and_the_stream_stays() {
    let (mut harness, second) = pair(keyed());
    harness.nudge();
    harness.reject_poll(404);
    harness.push_named("b", 6, "");
    assert_eq!(
        (harness.status(), harness.machine.status(second)),
        (Status::Stopped, Status::Live)
    );
    harness.input(|machine, now| machine.stop(now, second));
    assert!(harness.disconnects.is_empty());
}

#[test]
fn a_bad_frame_holds_the_cursor_until_every_subscription_has_a_snapshot() {
    let (mut harness, _) = pair(keyed().trust_replay());
    harness.bytes("id: 1\n\n");
    harness.bytes("id: 2\ndata: {\n\n");
    assert_eq!(harness.polls_out.len(), 2);
    harness.answer(pending(0));
    harness.close();
    harness.at(100).accept();
    assert_eq!(harness.last_event_id.as_deref(), Some("1"));
    harness.answer_any(&pending(5));
    harness.close();
    assert_eq!(harness.at(200).last_event_id.as_deref(), Some("2"));
}

#[test]
fn retry_after_on_one_poll_holds_back_all() {
    let (mut harness, _) = pair(keyed().tune(|policy| policy.stale_timeout = None));
    harness.nudge();
    harness.reject_poll(Head::new(429).retry_after(ms(9000)));
    assert_eq!(harness.at(9000).polls, [0, 0, 0, 9000, 9000]);
}

#[test]
fn a_resource_that_is_always_refused_cannot_refresh_for_ever_while_others_succeed() {
    let (mut harness, second) = pair(keyed());
    harness.nudge();
    while harness.reason().is_none() {
        assert!(harness.refreshes <= 3);
        harness.reject_poll(401);
        harness.input(|machine, now| machine.nudge(now, second));
        harness.answer(pending(5));
        harness.renew(true);
    }
    assert_ne!(harness.machine.status(second), Status::Stopped);
}

#[test]
fn a_subscription_can_have_its_own_budget() {
    let mut harness = Harness::hydrated(keyed());
    harness
        .input(|machine, now| machine.subscribe_with(now, "b", |p| p.max_duration = Some(ms(50))))
        .unwrap();
    assert_eq!(harness.at(100).stopped, Some((50, StopReason::MaxDuration)));
    assert_ne!(harness.status(), Status::Stopped);
}

#[test]
fn after_a_refusal_that_stopped_everyone_a_new_subscription_tries_again() {
    let mut harness =
        Harness::new(keyed().tune(|policy| policy.stream_refusal = StreamRefusal::Stop));
    harness.respond(404);
    assert_eq!(harness.status(), Status::Stopped);
    subscribe(harness.at(10), "b");
    assert_eq!(harness.connects, [0, 10]);
}
