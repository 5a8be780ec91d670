//! A failing line or API costs time, not messages. On simulated time, with default settings.

use std::time::Duration;

use mapier_commands::{Client, Command, Event, Reason, Stage, Verdict};
use mapier_sandbox::{Line, Plan, Refusal, Settings};
use tokio::time::{Instant, sleep};

use crate::support::simulation::{MINUTE, SECOND, Simulation, Tally, run_batch};

const ROWS: usize = 300;

struct Outage {
    under_way_at_start: usize,
    posts_in_ten_minutes: usize,
    /// POSTs of commands that had never been sent before.
    new_commands: usize,
    cause: String,
}

/// Breaks the sandbox for `length`, 20 s into a batch.
async fn fail_for(
    simulation: &Simulation,
    client: &Client,
    length: Duration,
    fail: fn(&mut Settings),
) -> Outage {
    let sandbox = &simulation.sandbox;
    sleep(20 * SECOND).await;
    let (under_way_at_start, posts) = (client.health().under_way, sandbox.stats().posts);
    sandbox.configure(fail);
    sleep(10 * MINUTE).await;
    let (posts_in_ten_minutes, cause) = (
        sandbox.stats().posts - posts,
        client.health().paused.unwrap(),
    );
    sleep(length.saturating_sub(10 * MINUTE)).await;
    sandbox.configure(|settings| {
        (
            settings.refuse_commands,
            settings.refuse_streams,
            settings.line,
        ) = (None, None, Line::Online);
    });
    let keys: std::collections::HashSet<_> = sandbox
        .command_requests()
        .into_iter()
        .skip(posts)
        .map(|post| post.key)
        .collect();
    Outage {
        under_way_at_start,
        posts_in_ten_minutes,
        new_commands: keys.len(),
        cause,
    }
}

async fn batch_through(
    length: Duration,
    retries: u32,
    fail: fn(&mut Settings),
) -> (Simulation, Tally, Outage) {
    let simulation = Simulation::with_line(5.0);
    let client = simulation.client().await;
    let (tally, outage) = tokio::join!(
        run_batch(&client, "row", ROWS, retries),
        fail_for(&simulation, &client, length, fail)
    );
    assert!(
        outage.posts_in_ten_minutes < 60,
        "{} POSTs",
        outage.posts_in_ten_minutes
    );
    assert_eq!(client.health().paused, None);
    client.shutdown(Duration::ZERO).await.unwrap();
    (simulation, tally, outage)
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_503_costs_only_a_few_probes() {
    let (_, tally, outage) = batch_through(60 * MINUTE, 0, |it| {
        it.refuse_commands = Some(Refusal::new(503));
    })
    .await;
    assert!(outage.cause.contains("503"), "{}", outage.cause);
    assert!(
        tally.not_done == 0 && tally.unknown <= outage.new_commands,
        "{tally:?}"
    );
    assert!(outage.new_commands <= 16, "{}", outage.new_commands);
}

#[tokio::test(start_paused = true)]
async fn an_hour_with_the_mac_away_costs_only_what_was_under_way() {
    let (_, tally, outage) = batch_through(60 * MINUTE, 0, |it| it.line = Line::Away).await;
    assert!(outage.cause.contains("away"), "{}", outage.cause);
    assert_eq!(outage.posts_in_ten_minutes, 0);
    assert!(ROWS - tally.done <= outage.under_way_at_start, "{tally:?}");
}

#[tokio::test(start_paused = true)]
async fn what_an_offline_or_paused_line_did_not_send_is_sent_by_a_retry_and_only_then() {
    let faults: [fn(&mut Settings); 2] =
        [|it| it.line = Line::Offline, |it| it.line = Line::Paused];
    for fail in faults {
        let (simulation, tally, outage) = batch_through(10 * MINUTE, 0, fail).await;
        let bound = outage.under_way_at_start + outage.posts_in_ten_minutes;
        assert!(
            tally.unknown == 0 && (1..=bound).contains(&tally.not_done),
            "{tally:?}"
        );
        assert_eq!(simulation.send_batch("row", ROWS, 0).await, tally);
        assert_eq!(
            simulation.send_batch("row", ROWS, 3).await,
            Tally::all_done(ROWS)
        );
        assert_eq!(simulation.sandbox.stats().sent, ROWS);

        let (simulation, tally, _) = batch_through(10 * MINUTE, 3, fail).await;
        assert_eq!(
            (tally, simulation.sandbox.stats().sent),
            (Tally::all_done(ROWS), ROWS)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_is_retried_three_times_at_most_in_one_run() {
    let simulation = Simulation::with_line(5.0);
    simulation
        .sandbox
        .configure(|settings| settings.line = Line::Paused);
    assert_eq!(simulation.send_batch("row", 2, 3).await.not_done, 2);
    assert_eq!(simulation.sandbox.stats().posts, 8);
}

#[tokio::test(start_paused = true)]
async fn workers_that_share_a_ledger_share_one_probe() {
    let simulation = Simulation::with_line(5.0);
    let client = simulation.client().await;
    let others = futures_util::future::join_all(
        ["a", "b", "c", "d", "e", "f"].map(|name| simulation.send_batch(name, 50, 0)),
    );
    let outage = fail_for(&simulation, &client, 10 * MINUTE, |it| {
        it.refuse_commands = Some(Refusal::new(503));
    });
    let (_, outage) = tokio::join!(others, outage);
    assert!(
        outage.posts_in_ten_minutes < 60,
        "{} POSTs",
        outage.posts_in_ten_minutes
    );
}

#[tokio::test(start_paused = true)]
async fn a_line_that_settles_nothing_is_failing() {
    let simulation = Simulation::with_line(5.0);
    simulation
        .sandbox
        .configure(|settings| settings.mix = vec![(1, Plan::succeed().hold())]);
    let client = simulation.client().await;
    tokio::spawn(run_batch(&client, "row", ROWS, 0));
    sleep(10 * MINUTE).await;
    assert!(client.health().paused.unwrap().contains("settled nothing"));
    assert!(
        simulation.sandbox.stats().posts < 25,
        "{:?}",
        simulation.sandbox.stats()
    );
}

#[tokio::test(start_paused = true)]
async fn one_command_that_keeps_failing_holds_up_no_other() {
    let simulation = Simulation::with_line(5.0);
    let client = simulation.client().await;
    simulation
        .sandbox
        .configure(|settings| settings.refuse_commands = Some(Refusal::new(500)));
    client
        .send("poison", Command::text("a", "poison"))
        .await
        .unwrap();
    for round in 0..5 {
        sleep(41 * SECOND).await;
        simulation.sandbox.script([Plan::succeed()]);
        let began = Instant::now();
        let other = client
            .send(&format!("{round}"), Command::text("b", "fine"))
            .await
            .unwrap();
        assert_eq!(other.settled().await.unwrap().verdict(), Verdict::Done);
        assert!(began.elapsed() < 2 * SECOND, "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_out_an_outage_and_goes_stale_only_after_an_hour_of_nothing() {
    let simulation = Simulation::with_line(5.0);
    let set_line = |line| {
        simulation
            .sandbox
            .configure(|settings| settings.line = line);
    };
    let client = simulation.client().await;
    client.ready().await.unwrap();
    let mut events = client.lane_events();
    set_line(Line::Away);
    sleep(SECOND).await;
    let early = client
        .send("early", Command::text("a", "early"))
        .await
        .unwrap();
    let began = Instant::now();
    assert_eq!(simulation.send_once("impatient").await, Verdict::NotDone);
    assert!((30 * SECOND..32 * SECOND).contains(&began.elapsed()));
    sleep(20 * MINUTE).await;
    let late = client
        .send("late", Command::text("a", "late"))
        .await
        .unwrap();
    assert_eq!(
        early.settled().await.unwrap().reason(),
        Some(&Reason::Stale)
    );
    set_line(Line::Online);
    assert_eq!(late.settled().await.unwrap().verdict(), Verdict::Done);

    while !matches!(events.next().await.unwrap(), Event::Paused { cause, .. } if cause.contains("away"))
    {
    }
    while !matches!(events.next().await.unwrap(), Event::Resumed) {}
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_leaves_no_row_unknown_and_only_a_rerun_sends_the_rest() {
    let simulation = Simulation::with_line(1.0);
    let _server = simulation
        .builder()
        .serve_outbox(true)
        .connect()
        .await
        .unwrap();
    let client = simulation.builder().recover(false).connect().await.unwrap();
    let interrupt = async {
        sleep(20 * SECOND).await;
        client.interrupt(35 * SECOND).await.unwrap();
    };
    let (first, ()) = tokio::join!(run_batch(&client, "row", 120, 0), interrupt);
    let recovering = simulation.client().await;
    assert!(recovering.recover().await.unwrap().is_empty());
    sleep(2 * MINUTE).await;
    assert_eq!(simulation.sandbox.stats().posts, first.done);
    assert_eq!(
        recovering.entry("row-119").await.unwrap().unwrap().stage(),
        Stage::Recorded
    );
    let same_conversation = recovering
        .send("single", Command::text("c119", "not held up"))
        .await
        .unwrap();
    assert_eq!(
        same_conversation.settled().await.unwrap().verdict(),
        Verdict::Done
    );

    assert_eq!(
        simulation.send_batch("row", 120, 0).await,
        Tally::all_done(120)
    );
    assert_eq!(simulation.sandbox.stats().posts, 121);
}
