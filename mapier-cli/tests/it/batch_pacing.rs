//! A batch on a line that is slow or away, with default settings.

use std::time::Duration;

use mapier_sandbox::{Line, Plan};

use crate::batch::{BATCH, write_rows};
use crate::run::sandbox;
use crate::serve::serve;

#[tokio::test]
async fn a_slow_line_expires_nothing_and_a_single_send_overtakes_the_batch() {
    let (sandbox, user) = sandbox().await;
    // The expiry is shortened so that a flood would meet it within the test.
    sandbox.configure(|settings| {
        settings.line_rate = Some(10.0);
        settings.expire_after = Duration::from_secs(8);
    });
    write_rows(&user, 140, 140);
    let batch = user.start(&BATCH);
    sandbox.wait_until(|stats| stats.sent >= 10).await;
    let single = ["send", "--conversation", "c139", "--key", "single", "Hi"];
    user.run(&single).await.exits(0);
    assert_eq!(batch.finish().await.exits(0).len(), 140);
    assert_eq!((sandbox.stats().expired, sandbox.stats().sent), (0, 141));
    assert_ne!(sandbox.commands().last().unwrap().key, "single");
}

#[tokio::test]
async fn ctrl_c_leaves_no_row_unknown_and_only_the_same_command_sends_the_rest() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.line_rate = Some(5.0));
    write_rows(&user, 120, 40);
    let batch = user.start(&BATCH);
    sandbox.wait_until(|stats| stats.sent >= 8).await;
    batch.signal("INT");
    let stopped = batch.finish().await;
    let lines = stopped
        .says(" under way")
        .says("0 not done, 0 unknown")
        .exits(4);
    let left = sandbox.stats().posts;
    assert!(
        left == lines.len() && left < 120,
        "{left} left: {stopped:?}"
    );

    sandbox.configure(|settings| settings.line_rate = None);
    let _worker = serve(&user, &[]).await;
    assert!(user.run(&["ledger", "recover"]).await.exits(0).is_empty());
    // A row that the worker does send shows that it has looked for work.
    user.file("other.csv", "key,conversation,text\nother,c0,Hi");
    let other = [
        "send",
        "--batch",
        "other.csv",
        "--detach",
        "--name",
        "other",
    ];
    user.run(&other).await.exits(0);
    user.until(&["ledger", "show", "other"], |lines| {
        lines[0]["verdict"] == "done"
    })
    .await;
    assert_eq!(sandbox.stats().posts, left + 1);

    sandbox.forget_keys();
    assert_eq!(user.run(&BATCH).await.exits(0).len(), 120);
    assert_eq!(sandbox.stats().posts, 121);
}

#[tokio::test]
async fn retry_sends_what_expired_while_the_line_was_offline_and_the_key_then_says_done() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| {
        settings.line = Line::Offline;
        settings.expire_after = Duration::from_millis(500);
    });
    write_rows(&user, 40, 40);
    let mut batch = user.start(&BATCH);
    batch.note("paused: the line let a command expire").await;
    sandbox.configure(|settings| {
        settings.line = Line::Online;
        settings.expire_after = Duration::from_secs(30);
    });
    let first = batch.finish().await;
    first.says("Sending goes on").says("add --retry").exits(3);
    let expired = sandbox.stats().expired;
    assert!(expired < 20, "{expired}");
    user.run(&BATCH).await.exits(3);
    assert_eq!(sandbox.stats().posts, 40);

    let lines = user
        .run(&[&BATCH[..], &["--retry"]].concat())
        .await
        .exits(0);
    let retried: Vec<_> = lines.iter().filter(|line| line["tries"] == 2).collect();
    assert_eq!((retried.len(), sandbox.stats().sent), (expired, 40));
    let key = retried[0]["key"].as_str().unwrap();
    let shown = user.run(&["ledger", "show", key]).await.exits(0);
    assert_eq!(shown[0]["verdict"], "done");
    user.run(&BATCH).await.exits(0);
    assert_eq!(sandbox.stats().posts, 40 + expired);
}

#[tokio::test]
async fn a_row_is_retried_three_times_in_one_run_and_an_unknown_one_never() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 2, 1);
    sandbox.script([Plan::settle("ambiguous")]);
    sandbox.configure(|settings| settings.mix = vec![(1, Plan::settle("expired"))]);
    let mut lines = user
        .run(&[&BATCH[..], &["--retry"]].concat())
        .await
        .exits(4);
    lines.sort_by_key(|line| line["key"].to_string());
    assert_eq!([&lines[0]["tries"], &lines[1]["tries"]], [1, 4]);
    assert_eq!(sandbox.stats().posts, 5);
}

#[tokio::test]
async fn a_rate_holds_a_batch_back_on_a_line_that_could_take_more() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 5, 5);
    let mut batch = user.start(&[&BATCH[..], &["--rate", "1/h"]].concat());
    batch.line().await;
    batch.signal("INT");
    batch.finish().await.says("4 rows unfinished").exits(4);
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn cancelling_a_running_batch_also_stops_the_rows_that_it_has_not_recorded() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.line_rate = Some(10.0));
    write_rows(&user, 3000, 50);
    let batch = user.start(&[&BATCH[..], &["--name", "sale"]].concat());
    let cancel = async {
        sandbox.wait_until(|stats| stats.sent >= 5).await;
        user.run(&["ledger", "cancel", "--batch", "sale"])
            .await
            .exits(0)
    };
    let (finished, counts) = tokio::join!(batch.finish(), cancel);
    let rows = finished
        .says("not done: it was cancelled")
        .exits(if counts[0]["stopped"] == 0 { 3 } else { 4 });
    assert_eq!(rows.len(), 3000);
    let [stopped, had_left] = ["stopped", "hadLeft"].map(|it| counts[0][it].as_u64().unwrap());
    let posts = sandbox.stats().posts as u64;
    assert!(posts <= stopped + had_left, "{posts} left: {counts:?}");
}
