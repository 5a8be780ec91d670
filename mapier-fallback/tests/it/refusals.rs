//! Statuses that are not retried, and the auth challenge.

use mapier_fallback::{Binding, Channel, Diagnostic, Status, StopReason, StreamRefusal};

use crate::rig::*;

fn refusal<S, T>(rig: &Rig<S, T>) -> Option<(u16, Channel)> {
    match rig.stopped? {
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
    let mut rig = Rig::accepted(job());
    rig.reject_poll(401);
    rig.at(10).renew(true);
    assert_eq!(rig.polls, [0, 10]);
    rig.reject_poll(401);
    assert_eq!(
        (refusal(&rig), rig.refreshes),
        (Some((401, Channel::Poll)), 1)
    );
    assert_eq!(reports!(rig, Diagnostic::PollFailed(_)), 0);
}

#[test]
fn a_success_restores_the_credit() {
    let mut rig = Rig::accepted(job());
    for round in 1..=5 {
        rig.await_poll().reject_poll(401);
        rig.renew(true);
        rig.answer(pending(0));
        assert_eq!((rig.refreshes, rig.reason()), (round, None));
    }
}

#[test]
fn a_refusal_stands_if_the_hook_says_no_or_it_is_no_challenge() {
    let mut rig = Rig::accepted(job());
    rig.reject_poll(401);
    rig.renew(false);
    assert_eq!(refusal(&rig), Some((401, Channel::Poll)));

    let mut rig = Rig::accepted(job());
    rig.reject_poll(404);
    assert_eq!(
        (refusal(&rig), rig.refreshes),
        (Some((404, Channel::Poll)), 0)
    );
}

#[test]
fn both_channels_share_one_refresh() {
    let mut rig = Rig::hydrated(job());
    rig.close();
    rig.reject_poll(401);
    rig.at(100).respond(401);
    rig.at(20_000).renew(true);
    assert_eq!((rig.refreshes, rig.reason()), (1, None));
    assert_eq!(
        (rig.connects, rig.polls),
        (vec![0, 100, 20_000], vec![0, 0, 20_000])
    );
}

#[test]
fn a_refused_stream_leaves_polls_and_a_refused_poll_leaves_nothing() {
    let mut rig = Rig::new(job());
    rig.respond(404);
    assert!(rig.machine.is_stream_refused());
    assert_eq!((rig.status(), &rig.polls[..]), (Status::Polling, &[0][..]));
    rig.run_until(60_000, |rig| rig.answer_any(&pending(0)));
    assert_eq!(rig.connects, [0]);
    rig.await_poll().reject_poll(403);
    assert_eq!(refusal(&rig), Some((403, Channel::Poll)));
}

#[test]
fn a_refused_stream_stops_what_cannot_or_must_not_poll() {
    let mut rig = Rig::new(job().tune(|policy| policy.stream_refusal = StreamRefusal::Stop));
    rig.respond(404);
    assert_eq!(refusal(&rig), Some((404, Channel::Stream)));

    let mut rig = Rig::accepted(Binding::push_only().policy(flat_policy()));
    rig.comment();
    rig.close();
    rig.at(100).respond(404);
    let reason = StopReason::Refused {
        status: 404,
        channel: Channel::Stream,
        was_live: true,
    };
    assert_eq!(rig.reason(), Some(reason));
    assert!(rig.at(60_000).polls.is_empty());
}

#[test]
fn the_credit_that_the_stream_spent_in_vain_is_left_for_polls() {
    let mut rig = Rig::new(job());
    rig.respond(401);
    rig.renew(true);
    rig.respond(401);
    assert!(rig.machine.is_stream_refused());
    assert_eq!(rig.refreshes, 1);
    rig.reject_poll(401);
    rig.renew(true);
    rig.answer(pending(0));
    assert_eq!((rig.refreshes, rig.reason()), (2, None));
}

#[test]
fn a_credit_spent_on_a_no_is_not_given_back() {
    let mut rig = Rig::new(job());
    rig.respond(401);
    rig.renew(false);
    rig.reject_poll(401);
    assert_eq!(
        (refusal(&rig), rig.refreshes),
        (Some((401, Channel::Poll)), 1)
    );
}

#[test]
fn a_request_sent_before_the_refresh_is_repeated_for_free() {
    let mut rig = Rig::new(job());
    rig.nudge();
    rig.respond(401);
    rig.at(50).renew(true);
    rig.at(80).reject_poll(401);
    assert_eq!((rig.refreshes, rig.reason()), (1, None));
    assert_eq!(rig.polls, [0, 80]);
}

#[test]
fn a_refresh_that_hangs_is_cancelled_by_its_timeout_or_by_a_stop() {
    let mut rig = Rig::accepted(default_job());
    rig.reject_poll(401);
    assert_eq!(rig.at(60_000).stopped.unwrap().0, 30_000);
    assert_eq!(
        (refusal(&rig), rig.cancelled_refreshes),
        (Some((401, Channel::Poll)), 1)
    );

    let mut rig = Rig::accepted(default_job());
    let id = rig.id;
    rig.reject_poll(401);
    rig.input(|machine, now| machine.stop(now, id));
    assert_eq!(
        (rig.cancelled_refreshes, rig.machine.poll_timeout()),
        (1, None)
    );
}

#[test]
fn a_refused_stream_is_probed_slowly_until_it_is_back() {
    let mut rig = Rig::new(default_job());
    rig.run_until(599_999, |rig| {
        if rig.is_connecting {
            rig.respond(404);
        }
        rig.answer_any(&pending(0));
    });
    rig.at(600_000).accept();
    rig.comment();
    rig.answer_any(&pending(0));
    assert_eq!(rig.connects, [0, 300_000, 600_000]);
    assert_eq!(rig.status(), Status::Live);
    assert!(!rig.machine.is_stream_refused());
}

#[test]
fn no_content_gives_the_stream_up_for_good() {
    let mut rig = Rig::new(default_job());
    rig.respond(204);
    rig.run_until(3_600_000, |rig| rig.answer_any(&pending(0)));
    assert_eq!((rig.status(), rig.connects), (Status::Polling, vec![0]));
}
