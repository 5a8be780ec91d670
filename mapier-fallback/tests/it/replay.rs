//! Trusted replay: no snapshot overtakes it, and none waits for it for ever.

use mapier_fallback::machine::Head;
use mapier_fallback::{Diagnostic, Status};

use crate::rig::*;

fn at_version_one() -> Rig {
    let mut rig = Rig::hydrated(default_job().trust_replay());
    rig.push(1);
    rig
}

/// Answers each poll with version 3 until `time`, and leaves connects unanswered.
fn serve_version_three(rig: &mut Rig, time: u64) {
    rig.run_until(time, |rig| rig.answer_any(&holding(3, "")));
}

fn replay(rig: &mut Rig) {
    rig.accept();
    assert_eq!(rig.last_event_id.as_deref(), Some("1"));
    serve_version_three(rig, rig.now + 1500);
    rig.push(2);
    rig.push(3);
    serve_version_three(rig, rig.now + 30_000);
    assert_eq!(rig.delivered(), ["progress@1", "progress@2", "progress@3"]);
}

#[test]
fn a_reconnect_needs_no_poll() {
    let mut rig = Rig::hydrated(job().trust_replay().tune(|p| p.deadman_delay = ms(3000)));
    rig.push(7);
    rig.at(10).close();
    rig.answer(pending(7));
    rig.at(110).accept();
    assert_eq!(rig.last_event_id.as_deref(), Some("7"));
    assert_eq!(rig.at(3010).polls, [0, 10, 3010]);
}

#[test]
fn no_poll_during_an_outage_overtakes_the_replay() {
    for hint in [1000, 40_000] {
        let mut rig = at_version_one();
        rig.bytes(&format!("retry: {hint}\n\n"));
        rig.at(6000).close();
        serve_version_three(&mut rig, 6000 + hint);
        assert!(rig.polls.len() > 1);
        replay(&mut rig);
    }
}

#[test]
fn a_poll_that_was_out_during_the_reconnect_does_not_overtake_the_replay() {
    let mut rig = at_version_one();
    rig.at(6000).close();
    rig.at(7000);
    assert_eq!(rig.polls_out.len(), 1);
    replay(&mut rig);
}

#[test]
fn a_connection_that_died_in_silence_is_replaced_so_that_it_replays() {
    let mut rig = at_version_one();
    serve_version_three(&mut rig, 16_000);
    assert_eq!(rig.disconnects, [15_000]);
    replay(&mut rig);
}

#[test]
fn a_snapshot_that_is_just_ahead_of_a_busy_stream_leaves_the_connection_alone() {
    let mut rig = at_version_one();
    rig.at(1000).nudge();
    rig.answer(holding(2, ""));
    rig.push(2);
    assert_eq!(rig.delivered(), ["progress@1", "progress@2"]);
    assert!(rig.at(10_000).disconnects.is_empty());
    assert_eq!(rig.polls, [0, 1000]);
}

#[test]
fn a_snapshot_is_used_two_seconds_after_a_reconnect_that_replays_nothing() {
    let mut rig = at_version_one();
    rig.at(6000).close();
    serve_version_three(&mut rig, 7000);
    rig.accept();
    serve_version_three(&mut rig, 8999);
    assert_eq!(rig.delivered(), ["progress@1"]);
    serve_version_three(&mut rig, 9000);
    assert_eq!(rig.delivered(), ["progress@1", "state@3/poll"]);
}

#[test]
fn a_snapshot_is_used_once_the_stream_is_refused_or_has_been_down_too_long() {
    let busy = Head::new(503).retry_after(ms(3_600_000));
    for (head, used_at) in [(Head::new(404), 7000), (busy, 66_000)] {
        let mut rig = at_version_one();
        rig.at(6000).close();
        serve_version_three(&mut rig, 7000);
        assert_eq!((rig.events.len(), rig.status()), (1, Status::Reconnecting));
        rig.respond(head);
        serve_version_three(&mut rig, used_at);
        assert_eq!(rig.delivered(), ["progress@1", "state@3/poll"]);
    }
}

#[test]
fn a_known_loss_is_repaired_without_waiting() {
    let mut rig = at_version_one();
    rig.at(3000).bytes("id: 2\ndata: {\n\n");
    rig.answer(holding(3, ""));
    assert_eq!(reports!(rig, Diagnostic::BadFrame(_)), 1);
    assert_eq!(rig.delivered(), ["progress@1", "state@3/poll"]);
}
