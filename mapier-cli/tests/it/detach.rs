//! `send --batch --detach`: a campaign that a worker sends.

use std::fmt::Write;
use std::time::Duration;

use futures_util::future::join_all;
use mapier_commands::Timestamp;
use mapier_sandbox::{Plan, Refusal};
use serde_json::{Value, json};

use crate::batch::write_rows;
use crate::batch_results::results;
use crate::run::{Finished, Running, User, sandbox};
use crate::serve::serve;

const DETACH: [&str; 8] = [
    "send",
    "--batch",
    "rows.csv",
    "--detach",
    "--name",
    "sale",
    "--results",
    "out.csv",
];
const COLUMNS: [&str; 3] = [
    "--column=key=Order no",
    "--column=conversation=Chat",
    "--column=text=Message",
];

pub(crate) async fn detach(user: &User, options: &[&str]) -> Finished {
    user.run(&[&DETACH, options].concat()).await
}

pub(crate) async fn until_nothing_is_open(user: &User) {
    let open = ["ledger", "list", "--verdict", "open"];
    user.until(&open, <[Value]>::is_empty).await;
}

/// The verdicts in the results of a file with this many columns.
fn verdicts(user: &User, columns: usize) -> Vec<String> {
    let verdict = |record: &String| record.split('|').nth(columns).unwrap().to_owned();
    results(user)[1..].iter().map(verdict).collect()
}

/// A spreadsheet's export of 30 orders.
fn export(separator: char) -> String {
    let mut file = "Order no|Chat|Message|Customer\n".to_owned();
    for order in 1..=30 {
        writeln!(
            file,
            "A-{order}|c{order}|\"Hi Zoë, 10% off; {order} left\"|=Zoë"
        )
        .unwrap();
    }
    file.replace('|', &separator.to_string())
}

/// Sends three rows, cancels the rest, and returns the results without their command ids.
async fn campaign(file: Vec<u8>) -> Vec<String> {
    let (sandbox, user) = sandbox().await;
    user.file("rows.csv", file);
    let first = detach(&user, &COLUMNS).await;
    assert_eq!(first.says("start `mapier serve`").exits(0)[0]["added"], 30);
    assert_eq!(sandbox.server().sockets_accepted(), 0);

    // With a window of one, the held row keeps the cancel at the same place each time.
    sandbox.script([Plan::succeed(), Plan::succeed(), Plan::succeed().hold()]);
    let _worker = serve(&user, &["--window", "1"]).await;
    user.until(&["ledger", "show", "A-3"], |lines| {
        lines[0]["stage"] == "queued"
    })
    .await;
    let midway = detach(&user, &COLUMNS).await;
    assert!(!midway.stderr.contains("warning"), "{midway:?}");
    assert_eq!(verdicts(&user, 4)[..4], ["done", "done", "open", "waiting"]);
    let cancelled = user.run(&["ledger", "cancel", "--batch", "sale"]).await;
    assert_eq!(
        cancelled.exits(0),
        [json!({ "cancelled": 27, "stopped": 0, "hadLeft": 3 })]
    );
    sandbox.settle("A-3", &Plan::succeed());
    until_nothing_is_open(&user).await;

    let counts = json!({
        "batch": "sale", "added": 0, "retried": 0, "open": 0, "done": 3, "notDone": 27, "unknown": 0,
    });
    assert_eq!(detach(&user, &COLUMNS).await.exits(0), [counts]);
    assert_eq!(sandbox.stats().posts, 3);
    assert_eq!(sandbox.sent_with_text("Hi Zoë, 10% off; 2 left"), 1);
    let without_id = |record: &String| record.rsplit_once('|').unwrap().0.to_owned();
    results(&user).iter().map(without_id).collect()
}

#[tokio::test]
async fn a_campaign_with_a_cancel_midway_gives_the_same_results_however_it_was_saved() {
    let utf_16 = format!("\u{feff}{}", export('\t').replace('\n', "\r\n"));
    let files = [
        export(',').into_bytes(),
        export(';').into_bytes(),
        format!("Spring sale,,,\n,,,\n{}", export(',')).into_bytes(),
        export(',').replace('\n', "\r\n").into_bytes(),
        utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let all = join_all(files.map(campaign)).await;
    assert_eq!(
        [&all[0][0], &all[0][1], &all[0][30]],
        [
            "Order no|Chat|Message|Customer|verdict|status|error_code|reason",
            "A-1|c1|Hi Zoë, 10% off; 1 left|'=Zoë|done|succeeded||",
            "A-30|c30|Hi Zoë, 10% off; 30 left|'=Zoë|not_done|||it was cancelled",
        ]
    );
    for results in &all {
        assert_eq!(*results, all[0]);
    }
}

#[tokio::test]
async fn a_batch_of_several_parts_is_added_whole_and_once_or_not_at_all() {
    let (_sandbox, user) = sandbox().await;
    write_rows(&user, 2500, 10);
    let rows = std::fs::read_to_string(user.home().join("rows.csv")).unwrap();
    user.file("rows.csv", format!("{rows}k0,c,again"));
    detach(&user, &[]).await.says("row 2502").exits(1);

    user.file("rows.csv", rows);
    for added in [2500, 0] {
        let counts = &detach(&user, &[]).await.exits(0)[0];
        assert_eq!([&counts["added"], &counts["open"]], [added, 2500]);
    }
}

#[tokio::test]
async fn rows_wait_for_their_time_and_end_as_not_done_after_their_deadline() {
    let (sandbox, user) = sandbox().await;
    let _worker = serve(&user, &["--rate", "1/h"]).await;
    write_rows(&user, 2, 2);
    let [at, by] = [3, 10].map(|seconds| Timestamp::now() + Duration::from_secs(seconds));
    detach(&user, &["--at", &at.to_string(), "--by", &by.to_string()])
        .await
        .exits(0);
    sandbox.wait_until(|stats| stats.posts == 1).await;
    assert!(Timestamp::now() >= at);
    until_nothing_is_open(&user).await;

    let late = user.run(&["ledger", "show", "k1"]).await.exits(0);
    assert_eq!(late[0]["reason"], "its send-by time passed");
    assert_eq!(detach(&user, &[]).await.exits(0)[0]["open"], 0);
}

#[tokio::test]
async fn a_time_without_an_offset_is_local_and_is_shown_as_it_was_read() {
    let (_sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    let at_nine = async |zone: &str| {
        let mut command = user.command(&DETACH);
        command.args(["--at", "2099-03-01 09:00"]).env("TZ", zone);
        Running::start(&mut command).finish().await
    };
    at_nine("Nowhere/Land")
        .await
        .says("TZ names no known")
        .exits(2);
    let tokyo = at_nine("JST-9").await;
    tokyo.says("--at is 2099-03-01 09:00:00 +09:00").exits(0);
    at_nine("EST5")
        .await
        .says("do not change the 1 row")
        .exits(0);
}

#[tokio::test]
async fn options_that_cannot_work_together_are_refused_before_a_ledger_is_made() {
    let (_sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    for (options, cause) in [
        ("--detach", "needs --name"),
        ("--at 2099-01-01 --rate 1/s", "add --detach"),
        ("--detach --name n --by 2020-01-01", "in the past"),
        (
            "--detach --name n --at 2099-01-02 --by 2099-01-01",
            "not after --at",
        ),
        ("--detach --name n --at tomorrow", "such as"),
        (
            "--detach --name n --retry --by 2099-01-01",
            "leave out --at and --by",
        ),
        ("--detach --name n --rate 30/m", "to `mapier serve`"),
        ("--detach --name n --ledger memory", "in memory"),
        ("--detach --name=", "1 to 255 bytes"),
    ] {
        let line = format!("send --batch rows.csv {options}");
        let args: Vec<_> = line.split(' ').collect();
        user.run(&args).await.says(cause).exits(2);
    }
    assert!(!user.home().join("data").exists());
}

#[tokio::test]
async fn a_rerun_sends_no_failed_row_again_unless_it_is_told_to_retry() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 3, 1);
    sandbox.script([
        Plan::refuse(Refusal::new(422)),
        Plan::settle("expired"),
        Plan::settle("ambiguous"),
    ]);
    let _worker = serve(&user, &[]).await;
    detach(&user, &[]).await.exits(0);
    until_nothing_is_open(&user).await;
    let rerun = detach(&user, &[]).await;
    assert_eq!(rerun.says("2 rows failed").exits(0)[0]["open"], 0);
    assert_eq!(verdicts(&user, 3), ["not_done", "not_done", "unknown"]);

    let counts = &detach(&user, &["--retry"]).await.exits(0)[0];
    assert_eq!([&counts["added"], &counts["retried"]], [1, 1]);
    until_nothing_is_open(&user).await;
    detach(&user, &["--retry"]).await.exits(0);
    assert_eq!(verdicts(&user, 3), ["done", "done", "unknown"]);
    assert_eq!(sandbox.stats().posts, 5);
}
