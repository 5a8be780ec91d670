//! Connections, degradation and the cursor.

use mapier_fallback::machine::Head;
use mapier_fallback::{Binding, Degradation, Diagnostic, Failure, Outage, Status};

use crate::rig::*;

fn degradations<S, T>(rig: &Rig<S, T>) -> Vec<(u64, Degradation)> {
    let pick = |(time, diagnostic): &(u64, Diagnostic)| match diagnostic {
        Diagnostic::Degraded(report) => Some((*time, *report)),
        _ => None,
    };
    rig.diagnostics.iter().filter_map(pick).collect()
}

#[test]
fn any_byte_puts_off_the_stale_timeout() {
    let mut rig = Rig::hydrated(job());
    rig.at(4000).comment();
    assert!(rig.at(8999).disconnects.is_empty());
    assert_eq!(rig.at(9100).disconnects, [9000]);
    assert_eq!(rig.connects, [0, 9100]);
}

#[test]
fn a_drop_is_polled_for_and_so_is_the_reconnect_that_resumes() {
    let mut rig = Rig::hydrated(job());
    rig.push(7);
    rig.at(10).close();
    assert_eq!(rig.status(), Status::Reconnecting);
    rig.answer(pending(7));
    rig.at(110).accept();
    assert_eq!(rig.last_event_id.as_deref(), Some("7"));
    assert_eq!(rig.status(), Status::Live);
    assert_eq!((rig.connects, rig.polls), (vec![0, 110], vec![0, 10, 110]));
}

#[test]
fn the_error_of_a_transport_stays_among_the_causes() {
    let mut rig = Rig::new(job());
    let reset = std::io::Error::from(std::io::ErrorKind::ConnectionReset);
    rig.input(|machine, now| machine.handle_stream_end(now, Some(reset.into())));
    let report: &dyn std::error::Error = &rig.diagnostics[0].1;
    let mut causes = std::iter::successors(Some(report), |error| error.source());
    assert!(causes.any(<dyn std::error::Error>::is::<std::io::Error>));
}

#[test]
fn only_a_byte_ends_a_degradation() {
    let mut rig = Rig::new(job());
    rig.fail_stream();
    rig.answer(pending(0));
    rig.at(100).fail_stream();
    assert_eq!(rig.status(), Status::Polling);
    rig.at(200).accept();
    rig.answer(pending(0));
    assert_eq!(rig.status(), Status::Polling);
    rig.comment();
    assert_eq!(
        rig.statuses,
        [Status::Reconnecting, Status::Polling, Status::Live]
    );
}

#[test]
fn streams_that_end_without_a_byte_degrade() {
    let mut rig = Rig::hydrated(job());
    rig.close();
    rig.at(100).accept();
    rig.close();
    assert_eq!(rig.status(), Status::Polling);
    assert_eq!(degradations(&rig)[0].1.outage, Outage::Silent);
}

#[test]
fn a_response_that_is_no_event_stream_is_released_and_polled_for() {
    for head in [
        502.into(),
        201.into(),
        Head::new(200).content_type("text/html"),
    ] {
        let mut rig = Rig::new(job());
        rig.respond(head);
        assert_eq!((rig.disconnects, rig.polls), (vec![0], vec![0]));
    }
    let mut rig = Rig::new(job());
    rig.respond(Head::new(200).content_type("TEXT/Event-Stream;charset=UTF-8"));
    assert!(rig.disconnects.is_empty());
}

#[test]
fn a_retry_hint_is_clamped_and_is_the_exact_delay() {
    let mut rig = Rig::hydrated(job().tune(|p| p.retry_hint_bounds = ms(500)..=ms(5000)));
    rig.bytes("retry: 0\ndata: \"\"\n\n");
    rig.close();
    rig.at(500).accept();
    rig.bytes("retry: 3000\n\n");
    rig.close();
    rig.at(3500).accept();
    rig.comment();
    rig.close();
    assert_eq!(rig.at(3600).connects, [0, 500, 3500, 3600]);
}

#[test]
fn a_retry_hint_stays_the_least_delay_while_connects_fail() {
    let mut rig = Rig::hydrated(default_job());
    rig.bytes("retry: 30000\n\n");
    rig.close();
    rig.at(30_000).fail_stream();
    assert_eq!(rig.at(60_000).connects, [0, 30_000, 60_000]);
}

#[test]
fn retry_after_holds_back_the_stream_even_when_nudged() {
    for status in [429, 503] {
        let mut rig = Rig::new(Binding::push_only());
        rig.respond(Head::new(status).retry_after(ms(120_000)));
        rig.at(5000).nudge();
        assert_eq!(rig.at(120_000).connects, [0, 120_000]);
    }
}

#[test]
fn a_degradation_is_reported_once_and_so_is_its_end() {
    let mut rig = Rig::new(job().tune(|policy| policy.degradation_reminder = Some(ms(10_000))));
    rig.respond(502);
    rig.at(100).respond(502);
    rig.at(200).accept();
    rig.at(5150).comment();
    rig.at(9000).comment();
    rig.at(12_000);
    let [(100, report)] = degradations(&rig)[..] else {
        panic!("{:?}", rig.diagnostics);
    };
    assert_eq!(
        (report.outage, report.status),
        (Outage::Rejected, Some(502))
    );
    assert!(report.polls_cover && !report.was_live);
    let recovered = |d: &_| matches!(d, Diagnostic::Recovered { after, .. } if *after == ms(5050));
    assert_eq!(rig.reported(recovered), [5150]);
}

#[test]
fn a_lasting_refusal_is_reported_again_at_each_reminder() {
    let mut rig = Rig::new(job().tune(|policy| policy.degradation_reminder = Some(ms(10_000))));
    rig.respond(404);
    let reports = degradations(rig.at(20_000));
    let summary = reports.iter().map(|(time, r)| (*time, r.report, r.elapsed));
    assert_eq!(
        summary.collect::<Vec<_>>(),
        [
            (0, 1, ms(0)),
            (10_000, 2, ms(10_000)),
            (20_000, 3, ms(20_000))
        ]
    );
    assert_eq!(reports[2].1.outage, Outage::Refused);
}

#[test]
fn a_server_that_greets_and_hangs_up_causes_no_storm() {
    let mut rig = Rig::new(default_job());
    rig.run_until(600_000, |rig| {
        if rig.is_connecting {
            rig.accept();
            rig.bytes(": connected\n\n");
            rig.close();
        }
        rig.answer_any(&pending(0));
    });
    assert_eq!(rig.status(), Status::Polling);
    assert!(rig.connects.len() < 40, "{:?}", rig.connects);
    assert!(rig.polls.len() < 70, "{:?}", rig.polls);
    assert!(rig.polls.windows(2).all(|two| two[1] - two[0] >= 1000));
    assert_eq!(degradations(&rig)[0].1.outage, Outage::Unstable);
    assert_eq!(reports!(rig, Diagnostic::Recovered { .. }), 0);

    while !rig.is_connecting {
        rig.at(rig.now + 1);
    }
    rig.accept();
    rig.comment();
    assert_eq!(rig.at(rig.now + 4999).status(), Status::Polling);
    assert_eq!(rig.at(rig.now + 1).status(), Status::Live);
}

#[test]
fn polls_take_over_from_a_failing_stream_and_hand_back_without_a_repeat() {
    let mut rig = Rig::new(default_job());
    let mut version = 0;
    rig.run_until(60_000, |rig| {
        if rig.is_connecting {
            rig.respond(502);
        }
        if !rig.polls_out.is_empty() {
            version += 1;
            rig.answer(holding(version, ""));
        }
    });
    assert_eq!(rig.status(), Status::Polling);
    assert!(version >= 4);

    while !rig.is_connecting {
        rig.at(rig.now + 1).answer_any(&holding(version, ""));
    }
    rig.accept();
    rig.push(version);
    rig.answer(holding(version, ""));
    assert_eq!(rig.status(), Status::Live);
    let polls = rig.polls.len();
    for next in version + 1..version + 20 {
        rig.at(rig.now + 5000).push(next);
    }
    assert_eq!(rig.polls.len(), polls);
    let versions = rig.events.iter().map(|e| e.version().unwrap().to_string());
    assert!(versions.eq((1..version + 20).map(|v| v.to_string())));
}

#[test]
fn a_proxy_that_holds_the_body_is_named_and_polls_take_over() {
    let mut rig = Rig::new(default_job());
    rig.run_until(200_000, |rig| {
        if rig.is_connecting {
            rig.accept();
        }
        let version = rig.now;
        rig.answer_any(&holding(version, ""));
    });
    assert_eq!(rig.status(), Status::Polling);
    assert!(rig.polls.windows(2).all(|two| two[1] - two[0] <= 25_000));
    let names_buffering = |diagnostic: &Diagnostic| match diagnostic {
        Diagnostic::StreamFailed { failure, .. } => failure.to_string().contains("buffering"),
        other => other.to_string().contains("buffers"),
    };
    assert_eq!(rig.reported(names_buffering).len(), 4);
}

#[test]
fn a_bad_frame_is_polled_for_and_does_not_move_the_cursor() {
    let mut rig = Rig::hydrated(job());
    rig.at(10).bytes("id: 7\ndata: {\n\n");
    assert_eq!(rig.polls, [0, 10]);
    assert!(rig.disconnects.is_empty());
    rig.fail_stream();
    assert_eq!(rig.at(110).connects, [0, 110]);
    assert_eq!(rig.last_event_id, None);
}

#[test]
fn the_cursor_stays_before_a_bad_frame_until_a_snapshot_covers_it() {
    let mut rig = Rig::hydrated(job());
    rig.bytes("id: 6\ndata: \"\"\n\nid: 7\ndata: {\n\n");
    rig.comment();
    rig.answer(pending(6));
    rig.close();
    rig.at(100).accept();
    assert_eq!(rig.last_event_id.as_deref(), Some("6"));

    rig.push(8);
    rig.answer_any(&pending(8));
    rig.close();
    assert_eq!(rig.at(200).last_event_id.as_deref(), Some("8"));
}

#[test]
fn the_cursor_follows_every_id_on_the_stream_and_no_snapshot() {
    for (bytes, cursor) in [
        (": ping\n\n", None),
        ("id: 3\ndata: \"\"\n\n", Some("3")),
        ("id: 9\n\n", Some("9")),
        ("id: 9\n\nid:\n\n", None),
        ("id: 9\n\nid: 10\ndata: \"\"\n", Some("9")),
    ] {
        let mut rig = Rig::hydrated_with(job(), pending(5));
        rig.bytes(bytes);
        rig.close();
        assert_eq!(rig.at(100).last_event_id.as_deref(), cursor, "{bytes:?}");
    }
}

#[test]
fn a_frame_that_never_ends_is_dropped_at_the_limit_and_polled_for() {
    let mut rig = Rig::hydrated(job().tune(|policy| policy.max_event_size = 1000));
    rig.at(10).bytes("data: ");
    for _ in 0..100 {
        rig.bytes(&"x".repeat(100));
    }
    assert_eq!(reports!(rig, Diagnostic::BadFrame(_)), 1);
    assert_eq!(rig.polls, [0, 10]);
    rig.bytes("\n\n");
    rig.push(1);
    assert_eq!(rig.delivered(), ["progress@1"]);
}

#[test]
fn with_parsed_frames_only_events_are_signs_of_life() {
    let mut rig = Rig::hydrated(job());
    assert_eq!(rig.at(5100).disconnects, [5000]);
    let is_silent = |diagnostic: &_| {
        matches!(
            diagnostic,
            Diagnostic::StreamFailed {
                failure: Failure::NoFirstByte(_),
                ..
            }
        )
    };
    assert_eq!(rig.reported(is_silent), [5000]);

    rig.accept();
    for id in ["4", ""] {
        let frame = sse_wire::Event::new("\"\"").with_id(id);
        rig.at(9000)
            .input(|machine, now| machine.handle_frame(now, frame));
    }
    assert_eq!(rig.delivered(), ["message@4", "message@"]);
    assert_eq!(rig.at(14_100).connects, [0, 5100, 14_100]);
    assert_eq!(rig.last_event_id.as_deref(), Some("4"));
}

#[test]
fn push_only_never_polls_and_a_nudge_cuts_its_wait_short() {
    let mut rig = Rig::accepted(Binding::push_only().policy(flat_policy()));
    assert_eq!(rig.status(), Status::Live);
    rig.nudge();
    rig.bytes("data: {\n\n");
    rig.close();
    rig.at(10).nudge();
    assert_eq!(rig.connects, [0, 10]);
    rig.run_until(60_000, |rig| {
        if rig.is_connecting {
            rig.fail_stream();
        }
    });
    assert!(rig.polls.is_empty());
    assert_eq!(rig.statuses, [Status::Live, Status::Reconnecting]);
    assert!(!degradations(&rig)[0].1.polls_cover);
}
