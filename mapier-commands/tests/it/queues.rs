//! The inbox, the feed of verdicts, and stored events.

use std::time::Duration;

use futures_util::FutureExt;
use mapier_commands::{Error, Event, Frame, Subscription, Verdict};
use mapier_sandbox::{CONVERSATION, Ids, Plan};

use crate::support::{DAY, LONG, SHORT, TestEnv, ready, settle, text, wait_for_entry};

on_every_database!(
    a_message_that_two_workers_hear_is_stored_once,
    a_dead_workers_message_is_offered_again_and_its_first_reply_wins,
    a_lease_runs_out_unless_it_is_renewed,
    a_message_that_is_never_acknowledged_is_parked,
    the_feed_brings_late_and_replaced_verdicts_after_a_deploy,
    a_verdict_that_comes_again_is_never_older_than_its_replacement,
    stored_events_keep_their_ids_and_order_across_a_crash,
    events_without_an_identity_are_neither_doubled_nor_merged,
    a_worker_that_only_sends_stores_for_a_subscriber_that_is_away,
    cancelling_next_loses_no_item_and_stopping_ends_the_wait,
    live_events_come_to_subscribers,
    an_ordered_inbox_keeps_each_conversation_in_order_across_workers,
    a_feed_that_another_worker_has_just_opened_misses_no_verdict,
    a_frame_that_a_queue_takes_is_told_only_once_it_is_stored,
);

async fn a_message_that_two_workers_hear_is_stored_once(env: TestEnv) {
    let (first, second) = (env.client().await, env.client().await);
    let (mut inbox, _other) = (first.inbox().await.unwrap(), second.inbox().await.unwrap());
    let once = env.sandbox.inbound(CONVERSATION, "nul \0 inside");
    let message = inbox.next().await.unwrap();
    assert_eq!((message.external_id(), message.tries()), (Some(&*once), 1));
    assert_eq!(
        message.parse::<serde_json::Value>().unwrap()["text"],
        "nul \0 inside"
    );
    let copy = message.json().to_owned();
    assert!(message.ack().await.unwrap());

    env.sandbox.emit("message", &copy);
    env.sandbox.emit("message", "not JSON");
    let last = env.sandbox.inbound(CONVERSATION, "last");
    assert_eq!(inbox.next().await.unwrap().external_id(), Some(&*last));
}

async fn a_dead_workers_message_is_offered_again_and_its_first_reply_wins(env: TestEnv) {
    let terms = Subscription::inbox().lease(DAY);
    let (killable, survivor) = (env.killable(|builder| builder).await, env.client().await);
    let mut inbox = killable.client.subscribe(&terms).await.unwrap();
    let mut survivors_inbox = survivor.subscribe(&terms).await.unwrap();
    env.sandbox.inbound(CONVERSATION, "hello");
    let message = inbox.next().await.unwrap();
    let first = message.reply(text("first wording")).await.unwrap();
    killable.kill().await;

    let again = survivors_inbox.next().await.unwrap();
    assert_eq!((again.id(), again.tries()), (message.id(), 2));
    let reply = again
        .reply(text("second wording"))
        .await
        .unwrap()
        .settled()
        .await
        .unwrap();
    assert_eq!((reply.key(), reply.verdict()), (first.key(), Verdict::Done));
    assert_eq!(
        again
            .reply_in_slot(1, text("postscript"))
            .await
            .unwrap()
            .settled()
            .await
            .unwrap()
            .verdict(),
        Verdict::Done
    );
    assert_eq!(
        ["first wording", "second wording", "postscript"]
            .map(|text| env.sandbox.sent_with_text(text)),
        [1, 0, 1]
    );
}

async fn a_lease_runs_out_unless_it_is_renewed(env: TestEnv) {
    let hour = Duration::from_secs(3600);
    let client = env.client().await;
    let mut inbox = client
        .subscribe(&Subscription::inbox().lease(3 * hour))
        .await
        .unwrap();
    env.sandbox.inbound(CONVERSATION, "renewed");
    let renewed = inbox.next().await.unwrap();
    env.advance_clock(hour / 60);
    env.sandbox.inbound(CONVERSATION, "neglected");
    let neglected = inbox.next().await.unwrap();
    env.advance_clock(2 * hour);
    assert!(renewed.renew().await.unwrap());
    env.advance_clock(2 * hour);

    let again = inbox.next_batch(10).await.unwrap();
    assert_eq!(
        again
            .iter()
            .map(mapier_commands::Delivery::id)
            .collect::<Vec<_>>(),
        [neglected.id()]
    );
    assert_eq!(
        [
            neglected.renew().await.unwrap(),
            neglected.ack().await.unwrap(),
            renewed.ack().await.unwrap()
        ],
        [false, false, true]
    );
}

async fn a_message_that_is_never_acknowledged_is_parked(env: TestEnv) {
    let client = env.client().await;
    let mut inbox = client
        .subscribe(&Subscription::inbox().max_tries(2))
        .await
        .unwrap();
    let poison = env.sandbox.inbound(CONVERSATION, "poison");
    drop(inbox.next().await.unwrap());
    assert!(
        inbox
            .next()
            .await
            .unwrap()
            .retry_after(Duration::ZERO)
            .await
            .unwrap()
    );
    tokio::time::sleep(Duration::from_millis(2)).await;
    let next = env.sandbox.inbound(CONVERSATION, "next");
    let healthy = inbox.next().await.unwrap();
    assert_eq!(healthy.external_id(), Some(&*next));

    let [(id, parked)] = &inbox.parked(10).await.unwrap()[..] else {
        panic!("one message is parked")
    };
    assert_eq!(parked.external_id(), Some(&*poison));
    assert_eq!(
        [
            inbox.unpark(id).await.unwrap(),
            inbox.unpark("no\0such").await.unwrap()
        ],
        [true, false]
    );
    let again = inbox.next().await.unwrap();
    assert_eq!((again.id(), again.tries()), (&**id, 1));
}

async fn the_feed_brings_late_and_replaced_verdicts_after_a_deploy(env: TestEnv) {
    let old = ready(env.builder().await.subscribe(&Subscription::verdicts())).await;
    env.sandbox.script([Plan::succeed().hold()]);
    old.send("k", text("k"))
        .await
        .unwrap()
        .accepted()
        .await
        .unwrap();
    old.shutdown(Duration::ZERO).await.unwrap();
    env.advance_clock(2 * DAY);

    let new = env.client().await;
    crate::support::closed(&new, "k").await;
    let mut feed = new.verdicts().await.unwrap();
    for (revision, (verdict, next)) in (1..).zip([
        (Verdict::Unknown, "failed"),
        (Verdict::NotDone, "succeeded"),
        (Verdict::Done, "succeeded"),
    ]) {
        let delivery = feed.next().await.unwrap();
        assert_eq!(
            (delivery.key(), delivery.verdict(), delivery.revision()),
            ("k", Some(verdict), revision)
        );
        delivery.ack().await.unwrap();
        env.sandbox.settle("k", &Plan::settle(next));
    }
}

async fn a_verdict_that_comes_again_is_never_older_than_its_replacement(env: TestEnv) {
    let client = env.client().await;
    let mut feed = client.verdicts().await.unwrap();
    env.sandbox.script([Plan::settle("ambiguous")]);
    drop(settle(&client, "k").await);
    let older = feed.next().await.unwrap();
    env.sandbox.settle("k", &Plan::succeed());
    feed.next().await.unwrap().ack().await.unwrap();
    older.retry_after(Duration::ZERO).await.unwrap();
    assert_eq!(feed.next().await.unwrap().verdict(), Some(Verdict::Done));
}

async fn stored_events_keep_their_ids_and_order_across_a_crash(env: TestEnv) {
    let forward = Subscription::events("forward")
        .only(["receipt", "brand_new", "command"])
        .lease(DAY);
    let killable = env.killable(|builder| builder.subscribe(&forward)).await;
    killable.client.ready().await.unwrap();
    for (name, data) in [
        ("receipt", "{}"),
        ("message", "{}"),
        ("brand_new", "not JSON"),
        ("brand_new", "[1]"),
    ] {
        env.sandbox.emit(name, data);
    }
    drop(settle(&killable.client, "k").await);
    let before = killable
        .client
        .subscribe(&forward)
        .await
        .unwrap()
        .next_batch(10)
        .await
        .unwrap();
    killable.kill().await;

    let after = env
        .client()
        .await
        .subscribe(&forward)
        .await
        .unwrap()
        .next_batch(10)
        .await
        .unwrap();
    assert_eq!(
        after.iter().map(|event| event.name()).collect::<Vec<_>>(),
        ["receipt", "brand_new", "brand_new", "command"]
    );
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(before, after)| before.id() == after.id() && before.data() == after.data())
    );
}

async fn events_without_an_identity_are_neither_doubled_nor_merged(env: TestEnv) {
    env.sandbox.configure(|settings| settings.ids = Ids::None);
    let receipts = Subscription::events("receipts").only(["receipt"]);
    let workers = [
        ready(env.builder().await.subscribe(&receipts)).await,
        ready(env.builder().await.subscribe(&receipts)).await,
    ];
    tokio::time::sleep(SHORT).await;
    let mut heard = workers.each_ref().map(mapier_commands::Client::events);
    for data in ["{}", "{}", "{}", "\"last\""] {
        env.sandbox.emit("receipt", data);
    }
    for (worker, events) in workers.iter().zip(&mut heard) {
        while !matches!(events.next().await.unwrap(), Event::Frame { frame, .. } if frame.json() != "{}")
        {
        }
        worker.subscribe(&receipts).await.unwrap();
    }
    assert_eq!(
        workers[0]
            .subscribe(&receipts)
            .await
            .unwrap()
            .next_batch(10)
            .await
            .unwrap()
            .len(),
        4
    );
}

async fn a_worker_that_only_sends_stores_for_a_subscriber_that_is_away(env: TestEnv) {
    ready(env.builder().await.subscribe(&Subscription::inbox()))
        .await
        .shutdown(LONG)
        .await
        .unwrap();
    let sender = env.client().await;
    let stored = env.sandbox.inbound(CONVERSATION, "while the bot is away");
    drop(settle(&sender, "first").await);
    env.advance_clock(2 * DAY);
    env.sandbox
        .inbound(CONVERSATION, "after the subscription has lapsed");
    drop(settle(&sender, "second").await);

    let messages = sender.inbox().await.unwrap().next_batch(10).await.unwrap();
    assert_eq!(
        messages
            .iter()
            .map(|message| message.external_id())
            .collect::<Vec<_>>(),
        [Some(&*stored)]
    );

    sender
        .verdicts()
        .await
        .unwrap()
        .unsubscribe()
        .await
        .unwrap();
    drop(settle(&sender, "unsubscribed").await);
    let mut feed = sender.verdicts().await.unwrap();
    drop(settle(&sender, "subscribed").await);
    assert_eq!(feed.next().await.unwrap().key(), "subscribed");
}

async fn cancelling_next_loses_no_item_and_stopping_ends_the_wait(env: TestEnv) {
    let client = env.client().await;
    let mut inbox = client
        .subscribe(&Subscription::inbox().lease(DAY))
        .await
        .unwrap();
    for id in env.sandbox.inbound_burst(20).await {
        let message = loop {
            match inbox.next().now_or_never() {
                Some(message) => break message.unwrap(),
                None => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        };
        assert_eq!((message.external_id(), message.tries()), (Some(&*id), 1));
        message.ack().await.unwrap();
    }
    assert!(matches!(
        tokio::join!(inbox.next(), client.shutdown(LONG)),
        (Err(Error::ShutDown), Ok(()))
    ));
}

async fn live_events_come_to_subscribers(env: TestEnv) {
    let mut builder = env.builder().await.lanes(1);
    let mut events = builder.events();
    let client = ready(builder).await;
    env.sandbox.emit("command", "{");
    let id = env.sandbox.inbound(CONVERSATION, "hello");
    assert!(matches!(
        events.next().await,
        Some(Event::LaneUp { lane: 0, .. })
    ));
    assert!(
        matches!(events.next().await, Some(Event::Skipped { event: Some(event), .. }) if event.data() == "{")
    );
    let Some(Event::Frame { frame, .. }) = events.next().await else {
        panic!("a frame follows")
    };
    assert!(matches!(&*frame, Frame::Message(message) if message.external_id() == Some(&id)));
    drop(client.send("k", text("k")).await.unwrap());
    wait_for_entry(&client, "k", |entry| entry.verdict() == Some(Verdict::Done)).await;
}

async fn a_frame_that_a_queue_takes_is_told_only_once_it_is_stored(env: TestEnv) {
    let worker = env
        .killable(|builder| builder.lanes(1).subscribe(&Subscription::inbox()))
        .await;
    worker.client.ready().await.unwrap();
    let mut events = worker.client.events();
    worker.injector.set_full(true);
    env.sandbox.inbound(CONVERSATION, "hello");
    env.sandbox.emit("receipt", "{}");
    for name in ["receipt", "message"] {
        let frame = loop {
            if let Event::Frame { frame, .. } = events.next().await.unwrap() {
                break frame;
            }
        };
        assert_eq!(frame.name(), name);
        worker.injector.set_full(false);
    }
}

async fn an_ordered_inbox_keeps_each_conversation_in_order_across_workers(env: TestEnv) {
    let ordered = Subscription::inbox().order_by("/conversationId");
    let (old, other) = (
        ready(env.builder().await.subscribe(&ordered)).await,
        env.client().await,
    );
    let (mut first, mut second) = (
        old.subscribe(&ordered).await.unwrap(),
        other.subscribe(&ordered).await.unwrap(),
    );
    let [ann_1, ann_2, ann_3, bob] =
        ["ann", "ann", "ann", "bob"].map(|from| env.sandbox.inbound(from, "hello"));

    let failing = first.next().await.unwrap();
    let passing = second.next().await.unwrap();
    assert_eq!(
        (failing.external_id(), passing.external_id()),
        (Some(&*ann_1), Some(&*bob))
    );
    drop(failing);
    let again = second.next().await.unwrap();
    assert_eq!((again.external_id(), again.tries()), (Some(&*ann_1), 2));
    again.ack().await.unwrap();

    // A redeploy, with a message in hand.
    let in_hand = first.next().await.unwrap();
    assert_eq!(in_hand.external_id(), Some(&*ann_2));
    old.shutdown(Duration::ZERO).await.unwrap();
    for id in [ann_2, ann_3] {
        let [message] = <[_; 1]>::try_from(second.next_batch(10).await.unwrap()).unwrap();
        assert_eq!(message.external_id(), Some(&*id));
        message.ack().await.unwrap();
    }
    let mistyped = Subscription::inbox().order_by("conversationId");
    assert!(matches!(
        other.subscribe(&mistyped).await,
        Err(Error::InvalidPointer)
    ));
}

async fn a_feed_that_another_worker_has_just_opened_misses_no_verdict(env: TestEnv) {
    let (sender, reader) = (env.client().await, env.client().await);
    drop(settle(&sender, "before").await);
    let mut feed = reader.verdicts().await.unwrap();
    drop(settle(&sender, "after").await);
    assert_eq!(feed.next().await.unwrap().key(), "after");
}
