//! Batches on a line so fast that a worker joins the writes of a row.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use mapier_commands::{BatchOptions, Client, Command, Reason, Stage, Verdict};
use mapier_sandbox::Plan;
use tokio::time::Instant;

use crate::support::simulation::{MINUTE, SECOND, Simulation, Tally, rows, run_batch};
use crate::support::{Fault, FaultInjector, TestEnv, When, until, wait_for_entry};

const ROWS: usize = 2500;
/// Past the rows that are recorded before the line has sent any.
const LATE_ROW: &str = "row-2000";

on_every_database!(
    on_a_fast_line_a_202_is_written_even_if_its_settlement_is_late,
    no_row_leaves_once_its_batch_is_cancelled,
);

async fn on_a_fast_line_a_202_is_written_even_if_its_settlement_is_late(env: TestEnv) {
    let client = env.client().await;
    let row = |key: String| (key.clone(), Command::text(key, "hello"));
    let quick = client.send_all((0..50).map(|number| row(format!("quick-{number}"))));
    assert_eq!(quick.count().await, 50);

    env.sandbox.script([Plan::succeed().hold()]);
    let late = tokio::spawn(client.send_all([row("late".to_owned())]).into_future());
    wait_for_entry(&client, "late", |entry| entry.command_id().is_some()).await;
    env.sandbox.settle("late", &Plan::succeed());
    let (_, outcome) = late.await.unwrap().0.unwrap();
    assert_eq!(outcome.unwrap().verdict(), Verdict::Done);
    assert_eq!(env.sandbox.stats().posts, 51);
}

async fn no_row_leaves_once_its_batch_is_cancelled(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    let mut options = BatchOptions::default();
    options.name = Some("spring".to_owned());
    let cancel = async {
        env.sandbox.wait_until(|stats| stats.sent >= 1200).await;
        ledger.cancel_batch("spring").await.unwrap()
    };
    let outcomes = client.send_batch(rows("row", 4000), &options);
    let (outcomes, counts) = tokio::join!(outcomes.collect::<Vec<_>>(), cancel);
    assert!(env.sandbox.stats().posts as u64 <= counts.stopped + counts.had_left);
    let cancelled = outcomes.iter().filter(|(_, outcome)| {
        let outcome = outcome.as_ref().unwrap();
        outcome.reason() == Some(&Reason::Cancelled) && outcome.verdict() == Verdict::NotDone
    });
    assert!(cancelled.count() >= 4000 - usize::try_from(counts.stopped + counts.had_left).unwrap());
}

async fn fast_line() -> (Simulation, Client, FaultInjector) {
    let simulation = Simulation::with_line(100_000.0);
    (simulation.sandbox).configure(|settings| settings.reply_delay = Duration::from_millis(2));
    let (ledger, injector) = simulation.ledger_with_injector();
    let client = Client::builder(simulation.account(), ledger).connect();
    let client = client.await.unwrap();
    (simulation, client, injector)
}

#[track_caller]
fn assert_all_were_sent_once_and_in_order(simulation: &Simulation) {
    let commands = simulation.sandbox.commands();
    assert_eq!(commands.len(), ROWS);
    let mut latest = HashMap::new();
    for command in commands {
        let row: usize = command.key.trim_start_matches("row-").parse().unwrap();
        assert!(latest.insert(command.conversation, row) < Some(row));
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_is_first_written_with_its_attempt_and_before_its_post() {
    let (simulation, client, injector) = fast_line().await;
    injector.arm(0, LATE_ROW, When::AfterCommit, Fault::Freeze);
    let batch = tokio::spawn(run_batch(&client, "row", ROWS, 0));
    until(|| injector.injected_fault().is_some()).await;
    let entry = simulation.client().await.entry(LATE_ROW).await.unwrap();
    assert_eq!(entry.unwrap().stage(), Stage::Attempted);
    assert!(simulation.sandbox.command(LATE_ROW).is_none());
    injector.thaw();
    assert_eq!(batch.await.unwrap(), Tally::all_done(ROWS));
    assert_all_were_sent_once_and_in_order(&simulation);
}

#[tokio::test(start_paused = true)]
async fn an_error_around_the_first_write_changes_no_verdict() {
    for when in [When::BeforeCommit, When::AfterCommit] {
        let (simulation, client, injector) = fast_line().await;
        injector.arm(0, LATE_ROW, when, Fault::Error);
        let tally = run_batch(&client, "row", ROWS, 0).await;
        assert_eq!(injector.injected_fault(), Some(Fault::Error));
        assert_eq!(tally, Tally::all_done(ROWS));
        assert_eq!(simulation.sandbox.stats().posts, ROWS);
        assert_all_were_sent_once_and_in_order(&simulation);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rerun_after_a_death_around_the_first_write_sends_the_rest() {
    for when in [When::BeforeCommit, When::AfterCommit] {
        let (simulation, client, injector) = fast_line().await;
        let listener = simulation.client().await;
        listener.ready().await.unwrap();
        injector.arm(0, LATE_ROW, when, Fault::Death);
        tokio::select! {
            _ = run_batch(&client, "row", ROWS, 0) => unreachable!("it has died"),
            () = until(|| injector.injected_fault().is_some()) => {}
        }
        let tally = simulation.send_batch("row", ROWS, 0).await;
        assert_eq!(tally, Tally::all_done(ROWS));
        assert_all_were_sent_once_and_in_order(&simulation);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_that_an_earlier_run_has_sent_is_not_posted_again() {
    let (simulation, client, _) = fast_line().await;
    let earlier = client.send_all(rows("row", ROWS).skip(2000).step_by(3));
    assert!(earlier.all(async |(_, outcome)| outcome.is_ok()).await);
    let tally = run_batch(&client, "row", ROWS, 0).await;
    assert_eq!(tally, Tally::all_done(ROWS));
    assert_eq!(simulation.sandbox.stats().posts, ROWS);
}

#[tokio::test(start_paused = true)]
async fn rows_are_recorded_when_the_line_stops_and_stay_unsent_after_an_interrupt() {
    let (simulation, client, _) = fast_line().await;
    let batch = tokio::spawn(run_batch(&client, "row", 2 * ROWS, 0));
    until(|| simulation.sandbox.stats().sent >= 1200).await;
    (simulation.sandbox).configure(|settings| settings.reply_delay = 2 * SECOND);
    tokio::time::sleep(SECOND).await;
    assert!(client.ledger().status().await.unwrap().waiting > 0);
    let queued = simulation.sandbox.stats().queued;
    client.interrupt(MINUTE).await.unwrap();
    assert_eq!(simulation.sandbox.stats().queued, queued);
    assert_eq!(batch.await.unwrap().done, queued);
    assert_eq!(client.ledger().status().await.unwrap().under_way, 0);
}

#[tokio::test(start_paused = true)]
async fn a_202_does_not_wait_for_a_settlement_that_came_before_it() {
    let (simulation, client, _) = fast_line().await;
    assert_eq!(run_batch(&client, "warm", 50, 0).await, Tally::all_done(50));
    (simulation.sandbox).configure(|settings| settings.reply_delay = Duration::from_millis(50));
    simulation.sandbox.script([Plan::succeed().before_reply()]);
    let began = Instant::now();
    assert_eq!(run_batch(&client, "row", 1, 0).await, Tally::all_done(1));
    let took = began.elapsed();
    assert!(
        took < Duration::from_millis(200),
        "{took:?} of simulated time"
    );
}
