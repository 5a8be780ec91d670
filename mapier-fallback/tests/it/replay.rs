//! Trusted replay: no snapshot overtakes it, and none waits for it for ever.

use mapier_fallback::machine::Head;
use mapier_fallback::{Diagnostic, Status};

use crate::harness::*;

fn at_version_one() -> Harness {
    let mut harness = Harness::hydrated(default_job().trust_replay());
    harness.push(1);
    harness
}

/// Answers each poll with version 3 until `time`, and leaves connects unanswered.
fn serve_version_three(harness: &mut Harness, time: u64) {
    harness.run_until(time, |harness| harness.answer_any(&holding(3, "")));
}

fn replay(harness: &mut Harness) {
    harness.accept();
    assert_eq!(harness.last_event_id.as_deref(), Some("1"));
    serve_version_three(harness, harness.now + 1500);
    harness.push(2);
    harness.push(3);
    serve_version_three(harness, harness.now + 30_000);
    assert_eq!(
        harness.delivered(),
        ["progress@1", "progress@2", "progress@3"]
    );
}

#[test]
fn a_reconnect_needs_no_poll() {
    let mut harness = Harness::hydrated(job().trust_replay().tune(|p| p.deadman_delay = ms(3000)));
    harness.push(7);
    harness.at(10).close();
    harness.answer(pending(7));
    harness.at(110).accept();
    assert_eq!(harness.last_event_id.as_deref(), Some("7"));
    assert_eq!(harness.at(3010).polls, [0, 10, 3010]);
}

#[test]
fn no_poll_during_an_outage_overtakes_the_replay() {
    for hint in [1000, 40_000] {
        let mut harness = at_version_one();
        harness.bytes(&format!("retry: {hint}\n\n"));
        harness.at(6000).close();
        serve_version_three(&mut harness, 6000 + hint);
        assert!(harness.polls.len() > 1);
        replay(&mut harness);
    }
}

#[test]
fn a_poll_that_was_out_during_the_reconnect_does_not_overtake_the_replay() {
    let mut harness = at_version_one();
    harness.at(6000).close();
    harness.at(7000);
    assert_eq!(harness.polls_out.len(), 1);
    replay(&mut harness);
}

#[test]
fn a_connection_that_died_in_silence_is_replaced_so_that_it_replays() {
    let mut harness = at_version_one();
    serve_version_three(&mut harness, 16_000);
    assert_eq!(harness.disconnects, [15_000]);
    replay(&mut harness);
}

#[test]
fn a_snapshot_that_is_just_ahead_of_a_busy_stream_leaves_the_connection_alone() {
    let mut harness = at_version_one();
    harness.at(1000).nudge();
    harness.answer(holding(2, ""));
    harness.push(2);
    assert_eq!(harness.delivered(), ["progress@1", "progress@2"]);
    assert!(harness.at(10_000).disconnects.is_empty());
    assert_eq!(harness.polls, [0, 1000]);
}

#[test]
fn a_snapshot_is_used_two_seconds_after_a_reconnect_that_replays_nothing() {
    let mut harness = at_version_one();
    harness.at(6000).close();
    serve_version_three(&mut harness, 7000);
    harness.accept();
    serve_version_three(&mut harness, 8999);
    assert_eq!(harness.delivered(), ["progress@1"]);
    serve_version_three(&mut harness, 9000);
    assert_eq!(harness.delivered(), ["progress@1", "state@3/poll"]);
}

#[test]
fn a_snapshot_is_used_once_the_stream_is_refused_or_has_been_down_too_long() {
    let busy = Head::new(503).retry_after(ms(3_600_000));
    for (head, used_at) in [(Head::new(404), 7000), (busy, 66_000)] {
        let mut harness = at_version_one();
        harness.at(6000).close();
        serve_version_three(&mut harness, 7000);
        assert_eq!(
            (harness.events.len(), harness.status()),
            (1, Status::Reconnecting)
        );
        harness.respond(head);
        serve_version_three(&mut harness, used_at);
        assert_eq!(harness.delivered(), ["progress@1", "state@3/poll"]);
    }
}

#[test]
fn a_known_loss_is_repaired_without_waiting() {
    let mut harness = at_version_one();
    harness.at(3000).bytes("id: 2\ndata: {\n\n");
    harness.answer(holding(3, ""));
    assert_eq!(reports!(harness, Diagnostic::BadFrame(_)), 1);
    assert_eq!(harness.delivered(), ["progress@1", "state@3/poll"]);
}
