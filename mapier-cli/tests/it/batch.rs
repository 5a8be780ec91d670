//! `mapier send --batch`: however often it runs, each row goes out once.

use std::fmt::Write;
use std::time::Duration;

use mapier_sandbox::{Plan, Refusal};
use serde_json::json;

use crate::run::{Running, User, sandbox};

pub(crate) const BATCH: [&str; 3] = ["send", "--batch", "rows.csv"];

pub(crate) fn write_rows(user: &User, count: usize, conversations: usize) {
    let mut file = "key,conversation,text\n".to_owned();
    for row in 0..count {
        writeln!(file, "k{row},c{},text {row}", row % conversations).unwrap();
    }
    user.file("rows.csv", file);
}

#[tokio::test]
async fn a_batch_prints_a_line_for_each_row_and_exits_with_the_highest_status() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 30, 1);
    sandbox.script([Plan::settle("ambiguous"), Plan::settle("failed")]);
    for _ in 0..2 {
        let finished = user.run(&BATCH).await;
        let lines = finished.says("28 done, 1 not done, 1 unknown").exits(4);
        assert_eq!(lines.len(), 30);
    }
    let posted: Vec<_> = sandbox.commands().into_iter().map(|c| c.key).collect();
    let in_order: Vec<_> = (0..30).map(|row| format!("k{row}")).collect();
    assert_eq!((posted, sandbox.stats().posts), (in_order, 30));
}

#[tokio::test]
async fn a_finished_batch_sends_nothing_after_forgotten_keys_a_prune_or_a_new_api_key() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 50, 10);
    user.run(&BATCH).await.exits(0);
    sandbox.forget_keys();
    assert_eq!(user.run(&BATCH).await.exits(0).len(), 50);

    let pruned = user.run(&["ledger", "prune", "--older-than", "0s"]).await;
    assert_eq!(pruned.exits(0), [json!({ "pruned": 50 })]);
    assert_eq!(user.run(&BATCH).await.exits(0).len(), 50);

    sandbox.configure(|settings| settings.api_keys = vec!["new-key".to_owned()]);
    let mut renewed = user.command(&BATCH);
    renewed.env("MAPIER_API_KEY", "new-key");
    let refused = Running::start(&mut renewed).finish().await;
    refused.says("row 2").exits(1);
    let advice = refused.stderr.split_once("MAPIER_ACCOUNT=").unwrap().1;
    renewed.env("MAPIER_ACCOUNT", advice.split_once(';').unwrap().0);
    assert_eq!(
        Running::start(&mut renewed).finish().await.exits(0).len(),
        50
    );
    assert_eq!(sandbox.stats().posts, 50);
}

#[tokio::test]
async fn ctrl_c_leaves_a_batch_that_the_same_command_finishes() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1500, 100);
    // Each of these holds its reply for a while, so the batch is far from its end at the signal.
    sandbox.configure(|settings| settings.mix = vec![(1, Plan::succeed().before_reply())]);
    let mut first = user.start(&[&BATCH[..], &["--concurrency", "4"]].concat());
    first.line().await;
    first.signal("INT");
    first
        .finish()
        .await
        .says("The same command resumes")
        .exits(4);
    assert!(sandbox.stats().queued < 1500);

    sandbox.configure(|settings| settings.mix.clear());
    sandbox.forget_keys();
    assert_eq!(user.run(&BATCH).await.exits(0).len(), 1500);
    assert_eq!((sandbox.stats().posts, sandbox.stats().sent), (1500, 1500));
}

#[tokio::test]
async fn a_killed_batch_resumes_with_no_row_sent_twice_and_no_false_verdict() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 300, 20);
    sandbox.configure(|settings| settings.settle_delay = Duration::from_millis(50));
    let mut first = user.start(&BATCH);
    sandbox.wait_until(|stats| stats.queued >= 40).await;
    first.child.kill().await.unwrap();

    let second = user.run(&[&BATCH[..], &["--timeout", "3s"]].concat()).await;
    assert_eq!(second.stdout.lines().count(), 300);
    assert!(!second.stdout.contains("not_done"), "{second:?}");
    sandbox.wait_until(|stats| stats.sent == 300).await;
    assert_eq!(sandbox.stats().queued, 300);
}

#[tokio::test]
async fn one_bad_row_keeps_every_row_from_being_sent() {
    let (sandbox, user) = sandbox().await;
    user.file("rows.csv", "key,conversation,text\na,c,1\nb,c,2\na,c,3\n");
    let repeated = user.run(&BATCH).await;
    assert!(repeated.says("row 4: the key \"a\"").exits(1).is_empty());

    let earlier = ["send", "--conversation", "c", "--key", "b", "other"];
    user.run(&earlier).await.exits(0);
    user.file("rows.csv", "key,conversation,text\na,c,1\nb,c,2\n");
    user.run(&BATCH).await.says("row 3: the key \"b\"").exits(1);
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn a_dry_run_touches_neither_the_server_nor_the_ledger() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    let dry_run = [&BATCH[..], &["--dry-run"]].concat();
    let planned = json!({
        "key": "k0", "action": "send", "verdict": null, "conversation": "c0", "text": "text 0",
    });
    assert_eq!(user.run(&dry_run).await.exits(0), [planned]);
    assert_eq!(sandbox.server().sockets_accepted(), 0);
    assert!(!user.home().join("data").exists());

    user.run(&BATCH).await.exits(0);
    write_rows(&user, 2, 1);
    let lines = user.run(&dry_run).await.exits(0);
    assert_eq!([&lines[0]["action"], &lines[1]["action"]], ["skip", "send"]);
}

#[tokio::test]
async fn a_bad_api_key_ends_a_batch_with_an_error() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 3000, 10);
    sandbox.configure(|settings| settings.api_keys = vec!["other".to_owned()]);
    user.run(&BATCH).await.says("check MAPIER_API_KEY").exits(1);
}

#[tokio::test]
async fn json_lines_can_come_through_standard_input() {
    let (sandbox, user) = sandbox().await;
    let row = json!({ "key": 7, "conversation": "c", "text": "line\n\u{1b}[2J \"=1\"" });
    let file = std::fs::File::open(user.file("rows", row.to_string())).unwrap();
    let mut command = user.command(&["send", "--batch", "-"]);
    Running::start(command.stdin(file)).finish().await.exits(0);
    assert_eq!(sandbox.command("7").unwrap().text.unwrap(), row["text"]);
}

#[tokio::test]
async fn two_processes_on_one_batch_both_print_every_row() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 200, 20);
    sandbox.script([Plan::succeed().lose_frame()]);
    let args = [&BATCH[..], &["--timeout", "3s"]].concat();
    let both = tokio::join!(user.run(&args), user.run(&args));
    assert_eq!([both.0.exits(4).len(), both.1.exits(4).len()], [200, 200]);
    assert_eq!(sandbox.stats().queued, 200);
}

#[tokio::test]
async fn a_row_that_met_a_bad_api_key_does_not_stop_a_later_run() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    sandbox.script([Plan::lose_request(), Plan::refuse(Refusal::new(401))]);
    user.run(&BATCH).await.exits(4);

    write_rows(&user, 20, 1);
    let finished = user.run(&[&BATCH[..], &["--window", "2"]].concat()).await;
    finished.says("19 done, 0 not done, 1 unknown").exits(4);
    assert!(!finished.stderr.contains("API key"), "{finished:?}");
}

#[tokio::test]
async fn a_verdict_that_changes_after_its_line_is_reported_and_sets_the_exit_status() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 2, 1);
    sandbox.script([Plan::settle("failed"), Plan::succeed().hold()]);
    let mut batch = user.start(&BATCH);
    assert_eq!(batch.line().await["verdict"], "not_done");
    sandbox.wait_until(|stats| stats.queued == 2).await;
    sandbox.settle("k0", &Plan::succeed());
    sandbox.settle("k1", &Plan::succeed());

    let finished = batch.finish().await;
    finished.says("k0 was printed as not done, and has since become done");
    assert_eq!(finished.says("2 done, 0 not done").exits(0).len(), 1);
}

#[tokio::test]
async fn a_ledger_that_fails_after_a_row_was_posted_gives_the_status_unknown() {
    let check = async |is_recovery: bool| {
        let (sandbox, user) = sandbox().await;
        write_rows(&user, 1, 1);
        let stalled = Plan::succeed().hold().stall_reply();
        sandbox.script([stalled.clone(), stalled]);
        let options = ["--ledger", "ledger.db", "--timeout", "3s"];
        let mut running = user.start(&[&BATCH[..], &options].concat());
        sandbox.wait_until(|stats| stats.posts == 1).await;
        if is_recovery {
            running.child.kill().await.unwrap();
            running = user.start(&[&["ledger", "recover"], &options[..]].concat());
            sandbox.wait_until(|stats| stats.posts == 2).await;
        }
        let ledger = rusqlite::Connection::open(user.home().join("ledger.db")).unwrap();
        let upgrade = "UPDATE mapier_meta SET value = '99' WHERE key = 'format'";
        assert_eq!(ledger.execute(upgrade, []).unwrap(), 1);
        running.finish().await.says("ledger.db").exits(4);
    };
    tokio::join!(check(false), check(true));
}

#[tokio::test]
async fn a_long_wait_is_explained() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    sandbox.script([Plan::succeed().hold(), Plan::succeed().hold()]);
    let mut batch = user.start(&BATCH);
    sandbox.wait_until(|stats| stats.queued == 1).await;
    let same_row = ["send", "--conversation", "c0", "--key", "k0", "text 0"];
    let mut elsewhere = user.start(&[&same_row[..], &["--ledger", "memory"]].concat());

    batch
        .note("0/1 rows: waiting for verdicts (Ctrl-C is safe")
        .await;
    elsewhere.note("Mapier knew this key").await;
    sandbox.settle("k0", &Plan::succeed());
    batch.finish().await.exits(0);
    assert_eq!(elsewhere.finish().await.exits(0)[0]["adopted"], true);
}
