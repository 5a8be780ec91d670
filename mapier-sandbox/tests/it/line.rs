//! The line and its outages, in memory and on simulated time.

use std::ops::Range;
use std::time::Duration;

use mapier_sandbox::{Line, Plan, Sandbox, Settings};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, advance, sleep};

use crate::client::{Stream, answer, ask_for_stream, post, send};

fn sandbox(change: impl FnOnce(&mut Settings)) -> Sandbox {
    let mut settings = Settings::default();
    (settings.heartbeat, settings.settle_delay) = (None, Duration::ZERO);
    change(&mut settings);
    Sandbox::in_memory(settings)
}

fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

async fn queue(sandbox: &Sandbox, keys: Range<usize>) {
    for key in keys {
        assert_eq!(send(sandbox, &key.to_string(), "hello").await.0, 202);
    }
}

/// The next settlements, each as its key, its status and the milliseconds since `start`.
async fn settlements(stream: &mut Stream, start: Instant, count: usize) -> Vec<String> {
    let mut all = Vec::new();
    for _ in 0..count {
        let frame = stream.data().await;
        let [key, status] = ["logicalActionId", "status"].map(|name| frame[name].as_str().unwrap());
        all.push(format!("{key} {status} {}", start.elapsed().as_millis()));
    }
    all
}

#[tokio::test(start_paused = true)]
async fn commands_take_the_line_in_turn_and_wait_for_their_settlements_together() {
    let sandbox = sandbox(|it| (it.line_rate, it.settle_delay) = (Some(50.0), millis(8000)));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    queue(&sandbox, 0..3).await;
    assert_eq!(
        settlements(&mut stream, start, 3).await,
        ["0 succeeded 8020", "1 succeeded 8040", "2 succeeded 8060"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rate_finer_than_the_timer_is_exact_even_when_the_timer_is_late() {
    let sandbox = sandbox(|it| it.line_rate = Some(1600.0));
    queue(&sandbox, 0..1000).await;
    sleep(millis(251)).await;
    advance(millis(250)).await;
    tokio::task::yield_now().await;
    assert_eq!(sandbox.stats().sent, 801);
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_applies_from_the_next_command() {
    let sandbox = sandbox(|it| it.line_rate = Some(20.0));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    queue(&sandbox, 0..3).await;
    sleep(millis(70)).await;
    sandbox.configure(|it| it.line_rate = Some(2.0));
    assert_eq!(
        settlements(&mut stream, start, 3).await[1..],
        ["1 succeeded 100", "2 succeeded 600"]
    );
}

#[tokio::test(start_paused = true)]
async fn what_has_waited_30_seconds_expires_then_and_is_never_sent() {
    let sandbox = sandbox(|it| it.line_rate = Some(0.05));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    queue(&sandbox, 0..3).await;
    assert_eq!(
        settlements(&mut stream, start, 3).await,
        ["0 succeeded 20000", "2 expired 30000", "1 succeeded 40000"]
    );
    sleep(millis(600_000)).await;
    assert_eq!((sandbox.stats().sent, sandbox.stats().expired), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn an_offline_line_expires_commands_and_sends_the_rest_at_its_rate_once_back() {
    let sandbox = sandbox(|it| (it.line, it.line_rate) = (Line::Offline, Some(1.0)));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    queue(&sandbox, 0..1).await;
    sleep(millis(20_000)).await;
    queue(&sandbox, 1..3).await;
    let expired = settlements(&mut stream, start, 1).await;
    assert_eq!(expired, ["0 expired 30000"]);
    sandbox.configure(|it| it.line = Line::Online);
    assert_eq!(
        settlements(&mut stream, start, 2).await,
        ["1 succeeded 31000", "2 succeeded 32000"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_paused_line_fails_waiting_and_new_commands_but_not_the_one_it_has_taken() {
    let sandbox = sandbox(|it| it.line_rate = Some(1.0));
    let mut stream = Stream::open(&sandbox).await;
    queue(&sandbox, 0..2).await;
    sandbox.configure(|it| it.line = Line::Paused);
    queue(&sandbox, 2..3).await;
    for _ in 0..2 {
        let frame = stream.data().await;
        assert_eq!(frame["status"], "failed");
        assert_eq!(frame["errorCode"], "outbound_paused");
    }
    assert_eq!(stream.data().await["logicalActionId"], "0");
    assert_eq!(sandbox.stats().sent, 1);
}

#[tokio::test(start_paused = true)]
async fn with_the_mac_away_streams_end_and_are_refused_and_commands_expire() {
    let sandbox = sandbox(|_| {});
    let mut stream = Stream::open(&sandbox).await;
    sandbox.configure(|it| it.line = Line::Away);
    assert_eq!(stream.block().await, Err("ended"));
    let (status, body) = answer(Ok(ask_for_stream(&sandbox).await)).await;
    assert_eq!(status, 404);
    assert_eq!(body["error"]["code"], "no_connector");
    queue(&sandbox, 0..1).await;
    sandbox.wait_until(|stats| stats.expired == 1).await;

    sandbox.configure(|it| it.line = Line::Online);
    Stream::open(&sandbox).await;
    assert_eq!(sandbox.stats().sent, 0);
}

#[tokio::test(start_paused = true)]
async fn plans_apply_on_a_line_and_a_held_or_settled_command_takes_no_turn() {
    let sandbox = sandbox(|it| it.line_rate = Some(1.0));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    sandbox.script([
        Plan::settle("failed").after(millis(5000)),
        Plan::succeed().hold(),
        Plan::succeed(),
        Plan::succeed().lose_reply(),
    ]);
    queue(&sandbox, 0..3).await;
    assert!(post(&sandbox, "3", "hello").await.is_err());
    sandbox.settle("2", &Plan::settle("cancelled"));
    assert_eq!(
        settlements(&mut stream, start, 3).await,
        ["2 cancelled 0", "3 succeeded 2000", "0 failed 6000"]
    );
    sleep(millis(600_000)).await;
    assert_eq!((sandbox.stats().settled, sandbox.stats().sent), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn usage_is_the_busy_share_from_the_first_command_to_the_last() {
    let sandbox = sandbox(|it| it.line_rate = Some(1.0));
    assert!(sandbox.line_usage().abs() < 1e-9);
    for keys in [0..2, 2..4] {
        sleep(millis(6000)).await;
        queue(&sandbox, keys).await;
    }
    sleep(millis(60_000)).await;
    assert!((sandbox.line_usage() - 0.5).abs() < 1e-9);
}

#[tokio::test(start_paused = true)]
async fn a_stream_beyond_the_budget_is_told_when_there_is_room() {
    let sandbox = sandbox(|it| it.stream_budget = Some(2));
    for _ in 0..2 {
        Stream::open(&sandbox).await;
        sleep(millis(10_250)).await;
    }
    for wait in [40, 10] {
        let refused = ask_for_stream(&sandbox).await;
        assert_eq!(refused.status(), 429);
        assert_eq!(refused.headers()["retry-after"], wait.to_string());
        sleep(Duration::from_secs(wait)).await;
        Stream::open(&sandbox).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reply_does_not_delay_its_command() {
    let sandbox = sandbox(|it| it.reply_delay = millis(700));
    let (mut stream, start) = (Stream::open(&sandbox).await, Instant::now());
    let ((), settled) = tokio::join!(queue(&sandbox, 0..1), settlements(&mut stream, start, 1));
    assert_eq!(settled, ["0 succeeded 0"]);
    assert_eq!(start.elapsed(), millis(700));
}

#[tokio::test(start_paused = true)]
async fn a_dialer_that_outlives_its_sandbox_gets_closed_connections() {
    let dialer = sandbox(|_| {}).dialer();
    assert_eq!(dialer.connect().read(&mut [0]).await.unwrap(), 0);
}
