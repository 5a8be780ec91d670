//! What a batch says while it runs, and at its end.

use mapier_sandbox::{Plan, Refusal};

use crate::batch::{BATCH, write_rows};
use crate::run::{Running, sandbox};

#[tokio::test]
async fn the_summary_counts_by_cause_and_gives_the_commands_to_run_next() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 6, 1);
    sandbox.script([
        Plan::refuse(Refusal::new(422)),
        Plan::settle("expired"),
        Plan::settle("expired"),
        Plan::settle("failed").error_code("some_code"),
        Plan::settle("ambiguous"),
    ]);
    let finished = user
        .run(&[&BATCH[..], &["--ledger", "my ledger"]].concat())
        .await;
    finished
        .says("1 done, 4 not done, 1 unknown\n  2 not done: expired")
        .says("\n  1 not done: failed (some_code)\n")
        .says("\n  1 not done: Mapier refused it (HTTP 422)\n")
        .says("\n  1 unknown: ambiguous")
        .says("2 rows failed for a temporary cause")
        .says(" send --batch rows.csv --ledger 'my ledger' --retry\n")
        .says(" ledger list --verdict unknown --ledger 'my ledger'\n")
        .exits(4);
}

#[tokio::test]
async fn a_batch_that_is_done_suggests_nothing() {
    let (_sandbox, user) = sandbox().await;
    write_rows(&user, 2, 1);
    let finished = user.run(&BATCH).await;
    assert!(
        finished.stderr.ends_with("2 done, 0 not done, 0 unknown\n"),
        "{finished:?}"
    );
}

#[tokio::test]
async fn the_command_that_a_stopped_batch_prints_finishes_it() {
    let (sandbox, user) = sandbox().await;
    user.file(
        "Zoë's $list.csv",
        "Order no,conversation,text\n1,c,a\n2,c,b",
    );
    sandbox.configure(|settings| settings.refuse_streams = Some(Refusal::new(503)));
    let mut batch = user.start(&[
        "send",
        "--batch",
        "Zoë's $list.csv",
        "--column",
        "key=Order no",
    ]);
    let paused = batch.note("0/2 rows: paused: no lane is up").await;
    assert!(paused.contains("503"), "{paused}");
    batch.signal("INT");
    batch.note("The same command resumes").await;
    let command = batch.note(" send ").await;
    batch.finish().await.exits(4);

    sandbox.configure(|settings| settings.refuse_streams = None);
    let resumed = Running::start(user.program("sh").args(["-c", &command]));
    assert_eq!(resumed.finish().await.exits(0).len(), 2);
}

#[tokio::test]
async fn no_rerun_is_suggested_for_a_ledger_in_memory() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 2, 1);
    sandbox.script([Plan::settle("expired")]);
    let finished = user
        .run(&[&BATCH[..], &["--ledger", "memory"]].concat())
        .await;
    finished.says("would send every row again").exits(3);
    assert!(!finished.stderr.contains("--retry"), "{finished:?}");
}

#[tokio::test]
async fn a_log_gets_the_rate_of_this_runs_rows_and_the_time_left() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 100, 10);
    user.run(&BATCH).await.exits(0);
    write_rows(&user, 103, 10);
    sandbox.script([Plan::succeed().hold()]);
    let mut batch = user.start(&BATCH);
    // With the earlier run's rows, it would be rows a second.
    let line = batch.note("102/103 rows: ").await;
    assert!(
        line.contains(" rows/min, ") && line.contains(" left; 102 done"),
        "{line}"
    );
}
