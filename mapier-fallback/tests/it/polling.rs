//! When polls go out.

use mapier_fallback::machine::{Head, Machine, Moment};
use mapier_fallback::{Diagnostic, Exponential, Failure, Policy, Status, StopReason};
use serde_json::json;

use crate::harness::*;

#[test]
fn a_pushed_terminal_event_ends_all_requests() {
    let mut harness = Harness::hydrated(job());
    assert_eq!(harness.status(), Status::Live);
    harness.push_named("done", 1, "");
    assert_eq!(harness.delivered(), ["done@1"]);
    assert_eq!(harness.reason(), Some(StopReason::Terminal));
    assert_eq!(harness.at(60_000).polls, [0]);
    assert_eq!((harness.connects, harness.disconnects), (vec![0], vec![0]));
    assert_eq!(harness.machine.poll_timeout(), None);
}

#[test]
fn the_deadman_finds_the_end_that_a_silent_stream_lost() {
    let mut harness = Harness::hydrated(job());
    harness.at(1000).answer(completed(5));
    assert_eq!(harness.polls, [0, 1000]);
    assert_eq!(harness.delivered(), ["done@5/poll"]);
    assert_eq!(harness.reason(), Some(StopReason::Terminal));
}

#[test]
fn an_event_puts_the_deadman_off_and_a_comment_does_not() {
    let mut harness = Harness::hydrated(job());
    harness.at(800).push(1);
    harness.at(1800).answer(pending(1));
    harness.at(2600).comment();
    assert_eq!(harness.at(2800).polls, [0, 1800, 2800]);
}

#[test]
fn duplicates_do_not_put_the_deadman_off() {
    let mut harness = Harness::hydrated_with(job(), pending(5));
    for time in [300, 600, 900] {
        harness.at(time).push(3);
    }
    assert!(harness.events.is_empty());
    assert_eq!(harness.at(1000).polls, [0, 1000]);
}

#[test]
fn a_heartbeat_sent_as_an_event_does_not_put_the_deadman_off() {
    let mut harness = Harness::hydrated(job().ignore(["hello"]));
    harness.at(300).bytes("event: ping\ndata: \"\"\n\n");
    harness.at(600).bytes("event: hello\ndata: not JSON\n\n");
    harness.at(900).bytes("data:\n\n");
    assert_eq!(harness.delivered(), ["ping@"]);
    assert_eq!(harness.at(1000).polls, [0, 1000]);
}

#[test]
fn idle_polls_grow_the_deadman_and_an_event_keeps_its_length() {
    let mut harness = Harness::hydrated(job().tune(|policy| {
        (policy.deadman_growth, policy.deadman_cap) = (2.0, ms(8000));
        policy.stale_timeout = None;
    }));
    harness.at(2000).answer(pending(1));
    harness.at(3000).push(2);
    harness.at(7000).answer(holding(3, ""));
    assert_eq!(harness.at(8000).polls, [0, 2000, 7000, 8000]);
}

#[test]
fn by_default_a_pending_job_is_polled_ever_more_slowly_up_to_a_minute() {
    let mut harness = Harness::hydrated(default_job().tune(|policy| policy.stale_timeout = None));
    harness.run_until(250_000, |harness| harness.answer_any(&pending(0)));
    let intervals: Vec<u64> = harness
        .polls
        .windows(2)
        .map(|two| two[1] - two[0])
        .collect();
    assert_eq!(intervals, [15_000, 22_500, 33_750, 50_625, 60_000, 60_000]);
}

#[test]
fn a_hung_connect_is_polled_for_when_it_times_out() {
    let mut harness = Harness::new(job().tune(|policy| policy.connect_timeout = Some(ms(3000))));
    assert!(harness.at(2999).polls.is_empty());
    assert_eq!(harness.at(3000).polls, [3000]);
    assert_eq!(harness.disconnects, [3000]);
}

#[test]
fn a_hung_poll_is_cancelled_and_retried() {
    let mut harness = Harness::accepted(job().tune(|policy| policy.poll_timeout = Some(ms(2000))));
    assert_eq!(harness.at(2100).polls, [0, 2100]);
    assert_eq!(
        reports!(harness, Diagnostic::PollFailed(Failure::TimedOut(_))),
        1
    );
}

#[test]
fn requests_during_a_poll_merge_into_one_follow_up() {
    let mut harness = Harness::hydrated(job());
    harness.at(10).nudge();
    harness.at(20).nudge();
    harness.at(30).nudge();
    harness.at(40).reject_poll(500);
    harness.at(50).answer(pending(0));
    assert_eq!(harness.at(1000).polls, [0, 10, 40]);
    assert_eq!(harness.connects, [0]);
}

#[test]
fn failed_polls_back_off() {
    let mut harness = Harness::accepted(job().tune(|policy| {
        policy.poll_backoff = Exponential::new(ms(1000), ms(30_000)).jitter(0.0);
        policy.stale_timeout = None;
    }));
    harness.run_until(100_000, |harness| {
        if !harness.polls_out.is_empty() {
            harness.reject_poll(500);
        }
    });
    assert_eq!(
        harness.polls,
        [0, 2000, 6000, 14_000, 30_000, 60_000, 90_000]
    );
}

#[test]
fn a_snapshot_that_cannot_be_decoded_is_a_failed_poll_and_an_empty_one_is_not() {
    let mut harness = Harness::accepted(job());
    harness.push(1);
    harness.reply(&Head::new(200), "<html>");
    assert!(harness.events.is_empty());
    harness.at(100).reply(&Head::new(204), "");
    assert_eq!(reports!(harness, Diagnostic::PollFailed(_)), 1);
    assert_eq!(harness.delivered(), ["progress@1"]);
}

#[test]
fn poll_only_opens_no_stream() {
    let mut harness = Harness::new(job().tune(|policy| policy.poll_only = true));
    assert_eq!(harness.status(), Status::Polling);
    harness.run_until(4000, |harness| harness.answer_any(&pending(0)));
    assert_eq!(harness.polls, [0, 2000, 4000]);
    assert!(harness.connects.is_empty());
    assert_eq!(reports!(harness, Diagnostic::Degraded(_)), 0);

    let mut delayed = Harness::new(job().policy(Policy::poll_only()).tune(|p| p.eager = false));
    assert_eq!(delayed.at(15_000).polls, [15_000]);
}

#[test]
fn without_an_eager_poll_the_stream_is_live_at_once() {
    let mut harness = Harness::accepted(job().tune(|policy| policy.eager = false));
    assert_eq!(harness.status(), Status::Live);
    assert_eq!(harness.at(1000).polls, [1000]);
}

#[test]
fn a_busy_stream_is_still_polled_at_the_ceiling() {
    let mut harness = Harness::hydrated(default_job());
    for version in 1..=130 {
        harness.at(version * 5000).answer_any(&pending(version - 1));
        harness.push(version);
    }
    assert_eq!(harness.polls, [0, 300_000, 600_000]);
}

#[test]
fn events_do_not_put_off_the_retry_of_a_repair() {
    let mut harness = Harness::hydrated(reduced(job().dense()));
    harness.push(2);
    harness.reject_poll(500);
    harness.at(50).push(3);
    assert_eq!(harness.at(100).polls, [0, 0, 100]);
}

#[test]
fn retry_after_holds_back_every_poll_even_a_nudged_one() {
    for status in [429, 503] {
        let mut harness = Harness::accepted(default_job());
        harness.reject_poll(Head::new(status).retry_after(ms(120_000)));
        harness.at(5000).nudge();
        harness.at(6000).close();
        assert_eq!(harness.at(120_000).polls, [0, 120_000]);
    }
}

#[test]
fn retry_after_is_bounded() {
    let mut harness = Harness::new(job().policy(Policy::poll_only()));
    harness.reject_poll(Head::new(429).retry_after(std::time::Duration::MAX));
    assert_eq!(harness.at(3_600_000).polls, [0, 3_600_000]);
}

#[test]
fn an_outage_gets_one_immediate_poll_and_the_rest_keep_to_the_backoff() {
    let mut harness = Harness::hydrated(job().tune(|policy| {
        policy.poll_backoff = Exponential::new(ms(1000), ms(30_000)).jitter(0.0);
    }));
    harness.at(500).close();
    harness.run_until(20_000, |harness| {
        if harness.is_connecting {
            harness.fail_stream();
        }
        if !harness.polls_out.is_empty() {
            harness.reject_poll(503);
        }
    });
    assert!(harness.connects.len() > 100);
    assert_eq!(harness.polls, [0, 500, 2500, 6500, 14_500]);
}

#[test]
fn bad_frames_cost_one_poll_per_spacing() {
    let mut harness = Harness::hydrated(default_job());
    for time in (0..3000).step_by(10) {
        harness.at(time).answer_any(&pending(0));
        harness.bytes("data: {\n\n");
    }
    assert_eq!(harness.polls, [0, 1000, 2000]);
}

#[test]
fn a_versionless_snapshot_that_an_event_overtook_is_fetched_again_three_times() {
    let mut harness = Harness::hydrated_with(undeclared_job().versionless(), json!({}));
    harness.at(1000);
    for _ in 0..4 {
        harness.push(1);
        harness.answer(json!({ "events": ["state"] }));
    }
    assert_eq!(reports!(harness, Diagnostic::StaleSnapshot), 3);
    assert_eq!(harness.polls, [0, 1000, 1000, 1000, 1000]);
    assert_eq!(harness.delivered()[3..], ["progress@", "state@/poll"]);
}

#[test]
fn an_early_wake_up_changes_nothing() {
    let mut harness = Harness::hydrated(job());
    harness.at(999).input(Machine::handle_timeout);
    assert_eq!(harness.polls, [0]);
    assert_eq!(harness.machine.poll_timeout(), Some(Moment::new(ms(1000))));
}
