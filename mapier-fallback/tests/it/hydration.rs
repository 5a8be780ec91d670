//! Subscribe first, then fetch.

use mapier_fallback::machine::Head;
use mapier_fallback::{Diagnostic, Status, StopReason};

use crate::rig::*;

#[test]
fn held_events_pass_the_gate_after_the_first_snapshot() {
    let mut rig = Rig::accepted(job());
    rig.push(4);
    rig.push(6);
    assert!(rig.events.is_empty());
    assert_eq!(rig.status(), Status::Connecting);
    rig.answer(pending(5));
    assert_eq!(rig.delivered(), ["progress@6"]);
    assert_eq!(rig.status(), Status::Live);
}

#[test]
fn a_gap_among_held_events_is_polled_for() {
    let mut rig = Rig::accepted(job().dense());
    rig.push(6);
    rig.push(8);
    rig.at(10).answer(pending(5));
    assert_eq!(rig.delivered(), ["progress@6", "progress@8"]);
    assert_eq!(rig.gaps(), ["Sequence 6 8"]);
    assert_eq!(rig.polls, [0, 10]);
}

#[test]
fn held_events_outlive_a_dropped_stream_and_stop_at_a_terminal_one() {
    let mut rig = Rig::accepted(job());
    rig.push_named("done", 1, "");
    rig.push(2);
    rig.close();
    assert_eq!(rig.reason(), None);
    rig.answer(pending(0));
    assert_eq!(rig.delivered(), ["done@1"]);
    assert_eq!(rig.reason(), Some(StopReason::Terminal));
}

#[test]
fn hydration_is_abandoned_when_polls_keep_failing() {
    let binding = job().tune(|policy| policy.hydration_attempts = 2);
    let mut rig = Rig::accepted(binding.clone());
    rig.push(1);
    rig.reject_poll(500);
    assert!(rig.events.is_empty());
    rig.at(100).reject_poll(500);
    rig.push(2);
    assert_eq!(rig.delivered(), ["progress@1", "progress@2"]);
    assert_eq!(rig.status(), Status::Live);
    assert_eq!(rig.at(200).polls, [0, 100, 200]);

    let mut silent = Rig::accepted(binding);
    silent.reject_poll(500);
    silent.at(100).reject_poll(500);
    assert_eq!(silent.status(), Status::Live);
}

#[test]
fn a_quiet_stream_is_live_once_hydrated() {
    let mut rig = Rig::accepted(default_job());
    rig.at(50).answer(pending(0));
    assert_eq!(rig.statuses, [Status::Live]);
    rig.at(30_000).comment();
    assert_eq!(rig.statuses, [Status::Live]);
}

#[test]
fn held_events_are_bounded_in_bytes() {
    let mut rig = Rig::accepted(default_job().tune(|policy| policy.buffer_bytes = 2500));
    for version in 1..=3 {
        assert_eq!(rig.machine.room(), Some(1));
        rig.push_item(version, &"x".repeat(1000));
    }
    assert_eq!(rig.machine.room(), Some(0));
    assert_eq!(reports!(rig, Diagnostic::BufferOverflow), 0);
    rig.push(4);
    assert_eq!(reports!(rig, Diagnostic::BufferOverflow), 1);
}

#[test]
fn events_kept_for_the_reducer_are_bounded_in_bytes() {
    for (buffer_bytes, is_mended) in [(5000, true), (1500, false)] {
        let binding = job()
            .dense()
            .tune(|policy| policy.buffer_bytes = buffer_bytes);
        let mut rig = Rig::hydrated(reduced(binding));
        for version in 2..=4 {
            rig.push_item(version, &"x".repeat(1000));
        }
        rig.answer(holding(1, "a"));
        assert_eq!(rig.state().unwrap().len() == 3001, is_mended);
    }
}

#[test]
fn a_state_that_hydration_never_built_starts_at_the_first_usable_snapshot() {
    for (version, items) in [(5, "abcde"), (3, "abc")] {
        let abandoning = job().tune(|policy| policy.hydration_attempts = 1);
        let delayed = job().tune(|policy| policy.eager = false);
        for binding in [abandoning, delayed] {
            let mut rig = Rig::accepted(reduced(binding));
            if !rig.polls_out.is_empty() {
                rig.reject_poll(500);
            }
            for (version, item) in (1..).zip(["a", "b", "c", "d", "e"]) {
                rig.at(version * 10).push_item(version, item);
            }
            assert_eq!((rig.events.len(), rig.state()), (5, None));
            rig.at(1000).answer(holding(version, items));
            assert_eq!(rig.state().unwrap(), "abcde");
        }
    }
}

#[test]
fn after_an_overflow_only_a_snapshot_that_covers_it_ends_hydration() {
    let mut rig = Rig::accepted(reduced(job().tune(|policy| policy.buffer_limit = 3)));
    for (version, item) in (1..).zip(["a", "b", "c", "d", "e"]) {
        rig.push_item(version, item);
    }
    assert_eq!(reports!(rig, Diagnostic::BufferOverflow), 1);
    rig.answer(pending(0));
    assert!(rig.events.is_empty());
    rig.answer(holding(4, "abcd"));
    assert_eq!(rig.delivered(), ["state@4/poll", "progress@5"]);
    assert_eq!(rig.state().unwrap(), "abcde");
}

#[test]
fn a_snapshot_requested_before_the_stream_opened_does_not_end_hydration() {
    let mut rig = Rig::new(reduced(job()));
    rig.fail_stream();
    rig.at(100).accept();
    rig.push_item(2, "b");
    rig.answer(holding(0, ""));
    assert_eq!(rig.state().unwrap(), "");
    rig.answer(holding(1, "a"));
    assert_eq!(rig.state().unwrap(), "ab");
}

#[test]
fn snapshots_that_never_cover_an_overflow_do_not_hold_events_for_ever() {
    let mut rig = Rig::accepted(reduced(job().tune(|policy| policy.buffer_limit = 1)));
    for (version, item) in (1..).zip(["a", "b", "c"]) {
        rig.push_item(version, item);
    }
    for _ in 0..3 {
        rig.await_poll().answer(pending(0));
    }
    assert_eq!(rig.delivered(), ["progress@3"]);
    assert_eq!(rig.state().unwrap(), "");
    rig.await_poll().answer(holding(2, "ab"));
    assert_eq!(rig.state().unwrap(), "abc");
}

#[test]
fn a_held_event_from_before_a_restart_does_not_undo_the_snapshot() {
    let mut rig = Rig::accepted(job());
    for epoch in 100..120 {
        rig.push(format!("{epoch}-500"));
    }
    rig.push("200-2");
    rig.answer(holding("200-1", ""));
    assert_eq!(rig.delivered(), ["state@200-1/poll", "progress@200-2"]);
}

#[test]
fn after_an_abandoned_hydration_a_lagging_snapshot_does_not_take_the_state_back() {
    let mut rig = Rig::accepted(reduced(job().tune(|policy| {
        (policy.buffer_limit, policy.hydration_attempts) = (1, 1);
    })));
    rig.push_item(1, "a");
    rig.push_item(2, "b");
    rig.bytes("data: {\n\n");
    rig.answer(holding(4, "abcd"));
    rig.await_poll().answer(holding(3, "abc"));
    assert_eq!(rig.state().unwrap(), "abcd");
}

#[test]
fn a_stream_that_holds_its_head_back_delays_the_first_poll_by_two_seconds_only() {
    let mut rig = Rig::new(default_job());
    rig.at(2000).answer(holding(1, "a"));
    rig.at(3000).accept();
    rig.push(3);
    rig.answer(holding(2, "ab"));
    assert_eq!(rig.polls, [2000, 3000]);
    assert_eq!(
        rig.delivered(),
        ["state@1/poll", "state@2/poll", "progress@3"]
    );

    let mut hasty = Rig::new(default_job().tune(|policy| policy.deadman_delay = ms(500)));
    assert_eq!(hasty.at(1000).polls, [500]);
}

#[test]
fn a_stream_that_works_does_not_wait_out_a_long_retry_after() {
    let come_back_in = |millis| Head::new(429).retry_after(ms(millis));
    for (wait, delivered) in [(3000, 0), (120_000, 1)] {
        let mut rig = Rig::accepted(default_job());
        rig.push(1);
        rig.reject_poll(come_back_in(wait));
        assert_eq!(rig.events.len(), delivered);
        assert_eq!(rig.at(wait - 1).polls, [0]);
    }

    let mut opens_later = Rig::new(default_job());
    opens_later.at(2000).reject_poll(come_back_in(120_000));
    opens_later.accept();
    opens_later.push(1);
    assert_eq!(opens_later.delivered(), ["progress@1"]);
}
