//! Subscriptions to values: making, losing and ending them.

use std::time::Duration;

use mapier_sandbox::metasys::{Fault, Metasys, Quirk, Route, Version};
use metasys_stream::{Event, Point, Timeouts, Value};

use crate::support::{Rig, impatient, point, v6};

#[tokio::test]
async fn requests_spell_their_headers_as_the_server_expects() {
    let rig = Rig::live(v6(), 1).await;
    let [_, stream, subscribe] = &rig.site.requests()[..] else {
        panic!("{:?}", rig.site.requests());
    };
    assert_eq!(stream.headers["accept"], "text/event-stream");
    assert_eq!(subscribe.headers["authorization"], "Bearer sandbox-token-1");
    assert_eq!(
        subscribe.target,
        "/api/v6/objects/p0/attributes/presentValue"
    );
    assert!(rig.events.iter().any(|event| matches!(event,
        Event::Hello { stream_id, .. } if subscribe.headers["metasys-subscribe"] == **stream_id)));
}

#[tokio::test]
async fn a_refused_entry_is_reported_and_does_not_fail_the_others() {
    let mut rig = Rig::new(v6(), Timeouts::default()).await;
    rig.site.refuse("p2", 404);
    rig.subscribe(3);
    let bad = rig.handles.pop().unwrap();
    rig.until_live().await;
    rig.assert_flowing().await;
    assert!(rig.events.iter().any(|event| matches!(event,
        Event::Refused { subscription, subject, cause, .. }
            if *subscription == bad && **subject == point(2).into()
                && cause.to_string().contains("objectNotFound"))));
    assert_eq!(rig.stream.subscriptions().len(), 2);
}

#[tokio::test]
async fn a_point_whose_device_is_offline_comes_live_when_it_is_back() {
    let mut rig = Rig::new(v6(), Timeouts::default()).await;
    rig.site.refuse("p1", 504);
    rig.subscribe(3);
    rig.until_event(|e| matches!(e, Event::Delayed { .. }))
        .await;
    rig.site.refuse("p1", None);
    rig.assert_flowing().await;
}

#[tokio::test]
async fn a_throttled_batch_is_repeated() {
    let mut rig = Rig::new(v6(), Timeouts::default()).await;
    rig.site.script(Route::Batch, [403, 429].map(Fault::Status));
    rig.subscribe(3);
    rig.assert_flowing().await;
    assert_eq!(rig.site.count(Route::Batch), 3);
}

#[tokio::test]
async fn a_batch_that_is_too_large_for_the_server_is_halved_once() {
    let rig = Rig::live(v6().max_batch_entries(200), 1500).await;
    assert_eq!(rig.site.count(Route::Batch), 1 + 12);
}

#[tokio::test]
async fn an_update_that_precedes_the_reply_has_its_handle() {
    let mut rig = Rig::new(v6(), Timeouts::default()).await;
    let slow = Fault::DelayReply(Duration::from_secs(600));
    rig.site.script(Route::Batch, [slow]);
    rig.subscribe(3);
    rig.assert_flowing().await;
    assert!(!rig.events.iter().any(|e| matches!(e, Event::Subscribed(_))));
}

#[tokio::test]
async fn a_subscription_that_brings_no_value_is_made_again() {
    let mut rig = Rig::new(Metasys::builder(Version::V4), impatient()).await;
    rig.site.script(Route::Batch, [Fault::Ignore]);
    rig.subscribe(3);
    rig.until_event(|e| matches!(e, Event::Silent(_))).await;
    rig.until_live().await;
    rig.assert_flowing().await;
    assert_eq!(rig.site.subscriptions(), 1);
}

#[tokio::test]
async fn subscribing_to_a_stream_that_died_in_silence_finds_that_out() {
    let mut rig = Rig::new(v6(), impatient()).await;
    rig.until_event(|e| matches!(e, Event::Hello { .. })).await;
    rig.site.stall_connections();
    rig.subscribe(3);
    rig.until_live().await;
    rig.assert_flowing().await;
}

#[tokio::test]
async fn a_subscription_that_the_heartbeat_no_longer_lists_is_made_again() {
    let mut rig = Rig::live(v6(), 3).await;
    rig.site.forget_subscriptions();
    rig.site.heartbeat();
    rig.assert_flowing().await;
    assert_eq!((rig.site.count(Route::Batch), rig.gaps()), (2, 0));
}

#[tokio::test]
async fn a_subscription_lasts_until_it_is_deleted() {
    let mut rig = Rig::live(v6(), 3).await;
    for _ in 0..3 {
        rig.site.heartbeat();
        rig.assert_flowing().await;
    }
    assert_eq!(
        (rig.subscription_calls(), rig.site.count(Route::Unsubscribe)),
        (1, 0)
    );
}

#[tokio::test]
async fn a_point_of_a_batch_stops_at_once_and_the_batch_is_deleted_with_its_last() {
    let mut rig = Rig::live(v6(), 2).await;
    let second = rig.handles.pop().unwrap();
    assert!(rig.stream.unsubscribe(second) && !rig.stream.unsubscribe(second));
    rig.site.set_value("p1", "presentValue", 77);
    rig.assert_flowing().await;
    assert_eq!((rig.values(second), rig.site.subscriptions()), (vec![0], 1));

    // The batch still carries it, so the server now sends each change twice.
    rig.subscribe(2);
    rig.until_live().await;
    rig.assert_flowing().await;
    rig.assert_flowing().await;
    assert_eq!(rig.values(rig.handles[1]), [77, 2, 3]);

    for handle in rig.handles.clone() {
        rig.stream.unsubscribe(handle);
    }
    rig.until(|rig| rig.site.subscriptions() == 0).await;
}

#[tokio::test]
async fn a_404_to_a_deletion_means_gone_and_a_503_does_not() {
    for (status, deletions) in [(404, 1), (204, 1), (503, 2)] {
        let mut rig = Rig::live(v6(), 1).await;
        rig.site.script(Route::Unsubscribe, [Fault::Status(status)]);
        rig.stream.unsubscribe(rig.handles[0]);
        let is_settled = |rig: &Rig| {
            serde_json::to_value(rig.stream.checkpoint()).unwrap()["deletions"][0].is_null()
        };
        rig.until(is_settled).await;
        assert_eq!(rig.site.count(Route::Unsubscribe), deletions);
    }
}

#[tokio::test]
async fn a_location_on_another_host_is_used_on_the_configured_one() {
    let other = v6().start().await.unwrap();
    let mut rig = Rig::live(v6().link_origin(other.server().url()), 1).await;
    rig.stream.unsubscribe(rig.handles[0]);
    rig.until(|rig| rig.site.subscriptions() == 0).await;
    assert_eq!(other.server().sockets_accepted(), 0);
}

#[tokio::test]
async fn a_batch_without_a_location_works_and_can_be_left() {
    let mut rig = Rig::live(v6().quirk(Quirk::NoLocation), 2).await;
    rig.site.heartbeat();
    rig.assert_flowing().await;
    let left = rig.handles.pop().unwrap();
    rig.stream.unsubscribe(left);
    rig.site.set_value("p1", "presentValue", 77);
    rig.assert_flowing().await;
    assert_eq!(
        (rig.values(left), rig.subscription_calls()),
        (vec![0, 1], 1)
    );
}

#[tokio::test]
async fn a_notification_has_its_handle_and_its_value_can_be_read() {
    let mut rig = Rig::live(v6(), 0).await;
    let point = Point::new("p0", "attributeEnumSet.priorityArray").unwrap();
    rig.handles.push(rig.stream.subscribe(point.clone()));
    rig.until_live().await;
    rig.site.notify("p0", "priorityArray", vec![1, 2]);
    let handle = rig.find(|event| match event {
        Event::Notification(update) => update.readings().next()?.subscription,
        _ => None,
    });
    assert_eq!(handle.await, rig.handles[0]);
    let read = rig.stream.read(&point).await.unwrap();
    assert_eq!(read.object_id(), "p0");
    assert_eq!(read.readings().next().unwrap().value, Value::Json("[1,2]"));
}

#[tokio::test]
async fn a_guid_matches_in_either_case() {
    let guid = "C5A1F0DE-7B52-5E0C-9D41-3F6A8B2E7C90";
    let mut rig = Rig::live(v6(), 0).await;
    let handle = rig.stream.subscribe(guid.parse::<Point>().unwrap());
    rig.until(|rig| rig.stream.is_live(handle)).await;
    let shouted = format!(r#"{{"item":{{"id":"{guid}","presentValue":5}}}}"#);
    rig.site.send("object.values.update", &shouted);
    rig.until(|rig| rig.values(handle) == [0, 5]).await;
}

#[test]
fn a_point_cannot_reach_outside_its_path() {
    for text in [
        "",
        "a:",
        "..",
        "a/b",
        "a?x",
        "a:b#c",
        "site:engine/ZN-T",
        "a b",
    ] {
        assert!(text.parse::<Point>().is_err(), "{text}");
    }
}
