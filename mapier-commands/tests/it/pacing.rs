//! Sending at the line's pace, on simulated time and with default settings.

use futures_util::future::join_all;
use mapier_commands::{Command, Verdict};
use mapier_sandbox::Plan;
use tokio::time::{Instant, sleep};

use crate::support::simulation::{MINUTE, SECOND, Simulation, Tally, rows, run_batch};

#[tokio::test(start_paused = true)]
async fn a_batch_keeps_a_line_of_any_rate_busy_and_expires_nothing() {
    for (rate, count) in [(0.1, 40), (1.0, 300), (5.0, 600), (50.0, 2000)] {
        let simulation = Simulation::with_line(rate);
        assert_eq!(
            simulation.send_batch("row", count, 0).await,
            Tally::all_done(count)
        );
        simulation.assert_line_was_busy_and_sent(count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_that_falls_from_20_to_2_a_second_and_recovers_expires_nothing() {
    let simulation = Simulation::with_line(20.0);
    let changes = async {
        for rate in [2.0, 20.0] {
            sleep(MINUTE).await;
            simulation
                .sandbox
                .configure(|settings| settings.line_rate = Some(rate));
        }
    };
    tokio::join!(simulation.send_batch("row", 2000, 0), changes);
    simulation.assert_line_was_busy_and_sent(2000);
}

#[tokio::test(start_paused = true)]
async fn four_batches_share_one_window() {
    for (rate, count) in [(1.0, 60), (50.0, 500)] {
        let simulation = Simulation::with_line(rate);
        join_all(["a", "b", "c", "d"].map(|name| simulation.send_batch(name, count, 0))).await;
        simulation.assert_line_was_busy_and_sent(4 * count);
    }
}

#[tokio::test(start_paused = true)]
async fn fifty_single_sends_at_once_share_one_window() {
    let simulation = Simulation::with_line(1.0);
    join_all((0..50).map(async |number| simulation.send_once(&format!("{number}")).await)).await;
    simulation.assert_line_was_busy_and_sent(50);
}

#[tokio::test(start_paused = true)]
async fn calls_of_send_wait_as_long_as_the_line_is_sending() {
    let simulation = Simulation::with_line(5.0);
    let client = simulation
        .builder()
        .stale_after(MINUTE)
        .connect()
        .await
        .unwrap();
    let send = async |(key, command): (String, _)| {
        client
            .send(&key, command)
            .await?
            .settled()
            .await
            .map_err(Into::into)
    };
    let outcomes: Vec<Result<_, mapier_commands::Error>> =
        join_all(rows("call", 2000).map(send)).await;
    assert!(
        outcomes
            .into_iter()
            .all(|outcome| outcome.unwrap().verdict() == Verdict::Done)
    );
    simulation.assert_line_was_busy_and_sent(2000);
}

#[tokio::test(start_paused = true)]
async fn a_line_that_takes_8_s_over_each_but_many_at_once_is_kept_busy() {
    let simulation = Simulation::with_line(20.0);
    simulation
        .sandbox
        .configure(|settings| settings.settle_delay = 8 * SECOND);
    let measure = async {
        sleep(MINUTE).await;
        let before = simulation.sandbox.stats().sent;
        sleep(MINUTE).await;
        simulation.sandbox.stats().sent - before
    };
    let (tally, in_second_minute) = tokio::join!(simulation.send_batch("row", 2500, 0), measure);
    assert_eq!(tally, Tally::all_done(2500));
    assert!(in_second_minute >= 1140, "{in_second_minute} of 1,200");
}

#[tokio::test(start_paused = true)]
async fn a_line_whose_latency_grows_is_soon_kept_busy_again() {
    let simulation = Simulation::with_line(10.0);
    let measure = async {
        sleep(20 * SECOND).await;
        simulation
            .sandbox
            .configure(|settings| settings.settle_delay = 8 * SECOND);
        sleep(2 * MINUTE).await;
        let before = simulation.sandbox.stats().sent;
        sleep(30 * SECOND).await;
        simulation.sandbox.stats().sent - before
    };
    let (tally, in_half_a_minute) = tokio::join!(simulation.send_batch("row", 1500, 0), measure);
    assert_eq!(tally, Tally::all_done(1500));
    assert!(in_half_a_minute >= 270, "{in_half_a_minute} of 300");
}

#[tokio::test(start_paused = true)]
async fn a_single_message_goes_ahead_of_a_batch_in_another_process_or_its_own() {
    let simulation = Simulation::with_line(1.0);
    let client = simulation.client().await;
    let singles = async {
        for round in 0..5 {
            let began = Instant::now();
            assert_eq!(
                simulation.send_once(&format!("other {round}")).await,
                Verdict::Done
            );
            assert!(began.elapsed() < 10 * SECOND, "{:?}", began.elapsed());

            // Rows of the batch wait for this conversation too.
            let began = Instant::now();
            let own = client
                .send(&format!("own {round}"), Command::text("c90", "now"))
                .await
                .unwrap();
            assert_eq!(own.settled().await.unwrap().verdict(), Verdict::Done);
            assert!(began.elapsed() < 10 * SECOND, "{:?}", began.elapsed());
        }
    };
    tokio::join!(run_batch(&client, "row", 100, 0), singles);
    simulation.assert_line_was_busy_and_sent(110);
}

#[tokio::test(start_paused = true)]
async fn lost_settlements_do_not_block_the_window() {
    let simulation = Simulation::with_line(5.0);
    simulation.sandbox.configure(|settings| {
        settings.mix = vec![(9, Plan::succeed()), (1, Plan::succeed().lose_frame())];
    });
    let tally = simulation.send_batch("row", 600, 0).await;
    assert!(tally.not_done == 0 && tally.unknown > 30, "{tally:?}");
    simulation.assert_line_was_busy_and_sent(600);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_rate_and_a_largest_window_are_kept() {
    let simulation = Simulation::with_line(50.0);
    let client = simulation
        .builder()
        .rate(30, MINUTE)
        .connect()
        .await
        .unwrap();
    run_batch(&client, "slow", 31, 0).await;
    let posts = simulation.sandbox.command_requests();
    let length = posts[30].at.checked_sub(posts[0].at).unwrap();
    assert!((59 * SECOND..61 * SECOND).contains(&length), "{length:?}");

    simulation
        .sandbox
        .configure(|settings| settings.settle_delay = SECOND);
    let client = simulation
        .builder()
        .batch_window(3)
        .connect()
        .await
        .unwrap();
    let watch = async {
        for _ in 0..100 {
            sleep(SECOND / 10).await;
            assert!(simulation.under_way() <= 3);
        }
    };
    tokio::join!(run_batch(&client, "narrow", 40, 0), watch);
}
