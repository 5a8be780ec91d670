//! Statuses that are not retried, and the auth challenge.

use mapier_fallback::{Binding, Channel, Diagnostic, Status, StopReason, StreamRefusal};

use crate::harness::*;

fn refusal<S, T>(harness: &Harness<S, T>) -> Option<(u16, Channel)> {
    match harness.stopped? {
        (
            _,
            StopReason::Refused {
                status, channel, ..
            },
        ) => Some((status, channel)),
        _ => None,
    }
}

#[test]
fn renewed_credentials_get_one_try() {
    let mut harness = Harness::accepted(job());
    harness.reject_poll(401);
    harness.at(10).renew(true);
    assert_eq!(harness.polls, [0, 10]);
    harness.reject_poll(401);
    assert_eq!(
        (refusal(&harness), harness.refreshes),
        (Some((401, Channel::Poll)), 1)
    );
    assert_eq!(reports!(harness, Diagnostic::PollFailed(_)), 0);
}

#[test]
fn a_success_allows_another_refresh() {
    let mut harness = Harness::accepted(job());
    for round in 1..=5 {
        harness.await_poll().reject_poll(401);
        harness.renew(true);
        harness.answer(pending(0));
        assert_eq!((harness.refreshes, harness.reason()), (round, None));
    }
}

#[test]
fn a_refusal_is_final_if_the_hook_says_no_or_it_is_no_challenge() {
    let mut harness = Harness::accepted(job());
    harness.reject_poll(401);
    harness.renew(false);
    assert_eq!(refusal(&harness), Some((401, Channel::Poll)));

    let mut harness = Harness::accepted(job());
    harness.reject_poll(404);
    assert_eq!(
        (refusal(&harness), harness.refreshes),
        (Some((404, Channel::Poll)), 0)
    );
}

#[test]
fn both_channels_share_one_refresh() {
    let mut harness = Harness::hydrated(job());
    harness.close();
    harness.reject_poll(401);
    harness.at(100).respond(401);
    harness.at(20_000).renew(true);
    assert_eq!((harness.refreshes, harness.reason()), (1, None));
    assert_eq!(
        (harness.connects, harness.polls),
        (vec![0, 100, 20_000], vec![0, 0, 20_000])
    );
}

#[test]
fn a_refused_stream_falls_back_to_polls_and_a_refused_poll_stops() {
    let mut harness = Harness::new(job());
    harness.respond(404);
    assert!(harness.machine.is_stream_refused());
    assert_eq!(
        (harness.status(), &harness.polls[..]),
        (Status::Polling, &[0][..])
    );
    harness.run_until(60_000, |harness| harness.answer_any(&pending(0)));
    assert_eq!(harness.connects, [0]);
    harness.await_poll().reject_poll(403);
    assert_eq!(refusal(&harness), Some((403, Channel::Poll)));
}

#[test]
fn a_refused_stream_stops_what_cannot_or_must_not_poll() {
    let mut harness =
        Harness::new(job().tune(|policy| policy.stream_refusal = StreamRefusal::Stop));
    harness.respond(404);
    assert_eq!(refusal(&harness), Some((404, Channel::Stream)));

    let mut harness = Harness::accepted(Binding::push_only().policy(flat_policy()));
    harness.comment();
    harness.close();
    harness.at(100).respond(404);
    let reason = StopReason::Refused {
        status: 404,
        channel: Channel::Stream,
        was_live: true,
    };
    assert_eq!(harness.reason(), Some(reason));
    assert!(harness.at(60_000).polls.is_empty());
}

#[test]
fn a_refresh_that_did_not_help_the_stream_still_allows_one_for_polls() {
    let mut harness = Harness::new(job());
    harness.respond(401);
    harness.renew(true);
    harness.respond(401);
    assert!(harness.machine.is_stream_refused());
    assert_eq!(harness.refreshes, 1);
    harness.reject_poll(401);
    harness.renew(true);
    harness.answer(pending(0));
    assert_eq!((harness.refreshes, harness.reason()), (2, None));
}

#[test]
fn a_hook_that_said_no_is_not_called_again() {
    let mut harness = Harness::new(job());
    harness.respond(401);
    harness.renew(false);
    harness.reject_poll(401);
    assert_eq!(
        (refusal(&harness), harness.refreshes),
        (Some((401, Channel::Poll)), 1)
    );
}

#[test]
fn a_request_sent_before_the_refresh_is_repeated_without_another() {
    let mut harness = Harness::new(job());
    harness.nudge();
    harness.respond(401);
    harness.at(50).renew(true);
    harness.at(80).reject_poll(401);
    assert_eq!((harness.refreshes, harness.reason()), (1, None));
    assert_eq!(harness.polls, [0, 80]);
}

#[test]
fn a_refresh_that_hangs_is_cancelled_by_its_timeout_or_by_a_stop() {
    let mut harness = Harness::accepted(default_job());
    harness.reject_poll(401);
    assert_eq!(harness.at(60_000).stopped.unwrap().0, 30_000);
    assert_eq!(
        (refusal(&harness), harness.cancelled_refreshes),
        (Some((401, Channel::Poll)), 1)
    );

    let mut harness = Harness::accepted(default_job());
    let id = harness.id;
    harness.reject_poll(401);
    harness.input(|machine, now| machine.stop(now, id));
    assert_eq!(
        (harness.cancelled_refreshes, harness.machine.poll_timeout()),
        (1, None)
    );
}

#[test]
fn a_refused_stream_is_probed_slowly_until_it_is_back() {
    let mut harness = Harness::new(default_job());
    harness.run_until(599_999, |harness| {
        if harness.is_connecting {
            harness.respond(404);
        }
        harness.answer_any(&pending(0));
    });
    harness.at(600_000).accept();
    harness.comment();
    harness.answer_any(&pending(0));
    assert_eq!(harness.connects, [0, 300_000, 600_000]);
    assert_eq!(harness.status(), Status::Live);
    assert!(!harness.machine.is_stream_refused());
}

#[test]
fn no_content_gives_the_stream_up_for_good() {
    let mut harness = Harness::new(default_job());
    harness.respond(204);
    harness.run_until(3_600_000, |harness| harness.answer_any(&pending(0)));
    assert_eq!(
        (harness.status(), harness.connects),
        (Status::Polling, vec![0])
    );
}
