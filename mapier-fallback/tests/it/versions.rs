//! The version gate.

use mapier_fallback::{Binding, Diagnostic, Origin, Status, StopReason};
use serde_json::json;

use crate::rig::*;

#[test]
fn a_snapshot_that_an_event_overtook_is_stale() {
    let mut rig = Rig::hydrated(job());
    rig.at(1000).push(10);
    rig.answer(completed(9));
    assert_eq!(reports!(rig, Diagnostic::StaleSnapshot), 1);
    assert_eq!(rig.delivered(), ["progress@10"]);
    assert_eq!(rig.status(), Status::Live);
}

#[test]
fn a_leap_in_dense_versions_is_delivered_and_polled_for() {
    let mut rig = Rig::hydrated_with(job().dense(), pending(1));
    rig.at(10).push(3);
    rig.push(2);
    assert_eq!(rig.delivered(), ["progress@3"]);
    assert_eq!(rig.gaps(), ["Sequence 1 3"]);
    assert_eq!(rig.polls, [0, 10]);
    assert_eq!(reports!(rig, Diagnostic::Duplicate { .. }), 1);
}

#[test]
fn another_epoch_is_a_gap_in_either_direction() {
    for binding in [job(), job().dense()] {
        let mut rig = Rig::hydrated_with(binding, pending("1754838000000-2"));
        for id in ["0-1", "0-2", "0-2", "5-1"] {
            rig.push(id);
        }
        assert_eq!(
            rig.delivered(),
            ["progress@0-1", "progress@0-2", "progress@5-1"]
        );
        assert_eq!(
            rig.gaps(),
            ["EpochChange 1754838000000-2 0-1", "EpochChange 0-2 5-1"]
        );
    }
}

#[test]
fn a_custom_order_alone_decides_what_is_newer() {
    let by_text = job().order(|left, right| left.to_string().cmp(&right.to_string()));
    let mut rig = Rig::hydrated_with(by_text, pending("900-2"));
    rig.push("0-1");
    assert!(rig.events.is_empty() && rig.gaps().is_empty());
    rig.push("91-1");
    assert_eq!(rig.gaps(), ["EpochChange 900-2 91-1"]);
}

#[test]
fn a_snapshot_from_another_epoch_is_new_and_no_gap() {
    let mut rig = Rig::hydrated_with(job(), pending("900-4"));
    rig.at(1000).answer(holding("0-1", ""));
    assert_eq!(rig.delivered(), ["state@0-1/poll"]);
    assert!(rig.gaps().is_empty());
}

#[test]
fn an_id_that_is_no_version_passes_and_leaves_the_watermark() {
    let mut rig = Rig::hydrated_with(job(), pending(5));
    rig.push("7c9e6679-7425-40de-944b-e07fc1f90ae7");
    rig.push("7c9e6679-7425-40de-944b-e07fc1f90ae7");
    rig.at(1000).answer(holding(6, ""));
    assert_eq!(rig.delivered(), ["progress@", "progress@", "state@6/poll"]);
    assert_eq!(reports!(rig, Diagnostic::InvalidVersion { .. }), 0);
}

#[test]
fn an_inherited_id_is_no_version() {
    let mut rig = Rig::hydrated(job());
    rig.bytes("id: 1\ndata: \"\"\n\ndata: \"\"\n\n");
    assert_eq!(rig.delivered(), ["message@1", "message@"]);
}

#[test]
fn integers_are_exact_beyond_the_range_of_a_float() {
    let mut rig = Rig::hydrated(job());
    rig.push("9007199254740992");
    rig.push("9007199254740993");
    assert_eq!(rig.events.len(), 2);
}

#[test]
fn a_snapshot_without_a_version_is_reported_and_still_used() {
    let mut rig = Rig::hydrated_with(job(), json!({}));
    let invalid = reports!(
        rig,
        Diagnostic::InvalidVersion {
            origin: Origin::Poll,
            ..
        }
    );
    assert_eq!(invalid, 1);
    rig.push(1);
    rig.at(1000).answer(completed(json!([])));
    assert_eq!(rig.delivered(), ["progress@1", "done@/poll"]);
    assert_eq!(rig.reason(), Some(StopReason::Terminal));
}

#[test]
fn a_binding_can_read_versions_from_payloads() {
    let mut rig = Rig::hydrated(job().event_version(|event| event.data().clone()));
    for version in ["1.5", "1.25", ""] {
        rig.push_item(99, version);
    }
    assert_eq!(rig.delivered(), ["progress@1.5", "progress@"]);
    let invalid = reports!(
        rig,
        Diagnostic::InvalidVersion {
            origin: Origin::Stream,
            ..
        }
    );
    assert_eq!(invalid, 1);
}

#[test]
fn an_answer_requested_before_the_epoch_changed_cannot_bring_the_old_one_back() {
    let mut rig = Rig::hydrated_with(reduced(job()), holding("100-499", "old"));
    rig.at(1000).push_item("200-1", "n");
    rig.answer(holding("100-500", "older"));
    assert_eq!(rig.state().unwrap(), "old");
    rig.answer(holding("200-1", "new"));
    assert_eq!(rig.delivered(), ["progress@200-1", "state@200-1/repair"]);
    assert_eq!(rig.state().unwrap(), "new");
}

#[test]
fn a_late_event_cannot_bring_an_old_epoch_back_but_a_later_snapshot_can() {
    let mut rig = Rig::hydrated_with(job(), pending("100-5"));
    rig.at(1000).answer(holding("200-1", ""));
    rig.push("100-6");
    assert_eq!(rig.delivered(), ["state@200-1/poll"]);
    rig.answer(holding("100-6", ""));
    rig.push("100-7");
    assert_eq!(rig.delivered()[1..], ["state@100-6/poll", "progress@100-7"]);
    assert_eq!(reports!(rig, Diagnostic::EpochFlip { .. }), 2);
}

#[test]
fn integer_snapshots_beside_ids_with_an_epoch_are_reported_and_slowed_down() {
    let mut rig = Rig::hydrated(default_job());
    for counter in 1..=1200 {
        rig.at(counter * 100).answer_any(&pending(counter));
        rig.push(format!("200-{counter}"));
    }
    assert_eq!(rig.events.len(), 1200);
    assert!(rig.polls.len() < 25, "{:?}", rig.polls);
    assert!(reports!(rig, Diagnostic::EpochFlip { .. }) > 0);
}

#[test]
fn with_nothing_to_poll_the_stream_may_return_to_an_epoch() {
    let mut rig = Rig::accepted(Binding::push_only());
    for id in ["2-1", "1-9", "2-2"] {
        rig.push(id);
    }
    assert_eq!((rig.events.len(), rig.gaps().len()), (3, 2));
}

#[test]
fn versions_that_begin_again_without_an_epoch_are_reported() {
    let mut rig = Rig::hydrated_with(job(), pending(9));
    rig.at(1000).push(10);
    rig.answer(pending(9));
    assert_eq!(reports!(rig, Diagnostic::SnapshotBehind { .. }), 0);
    rig.at(2000).answer(holding(1, ""));
    assert_eq!(reports!(rig, Diagnostic::SnapshotBehind { .. }), 1);
    assert_eq!(rig.delivered(), ["progress@10"]);
}
