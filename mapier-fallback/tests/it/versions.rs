//! The version gate.

use mapier_fallback::{Binding, Diagnostic, Origin, Status, StopReason};
use serde_json::json;

use crate::harness::*;

#[test]
fn a_snapshot_that_an_event_overtook_is_stale() {
    let mut harness = Harness::hydrated(job());
    harness.at(1000).push(10);
    harness.answer(completed(9));
    assert_eq!(reports!(harness, Diagnostic::StaleSnapshot), 1);
    assert_eq!(harness.delivered(), ["progress@10"]);
    assert_eq!(harness.status(), Status::Live);
}

#[test]
fn a_leap_in_dense_versions_is_delivered_and_polled_for() {
    let mut harness = Harness::hydrated_with(job().dense(), pending(1));
    harness.at(10).push(3);
    harness.push(2);
    assert_eq!(harness.delivered(), ["progress@3"]);
    assert_eq!(harness.gaps(), ["Sequence 1 3"]);
    assert_eq!(harness.polls, [0, 10]);
    assert_eq!(reports!(harness, Diagnostic::Duplicate { .. }), 1);
}

#[test]
fn another_epoch_is_a_gap_in_either_direction() {
    for binding in [job(), job().dense()] {
        let mut harness = Harness::hydrated_with(binding, pending("1754838000000-2"));
        for id in ["0-1", "0-2", "0-2", "5-1"] {
            harness.push(id);
        }
        assert_eq!(
            harness.delivered(),
            ["progress@0-1", "progress@0-2", "progress@5-1"]
        );
        assert_eq!(
            harness.gaps(),
            ["EpochChange 1754838000000-2 0-1", "EpochChange 0-2 5-1"]
        );
    }
}

#[test]
fn a_custom_order_alone_decides_what_is_newer() {
    let by_text = job().order(|left, right| left.to_string().cmp(&right.to_string()));
    let mut harness = Harness::hydrated_with(by_text, pending("900-2"));
    harness.push("0-1");
    assert!(harness.events.is_empty() && harness.gaps().is_empty());
    harness.push("91-1");
    assert_eq!(harness.gaps(), ["EpochChange 900-2 91-1"]);
}

#[test]
fn a_snapshot_from_another_epoch_is_new_and_no_gap() {
    let mut harness = Harness::hydrated_with(job(), pending("900-4"));
    harness.at(1000).answer(holding("0-1", ""));
    assert_eq!(harness.delivered(), ["state@0-1/poll"]);
    assert!(harness.gaps().is_empty());
}

#[test]
fn an_id_that_is_no_version_passes_and_leaves_the_watermark() {
    let mut harness = Harness::hydrated_with(job(), pending(5));
    harness.push("7c9e6679-7425-40de-944b-e07fc1f90ae7");
    harness.push("7c9e6679-7425-40de-944b-e07fc1f90ae7");
    harness.at(1000).answer(holding(6, ""));
    assert_eq!(
        harness.delivered(),
        ["progress@", "progress@", "state@6/poll"]
    );
    assert_eq!(reports!(harness, Diagnostic::InvalidVersion { .. }), 0);
}

#[test]
fn an_inherited_id_is_no_version() {
    let mut harness = Harness::hydrated(job());
    harness.bytes("id: 1\ndata: \"\"\n\ndata: \"\"\n\n");
    assert_eq!(harness.delivered(), ["message@1", "message@"]);
}

#[test]
fn integers_are_exact_beyond_the_range_of_a_float() {
    let mut harness = Harness::hydrated(job());
    harness.push("9007199254740992");
    harness.push("9007199254740993");
    assert_eq!(harness.events.len(), 2);
}

#[test]
fn a_snapshot_without_a_version_is_reported_and_still_used() {
    let mut harness = Harness::hydrated_with(job(), json!({}));
    let invalid = reports!(
        harness,
        Diagnostic::InvalidVersion {
            origin: Origin::Poll,
            ..
        }
    );
    assert_eq!(invalid, 1);
    harness.push(1);
    harness.at(1000).answer(completed(json!([])));
    assert_eq!(harness.delivered(), ["progress@1", "done@/poll"]);
    assert_eq!(harness.reason(), Some(StopReason::Terminal));
}

#[test]
fn a_binding_can_read_versions_from_payloads() {
    let mut harness = Harness::hydrated(job().event_version(|event| event.data().clone()));
    for version in ["1.5", "1.25", ""] {
        harness.push_item(99, version);
    }
    assert_eq!(harness.delivered(), ["progress@1.5", "progress@"]);
    let invalid = reports!(
        harness,
        Diagnostic::InvalidVersion {
            origin: Origin::Stream,
            ..
        }
    );
    assert_eq!(invalid, 1);
}

#[test]
fn an_answer_requested_before_the_epoch_changed_cannot_bring_the_old_one_back() {
    let mut harness = Harness::hydrated_with(reduced(job()), holding("100-499", "old"));
    harness.at(1000).push_item("200-1", "n");
    harness.answer(holding("100-500", "older"));
    assert_eq!(harness.state().unwrap(), "old");
    harness.answer(holding("200-1", "new"));
    assert_eq!(
        harness.delivered(),
        ["progress@200-1", "state@200-1/repair"]
    );
    assert_eq!(harness.state().unwrap(), "new");
}

#[test]
fn a_late_event_cannot_bring_an_old_epoch_back_but_a_later_snapshot_can() {
    let mut harness = Harness::hydrated_with(job(), pending("100-5"));
    harness.at(1000).answer(holding("200-1", ""));
    harness.push("100-6");
    assert_eq!(harness.delivered(), ["state@200-1/poll"]);
    harness.answer(holding("100-6", ""));
    harness.push("100-7");
    assert_eq!(
        harness.delivered()[1..],
        ["state@100-6/poll", "progress@100-7"]
    );
    assert_eq!(reports!(harness, Diagnostic::EpochFlip { .. }), 2);
}

#[test]
fn integer_snapshots_beside_ids_with_an_epoch_are_reported_and_slowed_down() {
    let mut harness = Harness::hydrated(default_job());
    for counter in 1..=1200 {
        harness.at(counter * 100).answer_any(&pending(counter));
        harness.push(format!("200-{counter}"));
    }
    assert_eq!(harness.events.len(), 1200);
    assert!(harness.polls.len() < 25, "{:?}", harness.polls);
    assert!(reports!(harness, Diagnostic::EpochFlip { .. }) > 0);
}

#[test]
fn with_nothing_to_poll_the_stream_may_return_to_an_epoch() {
    let mut harness = Harness::accepted(Binding::push_only());
    for id in ["2-1", "1-9", "2-2"] {
        harness.push(id);
    }
    assert_eq!((harness.events.len(), harness.gaps().len()), (3, 2));
}

#[test]
fn versions_that_begin_again_without_an_epoch_are_reported() {
    let mut harness = Harness::hydrated_with(job(), pending(9));
    harness.at(1000).push(10);
    harness.answer(pending(9));
    assert_eq!(reports!(harness, Diagnostic::SnapshotBehind { .. }), 0);
    harness.at(2000).answer(holding(1, ""));
    assert_eq!(reports!(harness, Diagnostic::SnapshotBehind { .. }), 1);
    assert_eq!(harness.delivered(), ["progress@10"]);
}
