//! What a client does with what a dead one left.

use std::time::Duration;

use mapier_commands::{Command, Reason, Stage, Verdict};
use mapier_sandbox::Plan;

use crate::support::{DAY, Fault, TestEnv, When, closed, ready, settle, text, until};

on_every_database!(
    a_restart_finishes_every_stage_without_waiting_for_its_old_lease,
    a_day_later_nothing_is_resent_and_nothing_stays_open,
    a_batch_resumed_a_day_later_sends_only_what_was_never_attempted,
    a_clock_that_was_set_back_does_not_reopen_the_window,
    a_client_that_does_not_recover_finishes_only_its_own_keys,
    a_running_worker_takes_over_from_one_that_dies,
    a_frozen_worker_does_not_post_what_another_has_closed_as_never_queued,
    a_frozen_worker_does_not_post_after_the_window,
);

const KEYS: [&str; 3] = ["queued", "attempted", "recorded"];

/// Leaves one command in each open stage. The first two have reached Mapier and are not settled.
async fn crash(env: &TestEnv) {
    let killable = env.killable(|builder| builder).await;
    env.sandbox
        .script([Plan::succeed().hold(), Plan::succeed().hold().stall_reply()]);
    let mut handles = Vec::new();
    for key in KEYS {
        handles.push(killable.client.send(key, text(key)).await.unwrap());
    }
    handles[0].accepted().await.unwrap();
    env.sandbox.wait_until(|stats| stats.queued == 2).await;
    killable.kill().await;
}

async fn assert_all_are_done(env: &TestEnv, client: &mapier_commands::Client) {
    env.sandbox.wait_until(|stats| stats.queued == 3).await;
    for key in &KEYS[..2] {
        env.sandbox.settle(key, &Plan::succeed());
    }
    for key in KEYS {
        assert_eq!(
            (
                closed(client, key).await.verdict(),
                env.sandbox.sent_with_text(key)
            ),
            (Some(Verdict::Done), 1)
        );
    }
}

async fn a_restart_finishes_every_stage_without_waiting_for_its_old_lease(env: TestEnv) {
    crash(&env).await;
    let client = ready(env.builder().await.recover(false)).await;
    assert_eq!(
        [
            client.recover().await.unwrap().len(),
            client.recover().await.unwrap().len()
        ],
        [3, 0]
    );
    assert_all_are_done(&env, &client).await;
}

async fn a_day_later_nothing_is_resent_and_nothing_stays_open(env: TestEnv) {
    crash(&env).await;
    env.advance_clock(DAY);
    let client = env.client().await;
    for (key, verdict) in
        KEYS.into_iter()
            .zip([Verdict::Unknown, Verdict::Unknown, Verdict::NotDone])
    {
        assert_eq!(closed(&client, key).await.verdict(), Some(verdict));
    }
    assert_eq!(
        (
            closed(&client, "recorded").await.reason(),
            env.sandbox.stats().posts
        ),
        (Some(&Reason::Stale), 2)
    );
}

async fn a_batch_resumed_a_day_later_sends_only_what_was_never_attempted(env: TestEnv) {
    crash(&env).await;
    env.advance_clock(DAY);
    env.sandbox.forget_keys();
    let client = ready(env.builder().await.recover(false)).await;
    for (key, verdict) in KEYS
        .into_iter()
        .zip([Verdict::Unknown, Verdict::Unknown, Verdict::Done])
    {
        assert_eq!(settle(&client, key).await.verdict(), verdict);
    }
    assert_eq!(env.sandbox.stats().posts, 3);
}

async fn a_clock_that_was_set_back_does_not_reopen_the_window(env: TestEnv) {
    crash(&env).await;
    env.set_clock_back(DAY);
    assert_eq!(
        closed(&env.client().await, "attempted").await.verdict(),
        Some(Verdict::Unknown)
    );
    assert_eq!(env.sandbox.stats().posts, 2);
}

async fn a_client_that_does_not_recover_finishes_only_its_own_keys(env: TestEnv) {
    crash(&env).await;
    let client = ready(env.builder().await.recover(false)).await;
    assert_eq!(settle(&client, "own").await.verdict(), Verdict::Done);
    client.shutdown(crate::support::LONG).await.unwrap();
    assert_eq!(
        (
            client.entry("recorded").await.unwrap().unwrap().stage(),
            env.sandbox.stats().posts
        ),
        (Stage::Recorded, 3)
    );
}

async fn a_running_worker_takes_over_from_one_that_dies(env: TestEnv) {
    let survivor = env.client().await;
    crash(&env).await;
    assert_all_are_done(&env, &survivor).await;
}

async fn a_frozen_worker_does_not_post_what_another_has_closed_as_never_queued(env: TestEnv) {
    let frozen = env.killable(|builder| builder).await;
    frozen
        .injector
        .arm(0, "hello", When::AfterCommit, Fault::Freeze);
    let sending = tokio::spawn({
        let client = frozen.client.clone();
        async move {
            client
                .send("k", Command::text("c", "hello"))
                .await
                .unwrap()
                .settled()
                .await
                .unwrap()
        }
    });
    until(|| frozen.injector.injected_fault().is_some()).await;
    env.advance_clock(DAY);
    assert_eq!(
        closed(&env.client().await, "k").await.verdict(),
        Some(Verdict::NotDone)
    );
    frozen.injector.thaw();
    assert_eq!(
        (sending.await.unwrap().verdict(), env.sandbox.stats().posts),
        (Verdict::NotDone, 0)
    );
}

async fn a_frozen_worker_does_not_post_after_the_window(env: TestEnv) {
    let window = Duration::from_millis(500);
    let frozen = env.killable(|builder| builder.resend_window(window)).await;
    frozen
        .injector
        .arm(0, "attempted", When::AfterCommit, Fault::Freeze);
    let handle = frozen.client.send("k", text("k")).await.unwrap();
    until(|| frozen.injector.injected_fault().is_some()).await;
    tokio::time::sleep(window).await;
    env.advance_clock(DAY);
    assert_eq!(
        closed(&env.client().await, "k").await.verdict(),
        Some(Verdict::Unknown),
        "its attempt is on record"
    );
    frozen.injector.thaw();
    assert_eq!(
        (
            handle.settled().await.unwrap().verdict(),
            env.sandbox.stats().posts
        ),
        (Verdict::Unknown, 0)
    );
}
