//! Alarms and audits.

use mapier_sandbox::metasys::{self, Fault, Quirk, Route};
use metasys_stream::{Activities, Change, Event};

use crate::support::{Rig, is_gap, v6};

async fn following(site: metasys::Builder, feeds: &[Activities]) -> Rig {
    let mut rig = Rig::live(site, 0).await;
    rig.site.raise_alarm();
    rig.handles = feeds
        .iter()
        .map(|f| rig.stream.subscribe(f.clone()))
        .collect();
    rig.until_live().await;
    rig
}

/// The ids that a handle has had as new, once the stream has been read to its end.
async fn new_ids(rig: &mut Rig, index: usize) -> Vec<String> {
    rig.until_live().await;
    rig.site.send("marker", "");
    rig.until_event(|e| matches!(e, Event::Unknown(_))).await;
    let ids = rig.events.iter().filter_map(|event| match event {
        Event::Activity(a) if a.change == Change::New => a
            .subscriptions
            .contains(&rig.handles[index])
            .then(|| a.id.clone()),
        _ => None,
    });
    ids.collect()
}

#[tokio::test]
async fn alarms_and_audits_reach_the_subscriptions_that_asked() {
    for site in [v6(), v6().quirk(Quirk::NoLocation)] {
        let feeds = [
            Activities::alarms(),
            Activities::audits(),
            Activities::all(),
        ];
        let mut rig = following(site, &feeds).await;
        let (alarm, audit) = (rig.site.raise_alarm(), rig.site.record_audit());
        rig.site.acknowledge(&alarm);
        rig.until_event(|e| matches!(e, Event::Activity(a) if a.change == Change::Acknowledged))
            .await;
        assert_eq!(new_ids(&mut rig, 0).await, [&*alarm]);
        assert_eq!(new_ids(&mut rig, 1).await, [&*audit]);
        assert_eq!(new_ids(&mut rig, 2).await, [alarm, audit]);
    }
}

#[tokio::test]
async fn what_a_gap_hid_is_fetched_in_order_and_without_repeats() {
    let other = v6().start().await.unwrap();
    for site in [
        v6().link_origin(other.server().url()),
        v6().quirk(Quirk::TextActivityHeartbeat).clock_offset(-7200),
    ] {
        let mut rig = following(site, &[Activities::all()]).await;
        let mut ids = vec![rig.site.raise_alarm()];
        for _ in 0..2 {
            rig.site.heartbeat();
            assert_eq!(new_ids(&mut rig, 0).await, ids);
            rig.site.forget_streams();
            ids.extend((0..250).map(|_| rig.site.raise_alarm()));
            ids.push(rig.site.record_audit());
            rig.site.discard(ids.last().unwrap());
            let second_page_fails = [Fault::Pass, Fault::Pass, Fault::Status(503)];
            rig.site.script(Route::Activities, second_page_fails);
            rig.until_event(is_gap).await;
            assert_eq!(new_ids(&mut rig, 0).await, ids);
        }
    }
    assert_eq!(other.server().sockets_accepted(), 0);
}

#[tokio::test]
async fn the_alarms_of_a_gap_are_fetched_whatever_their_status_unless_a_filter_names_one() {
    let only = |filter, value| Activities::alarms().filter(filter, value);
    for (feed, indexes) in [
        (Activities::alarms(), &[0, 1, 2][..]),
        (only("includeAcknowledged", "true"), &[1]),
        (only("includeAcknowledged", "false"), &[0, 2]),
        (only("includeDiscarded", "true"), &[2]),
        (only("includeDiscarded", "false"), &[0, 1]),
    ] {
        let mut rig = following(v6(), &[feed]).await;
        rig.site.forget_streams();
        let ids: Vec<_> = (0..3).map(|_| rig.site.raise_alarm()).collect();
        rig.site.acknowledge(&ids[1]);
        rig.site.discard(&ids[2]);
        rig.until_event(is_gap).await;
        let expected: Vec<_> = indexes.iter().map(|index| &*ids[*index]).collect();
        assert_eq!(new_ids(&mut rig, 0).await, expected);
    }
}

#[tokio::test]
async fn a_status_filter_hides_new_alarms_but_no_change_of_status() {
    let feed = Activities::alarms().filter("includeAcknowledged", "true");
    let mut rig = following(v6(), &[feed]).await;
    rig.site.discard(&rig.site.raise_alarm());
    let first = rig.find(|event| match event {
        Event::Activity(activity) => Some(activity.change),
        _ => None,
    });
    assert_eq!(first.await, Change::Discarded);
}

#[tokio::test]
async fn a_filter_with_a_value_that_the_api_lacks_is_refused_in_the_servers_words() {
    let mut rig = Rig::live(v6(), 0).await;
    (rig.stream).subscribe(Activities::all().filter("includeDiscarded", "True"));
    let cause = rig.find(|event| match event {
        Event::Refused { cause, .. } => Some(cause.to_string()),
        _ => None,
    });
    let expected = "the server answered HTTP 400: The sandbox answers 400. (refused)";
    assert_eq!(cause.await, expected);
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_backfill_neither_loses_nor_repeats() {
    let mut rig = following(v6(), &[Activities::alarms()]).await;
    rig.site.forget_streams();
    let ids: Vec<_> = (0..250).map(|_| rig.site.raise_alarm()).collect();
    rig.until_event(|e| matches!(e, Event::Activity(a) if a.missed))
        .await;
    rig.restart().await;
    assert_eq!(new_ids(&mut rig, 0).await, ids);
}

#[tokio::test]
async fn filters_go_into_the_query_as_text() {
    let feed = Activities::alarms()
        .filter("priorityRange", "0,70")
        .filter("sort", "priority")
        .filter("user", "a&b=c");
    let rig = following(v6(), &[feed]).await;
    assert_eq!(
        rig.site.requests().pop().unwrap().target,
        "/api/v6/activities?activityType=alarm&priorityRange=0%2C70&user=a%26b%3Dc&sort=-creationTime"
    );
}

#[tokio::test]
async fn nothing_follows_an_unsubscribe() {
    let mut rig = following(v6(), &[Activities::alarms()]).await;
    rig.site.raise_alarm();
    rig.stream.unsubscribe(rig.handles[0]);
    rig.site.send("marker", "");
    rig.until_event(|e| matches!(e, Event::Unknown(_))).await;
    rig.until(|rig| rig.site.subscriptions() == 0).await;
    assert!(!rig.events.iter().any(|e| matches!(e, Event::Activity(_))));
}
