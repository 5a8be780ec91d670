//! What a client does with what a dead one left.

use std::time::Duration;

use mapier_commands::{Command, Reason, Stage, Verdict};
use mapier_sandbox::Plan;

use crate::support::{DAY, Fault, When, World, closed, ready, settle, text, until};

on_every_store!(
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
async fn crash(world: &World) {
    let mortal = world.mortal(|builder| builder).await;
    world
        .sandbox
        .script([Plan::succeed().hold(), Plan::succeed().hold().stall_reply()]);
    let mut handles = Vec::new();
    for key in KEYS {
        handles.push(mortal.client.send(key, text(key)).await.unwrap());
    }
    handles[0].accepted().await.unwrap();
    world.sandbox.wait_until(|stats| stats.queued == 2).await;
    mortal.kill().await;
}

async fn assert_all_are_done(world: &World, client: &mapier_commands::Client) {
    world.sandbox.wait_until(|stats| stats.queued == 3).await;
    for key in &KEYS[..2] {
        world.sandbox.settle(key, &Plan::succeed());
    }
    for key in KEYS {
        assert_eq!(
            (
                closed(client, key).await.verdict(),
                world.sandbox.sent_with_text(key)
            ),
            (Some(Verdict::Done), 1)
        );
    }
}

async fn a_restart_finishes_every_stage_without_waiting_for_its_old_lease(world: World) {
    crash(&world).await;
    let client = ready(world.builder().await.recover(false)).await;
    assert_eq!(
        [
            client.recover().await.unwrap().len(),
            client.recover().await.unwrap().len()
        ],
        [3, 0]
    );
    assert_all_are_done(&world, &client).await;
}

async fn a_day_later_nothing_is_resent_and_nothing_stays_open(world: World) {
    crash(&world).await;
    world.let_pass(DAY);
    let client = world.client().await;
    for (key, verdict) in
        KEYS.into_iter()
            .zip([Verdict::Unknown, Verdict::Unknown, Verdict::NotDone])
    {
        assert_eq!(closed(&client, key).await.verdict(), Some(verdict));
    }
    assert_eq!(
        (
            closed(&client, "recorded").await.reason(),
            world.sandbox.stats().posts
        ),
        (Some(&Reason::Stale), 2)
    );
}

async fn a_batch_resumed_a_day_later_sends_only_what_was_never_attempted(world: World) {
    crash(&world).await;
    world.let_pass(DAY);
    world.sandbox.forget_keys();
    let client = ready(world.builder().await.recover(false)).await;
    for (key, verdict) in KEYS
        .into_iter()
        .zip([Verdict::Unknown, Verdict::Unknown, Verdict::Done])
    {
        assert_eq!(settle(&client, key).await.verdict(), verdict);
    }
    assert_eq!(world.sandbox.stats().posts, 3);
}

async fn a_clock_that_was_set_back_does_not_reopen_the_window(world: World) {
    crash(&world).await;
    world.set_clock_back(DAY);
    assert_eq!(
        closed(&world.client().await, "attempted").await.verdict(),
        Some(Verdict::Unknown)
    );
    assert_eq!(world.sandbox.stats().posts, 2);
}

async fn a_client_that_does_not_recover_finishes_only_its_own_keys(world: World) {
    crash(&world).await;
    let client = ready(world.builder().await.recover(false)).await;
    assert_eq!(settle(&client, "own").await.verdict(), Verdict::Done);
    client.shutdown(crate::support::LONG).await.unwrap();
    assert_eq!(
        (
            client.entry("recorded").await.unwrap().unwrap().stage(),
            world.sandbox.stats().posts
        ),
        (Stage::Recorded, 3)
    );
}

async fn a_running_worker_takes_over_from_one_that_dies(world: World) {
    let survivor = world.client().await;
    crash(&world).await;
    assert_all_are_done(&world, &survivor).await;
}

async fn a_frozen_worker_does_not_post_what_another_has_closed_as_never_queued(world: World) {
    let frozen = world.mortal(|builder| builder).await;
    frozen.rig.arm(0, "hello", When::AfterCommit, Fault::Freeze);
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
    until(|| frozen.rig.struck().is_some()).await;
    world.let_pass(DAY);
    assert_eq!(
        closed(&world.client().await, "k").await.verdict(),
        Some(Verdict::NotDone)
    );
    frozen.rig.thaw();
    assert_eq!(
        (
            sending.await.unwrap().verdict(),
            world.sandbox.stats().posts
        ),
        (Verdict::NotDone, 0)
    );
}

async fn a_frozen_worker_does_not_post_after_the_window(world: World) {
    let window = Duration::from_millis(500);
    let frozen = world.mortal(|builder| builder.resend_window(window)).await;
    frozen
        .rig
        .arm(0, "attempted", When::AfterCommit, Fault::Freeze);
    let handle = frozen.client.send("k", text("k")).await.unwrap();
    until(|| frozen.rig.struck().is_some()).await;
    tokio::time::sleep(window).await;
    world.let_pass(DAY);
    assert_eq!(
        closed(&world.client().await, "k").await.verdict(),
        Some(Verdict::Unknown),
        "its attempt is on record"
    );
    frozen.rig.thaw();
    assert_eq!(
        (
            handle.settled().await.unwrap().verdict(),
            world.sandbox.stats().posts
        ),
        (Verdict::Unknown, 0)
    );
}
