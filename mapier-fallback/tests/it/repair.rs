//! Snapshots, the reduced state, and making up for what was lost.

use mapier_fallback::{Diagnostic, StopReason};
use serde_json::json;

use crate::harness::*;

/// Dense, with state `a` at version 1, and versions 3 to 5 pushed.
fn after_a_gap(job: Job) -> Harness<Snapshot, String> {
    let mut harness = Harness::hydrated_with(reduced(job.dense()), holding(1, "a"));
    for (version, item) in [(3, "c"), (4, "d"), (5, "e")] {
        harness.push_item(version, item);
    }
    harness
}

#[test]
fn a_gap_freezes_the_state_until_a_snapshot_and_the_kept_events_repair_it() {
    let mut harness = after_a_gap(job());
    assert_eq!(harness.state().unwrap(), "a");
    harness.answer(holding(4, "abcd"));
    assert_eq!(harness.state().unwrap(), "abcde");
    assert_eq!(
        harness.delivered(),
        ["progress@3", "progress@4", "progress@5"]
    );
    assert_eq!(reports!(harness, Diagnostic::StateSuspended), 1);
    assert_eq!(reports!(harness, Diagnostic::StateRepaired), 1);
}

#[test]
fn once_kept_events_have_overflowed_a_snapshot_must_reach_them() {
    let mut harness = after_a_gap(job().tune(|policy| policy.buffer_limit = 2));
    harness.answer(holding(4, "abcd"));
    assert_eq!(harness.state().unwrap(), "a");
    harness.await_poll().answer(holding(5, "abcde"));
    assert_eq!(harness.state().unwrap(), "abcde");
}

#[test]
fn a_binding_can_go_on_reducing_across_a_gap() {
    let mut harness = after_a_gap(job().reduce_across_gaps());
    assert_eq!(harness.state().unwrap(), "acde");
    harness.answer(holding(3, "abc"));
    assert_eq!(harness.state().unwrap(), "abcde");
}

#[test]
fn the_state_is_never_replayed_across_a_hole() {
    for (version, items) in [(3, "abc"), (1, "a")] {
        let mut harness = Harness::hydrated_with(reduced(job().dense()), holding(1, "a"));
        harness.push_item(3, "c");
        harness.push_item(5, "e");
        harness.answer(holding(version, items));
        assert_eq!(harness.state().unwrap(), "a");
        harness.answer(holding(5, "abcde"));
        assert_eq!(harness.state().unwrap(), "abcde");
    }
}

#[test]
fn a_snapshots_events_end_at_the_first_terminal_one_and_skip_the_reducer() {
    let mut harness = Harness::hydrated(reduced(job()));
    let events = ["progress", "done", "progress"];
    harness
        .at(1000)
        .answer(json!({ "version": 1, "items": "a", "events": events }));
    harness.push_item(2, "b");
    assert_eq!(harness.delivered(), ["progress@1/poll", "done@1/poll"]);
    assert_eq!(harness.state().unwrap(), "a");
}

#[test]
fn a_batch_gives_its_events_first_and_then_one_state() {
    let mut harness = Harness::hydrated(reduced(job()));
    harness.bytes("id: 1\ndata: \"a\"\n\nid: 2\ndata: \"b\"\n\n");
    assert_eq!(harness.states, [(0, String::new()), (2, "ab".to_owned())]);
}

#[test]
fn a_snapshot_at_the_watermark_repairs_a_loss_that_left_no_trace() {
    let mut harness = Harness::hydrated_with(reduced(job()), holding(1, "a"));
    harness.push_item(3, "c");
    harness.at(1000).answer(holding(3, "abc"));
    assert_eq!(harness.state().unwrap(), "abc");
    assert_eq!(harness.delivered(), ["progress@3"]);
}

#[test]
fn a_snapshot_that_a_busy_stream_overtook_repairs_such_a_loss_too() {
    let mut harness = Harness::hydrated_with(reduced(job()), holding(1, "a"));
    harness.push_item(3, "c");
    harness.at(1000).push_item(4, "d");
    harness.answer(holding(3, "abc"));
    assert_eq!(harness.state().unwrap(), "abcd");
}

#[test]
fn a_snapshot_from_a_lagging_replica_does_not_take_the_state_back() {
    let mut harness = Harness::hydrated_with(reduced(job()), holding(1, "a"));
    harness.push_item(2, "b");
    harness.at(1000).push_item(3, "c");
    harness.answer(holding(1, "a"));
    assert_eq!(harness.state().unwrap(), "abc");
}

#[test]
fn a_snapshot_at_the_watermark_delivers_a_lost_terminal_event() {
    let mut harness = Harness::hydrated_with(job(), pending(1));
    harness.push(3);
    harness
        .at(1000)
        .answer(json!({ "version": 3, "events": ["state", "done"] }));
    assert_eq!(harness.delivered(), ["progress@3", "done@3/repair"]);
    assert_eq!(harness.reason(), Some(StopReason::Terminal));
}

#[test]
fn after_a_known_loss_a_snapshot_at_the_watermark_is_delivered_once_as_a_repair() {
    let gap = |harness: &mut Harness| harness.push(3);
    let bad_frame = |harness: &mut Harness| {
        harness.bytes("data: {\n\nid: 2\ndata: \"\"\n\nid: 3\ndata: \"\"\n\n");
    };
    let reconnect = |harness: &mut Harness| {
        harness.close();
        harness.answer(pending(1));
        harness.at(100).accept();
        harness.push(2);
        harness.push(3);
    };
    for lose in [gap, bad_frame, reconnect] {
        let mut harness = Harness::hydrated_with(job().dense(), pending(1));
        lose(&mut harness);
        harness.events.clear();
        harness.run_until(3000, |harness| harness.answer_any(&holding(3, "abc")));
        assert_eq!(harness.delivered(), ["state@3/repair"]);
    }
}

#[test]
fn a_snapshot_below_the_watermark_leaves_the_repair_pending() {
    let mut harness = Harness::hydrated_with(job().dense(), pending(1));
    harness.push(3);
    harness.answer(holding(2, "ab"));
    harness.at(50).push(4);
    harness.at(100).answer(holding(4, "abcd"));
    assert_eq!(
        harness.delivered(),
        ["progress@3", "progress@4", "state@4/repair"]
    );
}

#[test]
fn a_reducer_that_fails_or_panics_suspends_the_state_and_polls() {
    let binding = job().try_reduce(
        |snapshot| snapshot.items.clone(),
        |items: &mut String, event| match event.data().as_str() {
            "fail" => Err("no such item".into()),
            "panic" => panic!("the test's reducer panics on purpose"),
            item => {
                items.push_str(item);
                Ok(())
            }
        },
    );
    for fault in ["fail", "panic"] {
        let mut harness = Harness::hydrated_with(binding.clone(), holding(1, "a"));
        harness.at(10).push_item(2, fault);
        harness.push_item(3, "c");
        assert_eq!(harness.delivered(), ["progress@2", "progress@3"]);
        assert_eq!(
            (harness.state().unwrap().as_str(), &harness.polls[..]),
            ("a", &[0, 10][..])
        );
        assert!(harness.disconnects.is_empty());
        harness.answer(holding(2, "ab"));
        assert_eq!(harness.state().unwrap(), "abc");
    }
}

#[test]
fn a_leap_can_make_the_next_snapshot_a_repair_without_asking_for_one() {
    let mut harness = Harness::hydrated_with(job().repair_leaps(), holding(1, "a"));
    harness.push_item(3, "c");
    harness.at(1000).answer(holding(3, "abc"));
    harness.push_item(4, "d");
    harness.at(2000).answer(holding(4, "abcd"));
    assert_eq!(harness.polls, [0, 1000, 2000]);
    assert_eq!(
        harness.delivered(),
        ["progress@3", "state@3/repair", "progress@4"]
    );
}
