//! The response stream's idle timeout, and its gaps, against a sandbox with a quiet account.

use std::time::Duration;

use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox, Settings};
use mapier_stream::{
    Account, Cause, Connector, Policy, ResponseEvent, ResponseStream, ResponseStreamBuilder,
    Timeout,
};
use tokio::time::{sleep, timeout};

use crate::{millis, secs};

fn sandbox(heartbeat: Duration) -> (Sandbox, ResponseStreamBuilder) {
    let mut settings = Settings::default();
    (settings.heartbeat, settings.open_delay) = (Some(heartbeat), millis(300));
    let sandbox = Sandbox::in_memory(settings);
    let dialer = sandbox.dialer();
    let connector =
        Connector::builder().dialer(move |_, _| std::future::ready(Ok(dialer.connect())));
    let account = Account::new(&sandbox.url(), API_KEY).unwrap();
    let builder = ResponseStream::builder(&account.with_connector(connector.build()));
    (sandbox, builder)
}

/// Takes the events that are waiting, and returns the number of gaps and each idle timeout.
async fn gaps_and_timeouts(stream: &mut ResponseStream) -> (usize, Vec<Duration>) {
    let (mut gaps, mut timeouts) = (0, Vec::new());
    while let Ok(event) = timeout(millis(1), stream.next()).await {
        match event.unwrap() {
            ResponseEvent::Gap(_) => gaps += 1,
            ResponseEvent::LaneDown(down) => {
                if let Cause::TimedOut(Timeout::Idle(limit)) = down.cause {
                    timeouts.push(limit);
                }
            }
            _ => {}
        }
    }
    (gaps, timeouts)
}

#[tokio::test(start_paused = true)]
async fn an_hour_without_an_outage_has_no_gap() {
    for heartbeat in [15, 60, 90, 120] {
        for (max_age, cuts) in [(None, 0), (Some(secs(30)), 0), (None, 24)] {
            let (sandbox, builder) = sandbox(secs(heartbeat));
            sandbox.configure(|settings| settings.max_age = max_age);
            let mut stream = builder.start().unwrap();
            for _ in 0..cuts {
                sleep(secs(130)).await;
                assert!(sandbox.drop_stream());
            }
            sleep(secs(3600 - 130 * cuts)).await;
            let found = gaps_and_timeouts(&mut stream).await;
            assert_eq!(
                found,
                (0, vec![]),
                "{heartbeat} s, {max_age:?}, {cuts} cuts"
            );
        }
    }
}

/// How long a lane may be silent, once the stream has seen five minutes of this heartbeat.
async fn idle_timeout(
    heartbeat: u64,
    configure: impl FnOnce(ResponseStreamBuilder) -> ResponseStreamBuilder,
) -> u64 {
    let (sandbox, builder) = sandbox(secs(heartbeat));
    let mut stream = configure(builder).start().unwrap();
    sleep(secs(300)).await;
    sandbox.streams()[0].stall();
    sleep(secs(400)).await;
    gaps_and_timeouts(&mut stream).await.1[0].as_secs()
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_is_two_heartbeats_within_60_and_150_seconds() {
    for (heartbeat, expected) in [(1, 60), (15, 60), (45, 90), (120, 150)] {
        assert_eq!(idle_timeout(heartbeat, |it| it).await, expected);
    }
    assert_eq!(
        idle_timeout(45, |it| it.policy(Policy::default())).await,
        90
    );
}

#[tokio::test(start_paused = true)]
async fn the_callers_idle_timeout_is_kept() {
    for seconds in [50, 300] {
        let mut policy = Policy::default();
        policy.idle_timeout = Some(secs(seconds));
        assert_eq!(idle_timeout(45, |it| it.policy(policy)).await, seconds);
    }
    assert_eq!(
        idle_timeout(45, |it| it.idle_timeout(Some(secs(60)))).await,
        60
    );
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_that_slows_down_costs_one_reconnect_and_no_gap() {
    let (sandbox, builder) = sandbox(secs(3600));
    let mut stream = builder.start().unwrap();
    for period in [15, 120] {
        for _ in 0..20 {
            sleep(secs(period)).await;
            sandbox.emit_raw(": ping\n\n");
        }
        sandbox.configure(|settings| settings.heartbeat = None);
    }
    assert_eq!(gaps_and_timeouts(&mut stream).await, (0, vec![secs(60)]));
}

#[tokio::test(start_paused = true)]
async fn frequent_events_are_not_taken_for_a_quick_heartbeat() {
    let (sandbox, builder) = sandbox(secs(120));
    let mut stream = builder.start().unwrap();
    for _ in 0..100 {
        sleep(secs(1)).await;
        sandbox.inbound(CONVERSATION, "hello");
    }
    sleep(secs(600)).await;
    assert_eq!(gaps_and_timeouts(&mut stream).await, (0, vec![]));
}

/// The client sees the same bytes whether or not the lanes had stalled, so it must report both.
#[tokio::test(start_paused = true)]
async fn two_cuts_with_no_byte_between_them_are_a_gap() {
    let (sandbox, builder) = sandbox(secs(120));
    let mut stream = builder.start().unwrap();
    sleep(secs(130)).await;
    sandbox.stall_streams();
    sandbox.inbound(CONVERSATION, "lost");
    for _ in 0..2 {
        sandbox.drop_stream();
        sleep(secs(10)).await;
    }
    assert_eq!(gaps_and_timeouts(&mut stream).await.0, 1);
}
