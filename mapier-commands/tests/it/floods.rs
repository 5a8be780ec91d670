//! Floods of frames that concern no command of this client.

use std::time::Duration;

use mapier_commands::{Client, Event, Ledger, Verdict};
use mapier_sandbox::Plan;

use crate::support::{Backend, DAY, TestEnv, ready, settle, text, with_deadline};

async fn rows(env: &TestEnv, table: &str) -> usize {
    env.sql(&format!("SELECT count(*) FROM {table}")).await[0]
        .parse()
        .unwrap()
}

async fn flood_with_settlements(env: &TestEnv, numbers: std::ops::Range<usize>) {
    for number in numbers {
        env.sandbox.emit(
            "command",
            &format!(r#"{{"commandId":"stranger {number}","status":"succeeded"}}"#),
        );
        if number % 256 == 0 {
            env.sandbox.readers_ready().await;
        }
    }
}

#[tokio::test]
async fn unmatched_settlements_are_bounded_but_none_is_evicted_from_under_a_post() {
    with_deadline(async {
        let env = TestEnv::new(Backend::Sqlite).await;
        let client = ready(env.builder().await.lanes(1).request_timeout(DAY)).await;
        env.sandbox.script([Plan::succeed().stall_reply()]);
        client.send("early", text("early")).await.unwrap();
        env.sandbox.wait_until(|stats| stats.settled == 1).await;
        flood_with_settlements(&env, 0..12_000).await;
        let behind = client
            .send(
                "behind the flood",
                mapier_commands::Command::text("other", "hello"),
            )
            .await
            .unwrap();
        assert_eq!(behind.settled().await.unwrap().verdict(), Verdict::Done);

        // The stalled POST ends, and its resend is adopted.
        client.interrupt(Duration::ZERO).await.unwrap();
        let client = env.client().await;
        assert_eq!(settle(&client, "early").await.verdict(), Verdict::Done);

        flood_with_settlements(&env, 12_000..13_000).await;
        assert_eq!(settle(&client, "last").await.verdict(), Verdict::Done);
        assert!((9_990..10_510).contains(&rows(&env, "mapier_settlements").await));

        env.advance_clock(DAY);
        let _cleaner = env.client().await;
        env.until_sql("SELECT count(*) FROM mapier_settlements", &["0"])
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_client_that_only_sends_is_not_disturbed_by_100_000_inbound_messages() {
    with_deadline(async {
        let env = TestEnv::new(Backend::Sqlite).await;
        let client = ready(env.builder().await.lanes(1)).await;
        env.sandbox.script([Plan::succeed().hold()]);
        let handle = client.send("k", text("k")).await.unwrap();
        handle.accepted().await.unwrap();
        env.sandbox.inbound_burst(100_000).await;
        env.sandbox.settle("k", &Plan::succeed());
        assert_eq!(handle.settled().await.unwrap().verdict(), Verdict::Done);
        assert_eq!(
            (
                rows(&env, "mapier_items").await,
                env.sandbox.stats().streams_opened
            ),
            (0, 1)
        );
    })
    .await;
}

#[tokio::test]
async fn a_subscriber_that_never_reads_holds_up_no_verdict_and_is_told_what_it_missed() {
    with_deadline(async {
        let env = TestEnv::new(Backend::Memory).await;
        let client = ready(Client::builder(env.account(), Ledger::memory()).lanes(1)).await;
        let mut events = client.events();
        env.sandbox.inbound_burst(10_000).await;
        assert_eq!(settle(&client, "k").await.verdict(), Verdict::Done);
        assert!(matches!(
            events.next().await,
            Some(Event::Lagged { missed: 1809, .. })
        ));
    })
    .await;
}
