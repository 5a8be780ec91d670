//! Subscribe first, then fetch.

use mapier_fallback::machine::Head;
use mapier_fallback::{Diagnostic, Status, StopReason};

use crate::harness::*;

#[test]
fn held_events_pass_the_gate_after_the_first_snapshot() {
    let mut harness = Harness::accepted(job());
    harness.push(4);
    harness.push(6);
    assert!(harness.events.is_empty());
    assert_eq!(harness.status(), Status::Connecting);
    harness.answer(pending(5));
    assert_eq!(harness.delivered(), ["progress@6"]);
    assert_eq!(harness.status(), Status::Live);
}

#[test]
fn a_gap_among_held_events_is_polled_for() {
    let mut harness = Harness::accepted(job().dense());
    harness.push(6);
    harness.push(8);
    harness.at(10).answer(pending(5));
    assert_eq!(harness.delivered(), ["progress@6", "progress@8"]);
    assert_eq!(harness.gaps(), ["Sequence 6 8"]);
    assert_eq!(harness.polls, [0, 10]);
}

#[test]
fn held_events_outlive_a_dropped_stream_and_stop_at_a_terminal_one() {
    let mut harness = Harness::accepted(job());
    harness.push_named("done", 1, "");
    harness.push(2);
    harness.close();
    assert_eq!(harness.reason(), None);
    harness.answer(pending(0));
    assert_eq!(harness.delivered(), ["done@1"]);
    assert_eq!(harness.reason(), Some(StopReason::Terminal));
}

#[test]
fn hydration_is_abandoned_when_polls_keep_failing() {
    let binding = job().tune(|policy| policy.hydration_attempts = 2);
    let mut harness = Harness::accepted(binding.clone());
    harness.push(1);
    harness.reject_poll(500);
    assert!(harness.events.is_empty());
    harness.at(100).reject_poll(500);
    harness.push(2);
    assert_eq!(harness.delivered(), ["progress@1", "progress@2"]);
    assert_eq!(harness.status(), Status::Live);
    assert_eq!(harness.at(200).polls, [0, 100, 200]);

    let mut silent = Harness::accepted(binding);
    silent.reject_poll(500);
    silent.at(100).reject_poll(500);
    assert_eq!(silent.status(), Status::Live);
}

#[test]
fn a_quiet_stream_is_live_once_hydrated() {
    let mut harness = Harness::accepted(default_job());
    harness.at(50).answer(pending(0));
    assert_eq!(harness.statuses, [Status::Live]);
    harness.at(30_000).comment();
    assert_eq!(harness.statuses, [Status::Live]);
}

#[test]
fn held_events_are_bounded_in_bytes() {
    let mut harness = Harness::accepted(default_job().tune(|policy| policy.buffer_bytes = 2500));
    for version in 1..=3 {
        assert_eq!(harness.machine.room(), Some(1));
        harness.push_item(version, &"x".repeat(1000));
    }
    assert_eq!(harness.machine.room(), Some(0));
    assert_eq!(reports!(harness, Diagnostic::BufferOverflow), 0);
    harness.push(4);
    assert_eq!(reports!(harness, Diagnostic::BufferOverflow), 1);
}

#[test]
fn events_kept_for_the_reducer_are_bounded_in_bytes() {
    for (buffer_bytes, is_mended) in [(5000, true), (1500, false)] {
        let binding = job()
            .dense()
            .tune(|policy| policy.buffer_bytes = buffer_bytes);
        let mut harness = Harness::hydrated(reduced(binding));
        for version in 2..=4 {
            harness.push_item(version, &"x".repeat(1000));
        }
        harness.answer(holding(1, "a"));
        assert_eq!(harness.state().unwrap().len() == 3001, is_mended);
    }
}

#[test]
fn a_state_that_hydration_never_built_starts_at_the_first_usable_snapshot() {
    for (version, items) in [(5, "abcde"), (3, "abc")] {
        let abandoning = job().tune(|policy| policy.hydration_attempts = 1);
        let delayed = job().tune(|policy| policy.eager = false);
        for binding in [abandoning, delayed] {
            let mut harness = Harness::accepted(reduced(binding));
            if !harness.polls_out.is_empty() {
                harness.reject_poll(500);
            }
            for (version, item) in (1..).zip(["a", "b", "c", "d", "e"]) {
                harness.at(version * 10).push_item(version, item);
            }
            assert_eq!((harness.events.len(), harness.state()), (5, None));
            harness.at(1000).answer(holding(version, items));
            assert_eq!(harness.state().unwrap(), "abcde");
        }
    }
}

#[test]
fn after_an_overflow_only_a_snapshot_that_covers_it_ends_hydration() {
    let mut harness = Harness::accepted(reduced(job().tune(|policy| policy.buffer_limit = 3)));
    for (version, item) in (1..).zip(["a", "b", "c", "d", "e"]) {
        harness.push_item(version, item);
    }
    assert_eq!(reports!(harness, Diagnostic::BufferOverflow), 1);
    harness.answer(pending(0));
    assert!(harness.events.is_empty());
    harness.answer(holding(4, "abcd"));
    assert_eq!(harness.delivered(), ["state@4/poll", "progress@5"]);
    assert_eq!(harness.state().unwrap(), "abcde");
}

#[test]
fn a_snapshot_requested_before_the_stream_opened_does_not_end_hydration() {
    let mut harness = Harness::new(reduced(job()));
    harness.fail_stream();
    harness.at(100).accept();
    harness.push_item(2, "b");
    harness.answer(holding(0, ""));
    assert_eq!(harness.state().unwrap(), "");
    harness.answer(holding(1, "a"));
    assert_eq!(harness.state().unwrap(), "ab");
}

#[test]
fn snapshots_that_never_cover_an_overflow_do_not_hold_events_for_ever() {
    let mut harness = Harness::accepted(reduced(job().tune(|policy| policy.buffer_limit = 1)));
    for (version, item) in (1..).zip(["a", "b", "c"]) {
        harness.push_item(version, item);
    }
    for _ in 0..3 {
        harness.await_poll().answer(pending(0));
    }
    assert_eq!(harness.delivered(), ["progress@3"]);
    assert_eq!(harness.state().unwrap(), "");
    harness.await_poll().answer(holding(2, "ab"));
    assert_eq!(harness.state().unwrap(), "abc");
}

#[test]
fn a_held_event_from_before_a_restart_does_not_undo_the_snapshot() {
    let mut harness = Harness::accepted(job());
    for epoch in 100..120 {
        harness.push(format!("{epoch}-500"));
    }
    harness.push("200-2");
    harness.answer(holding("200-1", ""));
    assert_eq!(harness.delivered(), ["state@200-1/poll", "progress@200-2"]);
}

#[test]
fn after_an_abandoned_hydration_a_lagging_snapshot_does_not_take_the_state_back() {
    let mut harness = Harness::accepted(reduced(job().tune(|policy| {
        (policy.buffer_limit, policy.hydration_attempts) = (1, 1);
    })));
    harness.push_item(1, "a");
    harness.push_item(2, "b");
    harness.bytes("data: {\n\n");
    harness.answer(holding(4, "abcd"));
    harness.await_poll().answer(holding(3, "abc"));
    assert_eq!(harness.state().unwrap(), "abcd");
}

#[test]
fn a_stream_that_holds_its_head_back_delays_the_first_poll_by_two_seconds_only() {
    let mut harness = Harness::new(default_job());
    harness.at(2000).answer(holding(1, "a"));
    harness.at(3000).accept();
    harness.push(3);
    harness.answer(holding(2, "ab"));
    assert_eq!(harness.polls, [2000, 3000]);
    assert_eq!(
        harness.delivered(),
        ["state@1/poll", "state@2/poll", "progress@3"]
    );

    let mut hasty = Harness::new(default_job().tune(|policy| policy.deadman_delay = ms(500)));
    assert_eq!(hasty.at(1000).polls, [500]);
}

#[test]
fn a_stream_that_works_does_not_wait_out_a_long_retry_after() {
    let come_back_in = |millis| Head::new(429).retry_after(ms(millis));
    for (wait, delivered) in [(3000, 0), (120_000, 1)] {
        let mut harness = Harness::accepted(default_job());
        harness.push(1);
        harness.reject_poll(come_back_in(wait));
        assert_eq!(harness.events.len(), delivered);
        assert_eq!(harness.at(wait - 1).polls, [0]);
    }

    let mut opens_later = Harness::new(default_job());
    opens_later.at(2000).reject_poll(come_back_in(120_000));
    opens_later.accept();
    opens_later.push(1);
    assert_eq!(opens_later.delivered(), ["progress@1"]);
}
