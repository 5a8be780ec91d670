//! `mapier ledger`: an operator's work.

use mapier_sandbox::{Plan, Sandbox};
use serde_json::{Value, json};

use crate::batch::{BATCH, write_rows};
use crate::detach::{detach, until_nothing_is_open};
use crate::run::{Finished, Running, User, sandbox};
use crate::serve::serve;

const SEND: [&str; 6] = ["send", "--conversation", "c", "Hello", "--key", "k"];

/// Runs `mapier ledger` with these words, and no API key.
async fn ledger(user: &User, words: &str) -> Finished {
    let mut command = user.command(&["ledger"]);
    command.args(words.split(' ')).env_remove("MAPIER_API_KEY");
    Running::start(&mut command).finish().await
}

async fn listed(user: &User, filter: &str) -> Vec<Value> {
    let lines = ledger(user, &format!("list {filter}")).await.exits(0);
    lines.iter().map(|line| line["key"].clone()).collect()
}

#[tokio::test]
async fn a_new_ledger_is_announced_once_with_its_full_path() {
    let (_sandbox, user) = sandbox().await;
    let made = ledger(&user, "migrate --ledger new.db").await;
    let path = user.home().canonicalize().unwrap().join("new.db");
    made.says(&format!("Made a new ledger at {}", path.display()));
    assert_eq!(made.exits(0)[0]["tables"], "created");
    let again = ledger(&user, "migrate --ledger new.db").await;
    assert_eq!(again.exits(0)[0]["tables"], "unchanged");
    assert_eq!(again.stderr, "");
    user.run(&SEND).await.says("Made a new ledger at ").exits(0);
}

#[tokio::test]
async fn a_cancelled_key_is_sent_only_by_a_retry_of_that_key() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 2, 1);
    detach(&user, &[]).await.exits(0);
    let cancelled = json!({ "cancelled": 1, "stopped": 0, "hadLeft": 0 });
    assert_eq!(ledger(&user, "cancel k0").await.exits(0), [cancelled]);
    for typo in ["cancel sale", "cancel --batch sail"] {
        ledger(&user, typo)
            .await
            .says("nothing was cancelled")
            .exits(1);
    }
    ledger(&user, "cancel --batch sale").await.exits(0);
    assert_eq!(
        ledger(&user, "cancel --batch sale").await.exits(0)[0]["cancelled"],
        0
    );

    user.run(&[&BATCH[..], &["--retry"]].concat())
        .await
        .exits(3);
    let single = ["send", "--conversation", "c0", "--key", "k0", "text 0"];
    user.run(&single).await.says("--retry --key k0").exits(3);
    assert_eq!(sandbox.stats().posts, 0);
    user.run(&[&single[..], &["--retry"]].concat())
        .await
        .exits(0);

    let retried = ledger(&user, "retry k1").await;
    assert_eq!(retried.says("start `mapier serve`").exits(0)[0]["tries"], 2);
    ledger(&user, "retry k1")
        .await
        .says("No try was added")
        .exits(0);
    let _worker = serve(&user, &[]).await;
    until_nothing_is_open(&user).await;
    assert_eq!(listed(&user, "--verdict done").await, ["k0", "k1"]);
    assert_eq!(sandbox.stats().posts, 2);
}

#[tokio::test]
async fn an_expired_single_send_is_neither_resolved_nor_retried_by_its_key_alone() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::settle("expired")]);
    user.run(&SEND).await.exits(3);
    let resolved = ledger(&user, "resolve k --as done --note seen").await;
    resolved.says("is not unknown").exits(1);
    ledger(&user, "retry k")
        .await
        .says("mapier send --retry")
        .exits(1);
}

#[tokio::test]
async fn a_finding_is_marked_and_needs_the_account_where_several_have_the_key() {
    let (first, user) = sandbox().await;
    let second = Sandbox::start().await.unwrap();
    for sandbox in [&first, &second] {
        sandbox.script([Plan::settle("ambiguous")]);
        let mut send = user.command(&SEND);
        send.env("MAPIER_BASE_URL", sandbox.url());
        Running::start(&mut send).finish().await.exits(4);
    }
    let unchosen = ledger(&user, "resolve k --as done --note seen").await;
    unchosen.says("choose one").exits(2);
    let choice = unchosen
        .stderr
        .lines()
        .find(|line| line.ends_with(&first.url()));
    let choice = choice.unwrap().trim();
    let resolve = async |verdict: &str| {
        ledger(
            &user,
            &format!("resolve k --as {verdict} --note seen {choice}"),
        )
        .await
    };
    resolve("not-done").await.says("may still send").exits(1);
    assert_eq!(resolve("done").await.exits(0)[0]["resolved"], true);

    let repeated = &user.run(&SEND).await.exits(0)[0];
    assert_eq!(repeated["resolved"], true);
    assert_eq!(repeated["reason"], "by an operator's finding: seen");
    assert_eq!(listed(&user, "--verdict unknown").await, ["k"]);
}

#[tokio::test]
async fn filters_combine_and_status_counts_the_same_entries() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::settle("ambiguous")]);
    user.run(&SEND).await.exits(4);
    write_rows(&user, 2, 2);
    user.run(&[&BATCH[..], &["--name", "first"]].concat())
        .await
        .exits(0);
    write_rows(&user, 4, 2);
    detach(&user, &[]).await.exits(0);

    let waiting = &ledger(&user, "show k2").await.exits(0)[0];
    let fields = ["stage", "batch", "type", "conversation", "closedAt"].map(|it| &waiting[it]);
    assert_eq!(
        json!(fields),
        json!(["waiting", "sale", "message.send", "c0", null])
    );
    let since = format!("--since {}", waiting["recordedAt"].as_str().unwrap());
    for (filter, keys) in [
        ("--batch first", &["k0", "k1"][..]),
        ("--conversation c1", &["k1", "k3"]),
        ("--conversation c1 --verdict open", &["k3"]),
        ("--verdict unknown,open --since 1h", &["k", "k2", "k3"]),
        (&since, &["k2", "k3"]),
        ("--since 2099-01-01", &[]),
    ] {
        assert_eq!(listed(&user, filter).await, keys, "{filter}");
    }
    let status = &ledger(&user, "status").await.exits(0)[0];
    let counts = ["waiting", "underWay", "done", "notDone", "unknown"].map(|it| &status[it]);
    assert_eq!(counts, [2, 0, 2, 0, 1]);
    assert_eq!(status["accounts"][0]["baseUrl"], sandbox.url());
}

#[tokio::test]
async fn no_cell_of_a_list_can_become_a_formula() {
    let (_sandbox, user) = sandbox().await;
    let send = ["send", "--conversation", "c", "--key", "=A1&\",\"", "Hi"];
    user.run(&send).await.exits(0);
    let csv = ledger(&user, "list --format csv").await.stdout;
    let [header, record] = csv.lines().collect::<Vec<_>>().try_into().unwrap();
    assert!(
        header.starts_with("\u{feff}\"key\",\"verdict\",\"status\","),
        "{header}"
    );
    assert!(
        record.starts_with(r#""'=A1&"",""","done","succeeded","#),
        "{record}"
    );
}
