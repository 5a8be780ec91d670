//! `mapier serve`: the long-running worker, and the outbox that it sends.

use std::time::Duration;

use mapier_commands::Timestamp;
use mapier_sandbox::{Plan, Refusal, Sandbox};

use crate::run::{Running, User, sandbox};

const LEDGER: [&str; 2] = ["--ledger", "app.db"];

pub(crate) async fn serve(user: &User, options: &[&str]) -> Running {
    let mut worker = user.start(&[&["serve"], options].concat());
    worker.note("Ready").await;
    worker
}

/// Runs statements as an application would, with `db` open and `insert(key)` at hand.
async fn python(user: &User, statements: &str) -> String {
    let program = format!(
        "import sqlite3\n\
         db = sqlite3.connect('app.db', timeout=60)\n\
         sql = 'INSERT INTO mapier_outbox (key, conversation, text) VALUES (?, ?, ?)'\n\
         insert = lambda key: db.execute(sql, (key, 'c', 'About ' + key))\n\
         {statements}"
    );
    let mut python = std::process::Command::new("python3");
    python.args(["-c", &program]).current_dir(user.home());
    let ran = tokio::process::Command::from(python)
        .output()
        .await
        .unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap()
}

#[tokio::test]
async fn an_insert_is_sent_once_on_commit_and_not_on_rollback() {
    let (sandbox, user) = sandbox().await;
    let worker = serve(&user, &LEDGER).await;
    python(
        &user,
        "insert('undone'); db.rollback(); insert('a'); insert('a'); db.commit()",
    )
    .await;
    sandbox.wait_until(|stats| stats.sent == 1).await;
    sandbox.forget_keys();
    python(&user, "insert('a'); insert('last'); db.commit()").await;
    sandbox.wait_until(|stats| stats.sent >= 2).await;
    worker.signal("TERM");
    worker.finish().await.exits(0);

    let posted: Vec<_> = sandbox.commands().into_iter().map(|c| c.key).collect();
    assert_eq!(posted, ["a", "last"]);
    let query =
        "print(db.execute('SELECT key, verdict FROM mapier_messages ORDER BY key').fetchall())";
    let view = python(&user, query).await;
    assert_eq!(view.trim(), "[('a', 'done'), ('last', 'done')]");
}

#[tokio::test]
async fn an_outbox_bound_to_another_server_is_reported_and_sent_after_a_rebinding() {
    let (first, user) = sandbox().await;
    let worker = serve(&user, &LEDGER).await;
    python(&user, "insert('a'); db.commit()").await;
    first.wait_until(|stats| stats.sent == 1).await;
    worker.signal("TERM");
    worker.finish().await.exits(0);

    python(&user, "insert('b'); db.commit()").await;
    let second = Sandbox::start().await.unwrap();
    let mut command = user.command(&["serve", LEDGER[0], LEDGER[1]]);
    let mut worker = Running::start(command.env("MAPIER_BASE_URL", second.url()));
    worker.note("ledger migrate --rebind-outbox").await;
    let shown = user
        .run(&["ledger", "show", "b", LEDGER[0], LEDGER[1]])
        .await;
    shown.says("mapier_messages").exits(1);
    assert_eq!(second.stats().posts, 0);

    let mut rebind = user.command(&["ledger", "migrate", "--rebind-outbox"]);
    let rebind = Running::start(rebind.args(LEDGER).env_remove("MAPIER_API_KEY"));
    assert_eq!(rebind.finish().await.exits(0)[0]["outboxUnbound"], true);
    second.wait_until(|stats| stats.sent == 1).await;
}

#[tokio::test]
async fn a_restarted_worker_reports_the_time_that_it_was_away() {
    for signal in ["TERM", "KILL"] {
        let (_sandbox, user) = sandbox().await;
        let first = serve(&user, &[]).await;
        user.until(&["ledger", "status"], |lines| {
            lines[0]["accounts"][0]["listeners"][0]["hasLane"] == true
        })
        .await;
        first.signal(signal);
        assert!(!first.finish().await.stderr.contains("gap"));
        let away = Timestamp::now();

        let warning = user.start(&["serve"]).note("a gap of").await;
        let times = warning
            .split([' ', ','])
            .filter_map(|word| word.parse().ok());
        let [from, to]: [Timestamp; 2] = times.collect::<Vec<_>>().try_into().unwrap();
        assert!(from <= away && away <= to, "{signal} at {away}: {warning}");
    }
}

#[tokio::test]
async fn a_rejected_api_key_ends_it_with_an_error_at_the_start_or_later() {
    let (sandbox, user) = sandbox().await;
    let worker = serve(&user, &[]).await;
    sandbox.configure(|settings| settings.api_keys = vec!["other".to_owned()]);
    sandbox.drop_streams();
    worker.finish().await.says("check MAPIER_API_KEY").exits(1);

    let again = user.run(&["serve"]).await;
    again.says("check MAPIER_API_KEY").exits(1);
    assert!(!again.stderr.contains("Ready"), "{again:?}");
}

#[tokio::test]
async fn sigterm_waits_for_what_is_under_way_and_a_second_signal_does_not() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold(), Plan::succeed().hold()]);
    let stopping = async |key: &str| {
        let mut worker = serve(&user, &LEDGER).await;
        let before = sandbox.stats().queued;
        python(&user, &format!("insert('{key}'); db.commit()")).await;
        sandbox.wait_until(|stats| stats.queued > before).await;
        worker.signal("TERM");
        worker.note("waiting up to 35s for 1 under way").await;
        worker
    };
    let patient = stopping("a").await;
    sandbox.settle("a", &Plan::succeed());
    patient.finish().await.exits(0);
    let shown = user
        .run(&["ledger", "show", "a", LEDGER[0], LEDGER[1]])
        .await;
    assert_eq!(shown.exits(0)[0]["verdict"], "done");

    let hurried = stopping("b").await;
    hurried.signal("TERM");
    hurried.finish().await.exits(4);
}

#[tokio::test]
async fn a_pause_is_named_when_it_begins_and_when_it_ends() {
    let (sandbox, user) = sandbox().await;
    let mut worker = serve(&user, &LEDGER).await;
    sandbox.configure(|settings| settings.refuse_commands = Some(Refusal::new(503)));
    python(&user, "insert('a'); db.commit()").await;
    let began = worker.note("sending is paused").await;
    sandbox.configure(|settings| settings.refuse_commands = None);
    let ended = worker.note("Sending goes on").await;
    assert!(
        began.contains("503") && ended.contains("503"),
        "{began}{ended}"
    );
    sandbox.wait_until(|stats| stats.sent == 1).await;
}

#[tokio::test]
async fn a_single_send_takes_no_listener_place() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let _sending = user.start(&["send", "--conversation", "c", "Hi"]);
    sandbox.wait_until(|stats| stats.queued == 1).await;
    let status = user.run(&["ledger", "status"]).await.exits(0);
    assert_eq!(status[0]["accounts"][0]["listeners"], serde_json::json!([]));
}

#[tokio::test]
async fn beside_a_settled_worker_sends_need_no_stream_of_their_own() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.stream_budget = Some(2));
    let _worker = serve(&user, &[]).await;
    // Others rely on a listener once it has held its place for 10 s.
    user.until(&["ledger", "status"], |lines| {
        let since = lines[0]["accounts"][0]["listeners"][0]["since"].as_str();
        since.is_some_and(|since| {
            since.parse::<Timestamp>().unwrap() + Duration::from_secs(11) < Timestamp::now()
        })
    })
    .await;
    let send = ["send", "--conversation", "c", "Hi"];
    let requests = sandbox.stats().stream_requests;
    for _ in 0..5 {
        user.run(&send).await.exits(0);
    }
    assert_eq!(sandbox.stats().stream_requests, requests);
}
