//! Drops, lost streams and restarts.

use std::time::Duration;

use mapier_sandbox::metasys::{self, Fault, Metasys, Quirk, Route, Version};
use metasys_stream::{Event, Timeouts};

use crate::support::{Rig, is_gap, v6};

/// Each round has an update that the drop overtakes or just misses, and one that is buffered.
async fn assert_drops_lose_nothing(site: metasys::Builder, drops: i64) {
    let mut rig = Rig::live(site, 3).await;
    let (handle, calls) = (rig.handles[0], rig.subscription_calls());
    for round in 1..=drops {
        rig.site.set_value("p0", "presentValue", 2 * round - 1);
        if round % 2 == 0 {
            rig.site.stall_connections();
        }
        rig.site.drop_connections();
        rig.site.set_value("p0", "presentValue", 2 * round);
        rig.until(|rig| rig.values(handle).last() == Some(&(2 * round)))
            .await;
    }
    assert_eq!(rig.values(handle), (0..=2 * drops).collect::<Vec<_>>());
    assert_eq!((rig.subscription_calls(), rig.gaps()), (calls, 0));
    assert!(rig.site.count(Route::Stream) > drops.try_into().unwrap());
}

#[tokio::test]
async fn through_100_drops_on_v4_every_update_arrives_once_and_in_order() {
    assert_drops_lose_nothing(Metasys::builder(Version::V4), 100).await;
}

#[tokio::test]
async fn through_100_drops_on_v6_every_update_arrives_once_and_in_order() {
    assert_drops_lose_nothing(v6(), 100).await;
}

#[tokio::test]
async fn every_reading_of_the_wire_format_resumes_without_loss_or_repeat() {
    for version in [Version::V4, Version::V5, Version::V6Release14, Version::V6] {
        for quirk in [
            Quirk::BareHello,
            Quirk::CompactFrames,
            Quirk::SkippingCounter,
            Quirk::RepeatsOnResume,
            Quirk::HelloOnResume,
            Quirk::NoContentType,
        ] {
            assert_drops_lose_nothing(Metasys::builder(version).quirk(quirk), 3).await;
        }
    }
}

#[tokio::test]
async fn eight_drops_each_just_after_an_update_never_grow_the_wait() {
    let mut rig = Rig::live(v6(), 1).await;
    for _ in 0..8 {
        rig.assert_flowing().await;
        rig.site.drop_connections();
        let wait = rig.find(|event| match event {
            Event::Disconnected { retry_in, .. } => Some(*retry_in),
            _ => None,
        });
        assert!(wait.await <= Duration::from_millis(100));
    }
    rig.assert_flowing().await;
}

#[tokio::test]
async fn several_failed_attempts_fit_into_the_buffers_time() {
    let mut rig = Rig::live(v6(), 1).await;
    rig.site.script(
        Route::Stream,
        [503, 403, 404, 502, 429, 500].map(Fault::Status),
    );
    rig.site.drop_connections();
    rig.assert_flowing().await;
    let waits = rig.events.iter().filter_map(|event| match event {
        Event::Disconnected { retry_in, .. } => Some(*retry_in),
        _ => None,
    });
    assert_eq!(waits.clone().count(), 7);
    assert!(waits.sum::<Duration>() < Duration::from_secs(15));
    assert_eq!(rig.gaps(), 0);
}

#[tokio::test]
async fn an_id_without_a_counter_is_echoed_as_it_is() {
    let mut rig = Rig::live(v6().quirk(Quirk::HelloIdWithoutCounter), 0).await;
    rig.until_event(|e| matches!(e, Event::Hello { .. })).await;
    rig.site.drop_connections();
    rig.until_event(|e| matches!(e, Event::Connected)).await;
    let resume = rig.site.requests().pop().unwrap();
    assert!(resume.headers["last-event-id"].as_bytes().ends_with(b":"));
    assert_eq!(resume.status, 200);
}

#[tokio::test]
async fn after_a_204_1500_points_are_live_in_at_most_10_requests_and_the_gap_is_reported() {
    for version in [Version::V4, Version::V6] {
        let mut rig = Rig::live(Metasys::builder(version), 1500).await;
        let (before, lost_at) = (rig.site.requests().len(), jiff::Timestamp::now());
        rig.site.forget_streams();
        let gap = rig.find(|event| match event {
            Event::Gap(gap) => Some(gap.from..=gap.to),
            _ => None,
        });
        assert!(gap.await.contains(&lost_at));
        rig.until_live().await;

        let requests = rig.site.requests().split_off(before);
        assert_eq!((requests[0].status, requests.len()), (204, 8));
        assert!(!requests[1].headers.contains_key("last-event-id"));
        rig.assert_flowing().await;
        assert_eq!(
            (rig.values(rig.handles[1499]), rig.gaps()),
            (vec![0, 0, 1], 1)
        );
    }
}

#[tokio::test]
async fn an_outage_that_outlasts_the_buffer_is_a_gap() {
    let mut rig = Rig::live(v6().buffer_time(Duration::from_millis(100)), 3).await;
    rig.site.script(Route::Stream, [Fault::Status(503); 100]);
    rig.site.drop_connections();
    rig.until(|rig| rig.site.subscriptions() == 0).await;
    rig.site.script(Route::Stream, []);
    rig.assert_flowing().await;
    assert_eq!(rig.gaps(), 1);
}

#[tokio::test]
async fn a_hello_with_another_id_is_taken_as_a_204() {
    let mut rig = Rig::live(v6().quirk(Quirk::NewStreamInsteadOf204), 3).await;
    rig.site.forget_streams();
    rig.until_event(is_gap).await;
    rig.assert_flowing().await;
}

#[tokio::test]
async fn a_drop_in_the_middle_of_resubscribing_ends_with_all_live_once() {
    for (fault, gaps) in [
        (Fault::DropConnections, 1),
        (Fault::ForgetStreams, 2),
        (Fault::LoseReply, 1),
        (Fault::Status(503), 1),
    ] {
        let mut rig = Rig::live(v6(), 600).await;
        rig.site.script(Route::Batch, [Fault::Pass, fault]);
        rig.site.forget_streams();
        rig.until(|rig| rig.gaps() == gaps).await;
        rig.until_live().await;
        rig.assert_flowing().await;
        assert_eq!(
            (rig.site.subscriptions(), rig.gaps()),
            (3, gaps),
            "{fault:?}"
        );
    }
}

#[tokio::test]
async fn a_silent_connection_is_replaced_and_loses_nothing() {
    let mut timeouts = Timeouts::default();
    timeouts.values = Duration::from_secs(1);
    let mut rig = Rig::new(v6(), timeouts).await;
    rig.subscribe(3);
    rig.until_live().await;
    rig.site.stall_connections();
    rig.assert_flowing().await;
    assert_eq!((rig.subscription_calls(), rig.gaps()), (1, 0));
}

#[tokio::test]
async fn heartbeats_alone_keep_a_connection_and_its_subscriptions() {
    let (period, mut timeouts) = (Duration::from_millis(100), Timeouts::default());
    timeouts.values = 20 * period;
    let mut rig = Rig::new(
        Metasys::builder(Version::V4).heartbeats(period, period),
        timeouts,
    )
    .await;
    rig.subscribe(3);
    for _ in 0..30 {
        rig.until_event(|e| matches!(e, Event::Heartbeat(_))).await;
    }
    assert_eq!(
        (rig.site.count(Route::Stream), rig.subscription_calls()),
        (1, 1)
    );
}

#[tokio::test]
async fn unnamed_and_unknown_events_are_passed_on_and_keep_the_position() {
    let mut rig = Rig::live(v6(), 1).await;
    rig.site.send("", r#""2030-03-04T10:00:30.25Z""#);
    rig.site.send("site.news", "not JSON");
    rig.until_event(|e| matches!(e, Event::Heartbeat(_))).await;
    rig.until_event(|e| matches!(e, Event::Unknown(_))).await;
    rig.site.drop_connections();
    rig.assert_flowing().await;
    let unknown = rig.events.iter().filter(|e| matches!(e, Event::Unknown(_)));
    assert_eq!(unknown.count(), 1);
}

#[tokio::test]
async fn an_oversized_event_is_reported_once_and_stepped_over() {
    let mut rig = Rig::live(v6(), 1).await;
    rig.site.send("site.news", &"x".repeat(17 << 20));
    rig.assert_flowing().await;
    rig.site.drop_connections();
    rig.assert_flowing().await;
    let skipped = rig.events.iter().filter(|e| matches!(e, Event::Unknown(_)));
    assert_eq!(skipped.count(), 1);
}

#[tokio::test]
async fn a_restart_from_a_checkpoint_resumes_with_the_same_handles_and_no_subscription_call() {
    let mut rig = Rig::live(v6().quirk(Quirk::RepeatsOnResume), 3).await;
    let handles = rig.handles.clone();
    rig.assert_flowing().await;
    rig.site.set_value("p0", "presentValue", 77);
    rig.restart().await;
    rig.subscribe(3);
    rig.assert_flowing().await;
    assert_eq!(
        (&rig.handles, rig.values(handles[0])),
        (&handles, vec![0, 1, 77, 2])
    );
    assert_eq!((rig.subscription_calls(), rig.gaps()), (1, 0));
}

#[tokio::test]
async fn a_restart_from_an_old_checkpoint_reports_the_gap_and_subscribes_again() {
    let mut rig = Rig::live(v6(), 3).await;
    rig.restart().await;
    rig.site.forget_streams();
    rig.assert_flowing().await;
    assert_eq!((rig.stream.subscriptions().len(), rig.gaps()), (3, 1));
}

#[tokio::test]
async fn a_checkpoint_of_format_1_loads_with_nothing_lost() {
    let stored = serde_json::json!({
        "format": "metasys-stream/1",
        "place": {
            "stream_id": "s",
            "last_id": "s:4",
            "begun": { "id": "s:5", "seen": 1 },
            "heard_at": "2030-03-04T10:00:00Z",
        },
        "points": {
            "wanted": { "0": { "point": "p0:presentValue", "group": 1, "heard": true } },
            "locations": { "1": "objects/streams/s/subscriptions/a" },
            "leftovers": { "p1:presentValue": [null] },
        },
        "feeds": [{
            "handle": 2,
            "activities": { "kind": "alarm", "filters": [["priorityRange", "0,70"]] },
            "state": { "held": { "location": "activities/streams/s/subscriptions/b" } },
            "coverage": {
                "start": "2030-03-04T09:00:00Z",
                "until": "2030-03-04T09:58:00Z",
                "known": { "x": { "created": "2030-03-04T09:59:00Z", "handed_out": true } },
            },
            "refilling": true,
        }, {
            "handle": 3,
            "activities": { "kind": null, "filters": [] },
            "state": "waiting",
            "coverage": null,
            "refilling": false,
        }],
        "deletions": ["objects/streams/s/subscriptions/c"],
        "next_handle": 4,
    });
    let site = v6().start().await.unwrap();
    let checkpoint = serde_json::from_str(&stored.to_string()).unwrap();
    let resumed = crate::support::builder(&site).resume(checkpoint);
    let stream = resumed.connect().await.unwrap();
    assert_eq!(serde_json::to_value(stream.checkpoint()).unwrap(), stored);
}
