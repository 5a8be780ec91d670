//! Two listeners hear for all workers of an account. On simulated time, with default settings.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use futures_util::future::join_all;
use mapier_commands::{Client, Command, Error, Event, Events, Gap, Subscription, Verdict};
use mapier_sandbox::{CONVERSATION, Refusal};
use tokio::time::{sleep, timeout};

use crate::support::simulation::{MINUTE, SECOND, Simulation, Tally};

async fn bot(simulation: &Simulation) -> Client {
    simulation
        .builder()
        .subscribe(&Subscription::inbox())
        .connect()
        .await
        .unwrap()
}

/// Sends a message in every 100 ms for this long, and returns their ids.
async fn send_inbound(simulation: &Simulation, length: Duration) -> HashSet<String> {
    let mut ids = HashSet::new();
    for _ in 0..length.as_millis() / 100 {
        ids.insert(simulation.sandbox.inbound(CONVERSATION, "hello"));
        sleep(SECOND / 10).await;
    }
    ids
}

async fn inbox_of(client: &Client) -> HashSet<String> {
    let (mut inbox, mut ids) = (client.inbox().await.unwrap(), HashSet::new());
    while let Ok(messages) = timeout(2 * SECOND, inbox.next_batch(1000)).await {
        for message in messages.unwrap() {
            assert!(ids.insert(message.external_id().unwrap().to_owned()));
            message.ack().await.unwrap();
        }
    }
    ids
}

async fn gaps(events: &mut Events) -> Vec<Gap> {
    let mut gaps = Vec::new();
    while let Ok(event) = timeout(5 * SECOND, events.next()).await {
        if let Some(Event::Gap(gap)) = event {
            gaps.push(gap);
        }
    }
    gaps
}

/// Starts a worker that may not listen, once the listener has held its place long enough to be relied on.
async fn relying_worker(simulation: &Simulation) -> Client {
    sleep(12 * SECOND).await;
    simulation
        .builder()
        .listener(false)
        .connect()
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn short_sends_open_no_stream_and_take_no_lane_from_a_bot_or_a_batch() {
    let simulation = Simulation::with_line(50.0);
    let bot = bot(&simulation).await;
    sleep(12 * SECOND).await;
    let opened = simulation.sandbox.stats().stream_requests;
    let sends = join_all((0..200).map(async |number: u32| {
        sleep(number * SECOND / 5).await;
        assert_eq!(
            simulation.send_once(&format!("short {number}")).await,
            Verdict::Done
        );
    }));
    let drops = async {
        for _ in 0..4 {
            sleep(9 * SECOND).await;
            assert!(simulation.sandbox.drop_stream());
        }
    };
    let (said, tally, ..) = tokio::join!(
        send_inbound(&simulation, 40 * SECOND),
        simulation.send_batch("row", 2000, 0),
        sends,
        drops
    );
    assert_eq!(tally, Tally::all_done(2000));
    assert_eq!(inbox_of(&bot).await, said);
    // The batch took the second place and opened two lanes; each drop cost one more.
    assert_eq!(simulation.sandbox.stats().stream_requests, opened + 2 + 4);
}

#[tokio::test(start_paused = true)]
async fn sixteen_workers_hold_four_connections_and_lose_nothing_to_a_rolling_restart() {
    let simulation = Simulation::with_line(50.0);
    let mut workers: VecDeque<_> = join_all((0..16).map(|_| bot(&simulation))).await.into();
    sleep(15 * SECOND).await;
    assert_eq!(simulation.sandbox.stats().streams_open, 4);

    let mut keys = Vec::new();
    let restart = async {
        for _ in 0..16 {
            for worker in &workers {
                keys.push(keys.len().to_string());
                let key = keys.last().unwrap();
                worker.send(key, Command::text(key, key)).await.unwrap();
            }
            workers
                .pop_front()
                .unwrap()
                .shutdown(Duration::ZERO)
                .await
                .unwrap();
            workers.push_back(bot(&simulation).await);
            sleep(SECOND).await;
        }
    };
    let (said, ()) = tokio::join!(send_inbound(&simulation, 45 * SECOND), restart);
    sleep(15 * SECOND).await;
    assert_eq!(simulation.sandbox.stats().streams_open, 4);
    assert_eq!(inbox_of(&workers[0]).await, said);
    for key in &keys {
        assert_eq!(
            workers[0].entry(key).await.unwrap().unwrap().verdict(),
            Some(Verdict::Done),
            "{key}"
        );
    }
    assert_eq!(simulation.sandbox.stats().sent, keys.len());
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_leaves_waits_for_a_send_that_relies_on_it() {
    let simulation = Simulation::with_line(1.0);
    let listener = simulation.client().await;
    sleep(12 * SECOND).await;
    let leave = async {
        simulation
            .sandbox
            .wait_until(|stats| stats.queued == 1)
            .await;
        listener.shutdown(Duration::ZERO).await.unwrap();
    };
    assert_eq!(
        tokio::join!(simulation.send_once("k"), leave).0,
        Verdict::Done
    );
}

#[tokio::test(start_paused = true)]
async fn a_restarted_listener_reports_the_time_that_it_was_away() {
    let simulation = Simulation::with_line(1.0);
    let first = bot(&simulation).await;
    sleep(MINUTE).await;
    first.shutdown(Duration::ZERO).await.unwrap();
    let stopped_at = simulation.now();
    sleep(30 * MINUTE).await;

    let mut builder = simulation.builder();
    let (mut lanes, mut everything) = (builder.lane_events(), builder.events());
    let _second = builder.connect().await.unwrap();
    for events in [&mut lanes, &mut everything] {
        let [gap] = gaps(events).await[..] else {
            panic!("there is one gap")
        };
        assert!(
            gap.from.duration_since(stopped_at).abs().as_millis() < 100,
            "{gap}"
        );
        assert_eq!(gap.to.duration_since(gap.from).as_mins(), 30);
    }
}

#[tokio::test(start_paused = true)]
async fn a_frozen_listener_is_replaced_and_the_gap_starts_at_what_it_had_stored() {
    let simulation = Simulation::with_line(1.0);
    let (ledger, injector) = simulation.ledger_with_injector();
    let _frozen = Client::builder(simulation.account(), ledger)
        .connect()
        .await
        .unwrap();
    let relying = relying_worker(&simulation).await;
    let mut events = relying.lane_events();
    sleep(5 * SECOND).await;
    assert_eq!(
        (relying.health().lanes_up, relying.health().is_heard),
        (0, true)
    );

    injector.freeze();
    let frozen_at = simulation.now();
    sleep(3 * SECOND).await;
    let handle = relying.send("k", Command::text("c", "k")).await.unwrap();
    assert_eq!(handle.settled().await.unwrap().verdict(), Verdict::Done);
    let [gap] = gaps(&mut events).await[..] else {
        panic!("there is one gap")
    };
    assert!(
        gap.from <= frozen_at && gap.to.duration_since(gap.from).as_secs() < 6,
        "{gap}"
    );
    injector.thaw();
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_age_limits_and_slow_heartbeats_reports_no_gap() {
    let simulation = Simulation::with_line(1.0);
    simulation.sandbox.configure(|settings| {
        (settings.heartbeat, settings.max_age) = (Some(2 * MINUTE), Some(5 * MINUTE));
    });
    let mut builder = simulation.builder();
    let mut events = builder.lane_events();
    let _listener = builder.connect().await.unwrap();
    sleep(60 * MINUTE).await;
    assert_eq!(gaps(&mut events).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_403_or_a_maintenance_page_ends_neither_a_listener_nor_one_that_relied_on_it() {
    let simulation = Simulation::with_line(1.0);
    let listener = simulation.client().await;
    let relying = relying_worker(&simulation).await;
    simulation
        .sandbox
        .configure(|settings| settings.refuse_streams = Some(Refusal::new(403)));
    simulation.sandbox.drop_streams();
    sleep(2 * MINUTE).await;
    simulation
        .sandbox
        .configure(|settings| settings.refuse_streams = None);
    for (key, client) in [("a", listener), ("b", relying)] {
        let handle = client.send(key, Command::text(key, key)).await.unwrap();
        assert_eq!(handle.settled().await.unwrap().verdict(), Verdict::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_with_a_revoked_key_stops_although_a_listener_hears_for_it() {
    let simulation = Simulation::with_line(5.0);
    let _listener = simulation.client().await;
    let relying = relying_worker(&simulation).await;
    simulation
        .sandbox
        .configure(|settings| settings.api_keys = vec!["another".to_owned()]);
    drop(
        relying
            .send("k", Command::text("c", "k"))
            .await
            .unwrap()
            .settled()
            .await,
    );
    sleep(SECOND).await;
    assert!(matches!(relying.ready().await, Err(Error::Unauthenticated)));
}

#[tokio::test(start_paused = true)]
async fn an_idle_worker_makes_as_many_round_trips_beside_fifteen_others_as_alone() {
    let simulation = Simulation::with_line(1.0);
    let (ledger, injector) = simulation.ledger_with_injector();
    let _watched = Client::builder(simulation.account(), ledger)
        .connect()
        .await
        .unwrap();
    let (mut counts, mut others) = (Vec::new(), Vec::new());
    for more in [0, 15] {
        others.extend(join_all((0..more).map(|_| simulation.client())).await);
        sleep(15 * SECOND).await;
        let before = injector.round_trips();
        sleep(MINUTE).await;
        counts.push(injector.round_trips() - before);
    }
    assert!(counts[0] <= 62 && counts[1] <= 62, "{counts:?}");
}
