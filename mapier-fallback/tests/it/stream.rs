//! Connections, degradation and the cursor.

use mapier_fallback::machine::{Head, Machine};
use mapier_fallback::{Binding, Degradation, Diagnostic, Failure, Outage, Status};

use crate::harness::*;

fn degradations<S, T>(harness: &Harness<S, T>) -> Vec<(u64, Degradation)> {
    let pick = |(time, diagnostic): &(u64, Diagnostic)| match diagnostic {
        Diagnostic::Degraded(report) => Some((*time, *report)),
        _ => None,
    };
    harness.diagnostics.iter().filter_map(pick).collect()
}

#[test]
fn any_byte_puts_off_the_stale_timeout() {
    let mut harness = Harness::hydrated(job());
    harness.at(4000).comment();
    assert!(harness.at(8999).disconnects.is_empty());
    assert_eq!(harness.at(9100).disconnects, [9000]);
    assert_eq!(harness.connects, [0, 9100]);
}

#[test]
fn a_drop_is_polled_for_and_so_is_the_reconnect_that_resumes() {
    let mut harness = Harness::hydrated(job());
    harness.push(7);
    harness.at(10).close();
    assert_eq!(harness.status(), Status::Reconnecting);
    harness.answer(pending(7));
    harness.at(110).accept();
    assert_eq!(harness.last_event_id.as_deref(), Some("7"));
    assert_eq!(harness.status(), Status::Live);
    assert_eq!(
        (harness.connects, harness.polls),
        (vec![0, 110], vec![0, 10, 110])
    );
}

#[test]
fn the_error_of_a_transport_stays_among_the_causes() {
    let mut harness = Harness::new(job());
    let reset = std::io::Error::from(std::io::ErrorKind::ConnectionReset);
    harness.input(|machine, now| machine.handle_stream_end(now, Some(reset.into())));
    let report: &dyn std::error::Error = &harness.diagnostics[0].1;
    let mut causes = std::iter::successors(Some(report), |error| error.source());
    assert!(causes.any(<dyn std::error::Error>::is::<std::io::Error>));
}

#[test]
fn once_the_request_has_left_the_head_may_take_as_long_as_an_event() {
    for (is_sent, limit) in [(false, 15_000), (true, 60_100)] {
        let mut harness = Harness::new(default_job());
        if is_sent {
            harness.at(100).input(Machine::handle_stream_sent);
        }
        assert_eq!(harness.at(limit).disconnects, [limit]);
    }
}

#[test]
fn long_polling_is_no_failure_and_is_asked_again_at_its_retry() {
    let with_ids = (default_job(), "id: N:0\ndata: \"\"");
    let with_versions = default_job().event_version(|event| event.data().clone());
    for (binding, frame) in [with_ids, (with_versions, "data: \"N\"")] {
        let mut harness = Harness::hydrated(binding);
        for number in 1..=100 {
            let frame = frame.replace('N', &number.to_string());
            harness.bytes(&format!("retry: 300\n{frame}\n\n"));
            harness.close();
            harness.at(number * 300).accept();
            harness.answer_any(&pending(0));
        }
        assert_eq!((harness.events.len(), harness.connects.len()), (100, 101));
        assert_eq!(reports!(harness, Diagnostic::StreamFailed { .. }), 0);
        assert!(harness.polls.len() <= 31, "{:?}", harness.polls);
    }
}

#[test]
fn a_server_that_repeats_one_event_and_hangs_up_is_backed_off_from() {
    let mut harness = Harness::hydrated(default_job());
    harness.run_until(600_000, |harness| {
        if harness.is_connecting {
            harness.accept();
        }
        harness.bytes("retry: 300\nid: 1\ndata: \"\"\n\n");
        harness.close();
        harness.answer_any(&pending(1));
    });
    assert_eq!(harness.status(), Status::Polling);
    assert!(harness.connects.len() < 40, "{:?}", harness.connects);
}

#[test]
fn only_a_byte_ends_a_degradation() {
    let mut harness = Harness::new(job());
    harness.fail_stream();
    harness.answer(pending(0));
    harness.at(100).fail_stream();
    assert_eq!(harness.status(), Status::Polling);
    harness.at(200).accept();
    harness.answer(pending(0));
    assert_eq!(harness.status(), Status::Polling);
    harness.comment();
    assert_eq!(
        harness.statuses,
        [Status::Reconnecting, Status::Polling, Status::Live]
    );
}

#[test]
fn streams_that_end_without_a_byte_degrade() {
    let mut harness = Harness::hydrated(job());
    harness.close();
    harness.at(100).accept();
    harness.close();
    assert_eq!(harness.status(), Status::Polling);
    assert_eq!(degradations(&harness)[0].1.outage, Outage::Silent);
}

#[test]
fn a_response_that_is_no_event_stream_is_released_and_polled_for() {
    for head in [
        502.into(),
        201.into(),
        Head::new(200).content_type("text/html"),
        Head::new(200).content_type("text/event-stream, text/html"),
        Head::new(200).content_type("text/html; not=text/event-stream"),
    ] {
        let mut harness = Harness::new(job());
        harness.respond(head);
        assert_eq!((harness.disconnects, harness.polls), (vec![0], vec![0]));
    }
    let mut harness = Harness::new(job());
    harness.respond(Head::new(200).content_type("TEXT/Event-Stream;charset=UTF-8"));
    assert!(harness.disconnects.is_empty());
}

#[test]
fn a_retry_hint_is_clamped_and_is_the_exact_delay() {
    let mut harness = Harness::hydrated(job().tune(|p| p.retry_hint_bounds = ms(500)..=ms(5000)));
    harness.bytes("retry: 0\ndata: \"\"\n\n");
    harness.close();
    harness.at(500).accept();
    harness.bytes("retry: 3000\n\n");
    harness.close();
    harness.at(3500).accept();
    harness.comment();
    harness.close();
    assert_eq!(harness.at(3600).connects, [0, 500, 3500, 3600]);
}

#[test]
fn a_retry_hint_stays_the_least_delay_while_connects_fail() {
    let mut harness = Harness::hydrated(default_job());
    harness.bytes("retry: 30000\n\n");
    harness.close();
    harness.at(30_000).fail_stream();
    assert_eq!(harness.at(60_000).connects, [0, 30_000, 60_000]);
}

#[test]
fn retry_after_holds_back_the_stream_even_when_nudged() {
    for status in [429, 503] {
        let mut harness = Harness::new(Binding::push_only());
        harness.respond(Head::new(status).retry_after(ms(120_000)));
        harness.at(5000).nudge();
        assert_eq!(harness.at(120_000).connects, [0, 120_000]);
    }
}

#[test]
fn a_degradation_is_reported_once_and_so_is_its_end() {
    let mut harness =
        Harness::new(job().tune(|policy| policy.degradation_reminder = Some(ms(10_000))));
    harness.respond(502);
    harness.at(100).respond(502);
    harness.at(200).accept();
    harness.at(5150).comment();
    harness.at(9000).comment();
    harness.at(12_000);
    let [(100, report)] = degradations(&harness)[..] else {
        panic!("{:?}", harness.diagnostics);
    };
    assert_eq!(
        (report.outage, report.status),
        (Outage::Rejected, Some(502))
    );
    assert!(report.polls_cover && !report.was_live);
    let recovered = |d: &_| matches!(d, Diagnostic::Recovered { after, .. } if *after == ms(5050));
    assert_eq!(harness.reported(recovered), [5150]);
}

#[test]
fn a_lasting_refusal_is_reported_again_at_each_reminder() {
    let mut harness =
        Harness::new(job().tune(|policy| policy.degradation_reminder = Some(ms(10_000))));
    harness.respond(404);
    let reports = degradations(harness.at(20_000));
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
    let mut harness = Harness::new(default_job());
    harness.run_until(600_000, |harness| {
        if harness.is_connecting {
            harness.accept();
            harness.bytes(": connected\n\n");
            harness.close();
        }
        harness.answer_any(&pending(0));
    });
    assert_eq!(harness.status(), Status::Polling);
    assert!(harness.connects.len() < 40, "{:?}", harness.connects);
    assert!(harness.polls.len() < 70, "{:?}", harness.polls);
    assert!(harness.polls.windows(2).all(|two| two[1] - two[0] >= 1000));
    assert_eq!(degradations(&harness)[0].1.outage, Outage::Unstable);
    assert_eq!(reports!(harness, Diagnostic::Recovered { .. }), 0);

    while !harness.is_connecting {
        harness.at(harness.now + 1);
    }
    harness.accept();
    harness.comment();
    assert_eq!(harness.at(harness.now + 4999).status(), Status::Polling);
    assert_eq!(harness.at(harness.now + 1).status(), Status::Live);
}

#[test]
fn polls_take_over_from_a_failing_stream_and_hand_back_without_a_repeat() {
    let mut harness = Harness::new(default_job());
    let mut version = 0;
    harness.run_until(60_000, |harness| {
        if harness.is_connecting {
            harness.respond(502);
        }
        if !harness.polls_out.is_empty() {
            version += 1;
            harness.answer(holding(version, ""));
        }
    });
    assert_eq!(harness.status(), Status::Polling);
    assert!(version >= 4);

    while !harness.is_connecting {
        harness
            .at(harness.now + 1)
            .answer_any(&holding(version, ""));
    }
    harness.accept();
    harness.push(version);
    harness.answer(holding(version, ""));
    assert_eq!(harness.status(), Status::Live);
    let polls = harness.polls.len();
    for next in version + 1..version + 20 {
        harness.at(harness.now + 5000).push(next);
    }
    assert_eq!(harness.polls.len(), polls);
    let versions = harness
        .events
        .iter()
        .map(|e| e.version().unwrap().to_string());
    assert!(versions.eq((1..version + 20).map(|v| v.to_string())));
}

#[test]
fn a_proxy_that_holds_the_body_is_named_and_polls_take_over() {
    let mut harness = Harness::new(default_job());
    harness.run_until(200_000, |harness| {
        if harness.is_connecting {
            harness.accept();
        }
        let version = harness.now;
        harness.answer_any(&holding(version, ""));
    });
    assert_eq!(harness.status(), Status::Polling);
    assert!(
        harness
            .polls
            .windows(2)
            .all(|two| two[1] - two[0] <= 25_000)
    );
    let names_buffering = |diagnostic: &Diagnostic| match diagnostic {
        Diagnostic::StreamFailed { failure, .. } => failure.to_string().contains("buffering"),
        other => other.to_string().contains("buffers"),
    };
    assert_eq!(harness.reported(names_buffering).len(), 4);
}

#[test]
fn a_bad_frame_is_polled_for_and_does_not_move_the_cursor() {
    let mut harness = Harness::hydrated(job());
    harness.at(10).bytes("id: 7\ndata: {\n\n");
    assert_eq!(harness.polls, [0, 10]);
    assert!(harness.disconnects.is_empty());
    harness.fail_stream();
    assert_eq!(harness.at(110).connects, [0, 110]);
    assert_eq!(harness.last_event_id, None);
}

#[test]
fn the_cursor_stays_before_a_bad_frame_until_a_snapshot_covers_it() {
    let mut harness = Harness::hydrated(job());
    harness.bytes("id: 6\ndata: \"\"\n\nid: 7\ndata: {\n\n");
    harness.comment();
    harness.answer(pending(6));
    harness.close();
    harness.at(100).accept();
    assert_eq!(harness.last_event_id.as_deref(), Some("6"));

    harness.push(8);
    harness.answer_any(&pending(8));
    harness.close();
    assert_eq!(harness.at(200).last_event_id.as_deref(), Some("8"));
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
        let mut harness = Harness::hydrated_with(job(), pending(5));
        harness.bytes(bytes);
        harness.close();
        assert_eq!(
            harness.at(100).last_event_id.as_deref(),
            cursor,
            "{bytes:?}"
        );
    }
}

#[test]
fn a_frame_that_never_ends_is_dropped_at_the_limit_and_polled_for() {
    let mut harness = Harness::hydrated(job().tune(|policy| policy.max_event_size = 1000));
    harness.at(10).bytes("data: ");
    for _ in 0..100 {
        harness.bytes(&"x".repeat(100));
    }
    assert_eq!(reports!(harness, Diagnostic::BadFrame(_)), 1);
    assert_eq!(harness.polls, [0, 10]);
    harness.bytes("\n\n");
    harness.push(1);
    assert_eq!(harness.delivered(), ["progress@1"]);
}

#[test]
fn with_parsed_frames_only_events_are_signs_of_life() {
    let mut harness = Harness::hydrated(job());
    assert_eq!(harness.at(5100).disconnects, [5000]);
    let is_silent = |diagnostic: &_| {
        matches!(
            diagnostic,
            Diagnostic::StreamFailed {
                failure: Failure::NoFirstByte(_),
                ..
            }
        )
    };
    assert_eq!(harness.reported(is_silent), [5000]);

    harness.accept();
    for id in ["4", ""] {
        let frame = sse_wire::Event::new("\"\"").with_id(id);
        harness
            .at(9000)
            .input(|machine, now| machine.handle_frame(now, frame));
    }
    assert_eq!(harness.delivered(), ["message@4", "message@"]);
    assert_eq!(harness.at(14_100).connects, [0, 5100, 14_100]);
    assert_eq!(harness.last_event_id.as_deref(), Some("4"));
}

#[test]
fn push_only_never_polls_and_a_nudge_cuts_its_wait_short() {
    let mut harness = Harness::accepted(Binding::push_only().policy(flat_policy()));
    assert_eq!(harness.status(), Status::Live);
    harness.nudge();
    harness.bytes("data: {\n\n");
    harness.close();
    harness.at(10).nudge();
    assert_eq!(harness.connects, [0, 10]);
    harness.run_until(60_000, |harness| {
        if harness.is_connecting {
            harness.fail_stream();
        }
    });
    assert!(harness.polls.is_empty());
    assert_eq!(harness.statuses, [Status::Live, Status::Reconnecting]);
    assert!(!degradations(&harness)[0].1.polls_cover);
}
