//! The tables that applications use: `mapier_outbox` and `mapier_messages`.

use std::time::Duration;

use mapier_commands::{Account, Client, Command, Error, Reason, Schedule, Timestamp, Verdict};
use mapier_sandbox::{API_KEY, Plan, Refusal, Sandbox};

use crate::support::{LONG, SHORT, TestEnv, closed, ready, settle, text, until};

on_every_database!(shared:
    a_committed_row_is_sent_once_and_a_rolled_back_one_never,
    a_row_that_cannot_be_taken_stays_with_its_cause_and_holds_up_nothing,
    a_waiting_row_is_an_open_command,
    a_row_waits_for_its_time_holds_up_nothing_and_can_be_too_late,
    the_outbox_belongs_to_its_first_worker_until_it_is_rebound,
    a_row_is_cancelled_whether_or_not_a_worker_has_ever_run,
    a_cancelled_row_that_no_worker_has_taken_keeps_its_key_from_a_send,
    a_worker_with_a_new_api_key_names_the_account_whose_commands_wait,
    a_damaged_command_holds_up_no_other_of_its_conversation,
    several_workers_keep_each_conversation_in_order,
    a_kept_body_is_retried_by_its_key_alone,
);

async fn server(env: &TestEnv) -> Client {
    ready(env.builder().await.serve_outbox(true)).await
}

fn insert(key: &str, text: &str) -> String {
    format!("INSERT INTO mapier_outbox (key, conversation, text) VALUES ('{key}', 'c', '{text}');")
}

async fn until_verdict(env: &TestEnv, key: &str, verdict: &str) {
    env.until_sql(
        &format!("SELECT verdict FROM mapier_messages WHERE key = '{key}'"),
        &[verdict],
    )
    .await;
}

async fn a_committed_row_is_sent_once_and_a_rolled_back_one_never(env: TestEnv) {
    env.ledger().await;
    env.sql(&format!("BEGIN; {} ROLLBACK", insert("never", "never")))
        .await;
    env.sql(&format!(
        "BEGIN; {} {} COMMIT",
        insert("k", "hello"),
        insert("k", "hello")
    ))
    .await;
    let columns =
        "SELECT key, type, conversation, stage, verdict, status, tries FROM mapier_messages";
    assert_eq!(env.sql(columns).await, ["k|message.send|c|waiting|||1"]);

    let _servers = tokio::join!(server(&env), server(&env));
    env.until_sql(columns, &["k|message.send|c|closed|done|succeeded|1"])
        .await;
    env.sandbox.forget_keys();
    env.sql(&insert("k", "hello")).await;
    env.sql(r#"INSERT INTO mapier_outbox (key, type, body) VALUES ('group', 'group.create', '{"payload": {}}')"#).await;
    until_verdict(&env, "group", "done").await;
    env.until_sql("SELECT count(*) FROM mapier_outbox", &["0"])
        .await;
    assert_eq!(env.sandbox.stats().posts, 2);
    let erased =
        "SELECT count(*) FROM mapier_commands WHERE body IS NULL AND closed_at >= recorded_at";
    assert_eq!(env.sql(erased).await, ["2"]);
}

async fn a_row_that_cannot_be_taken_stays_with_its_cause_and_holds_up_nothing(env: TestEnv) {
    let _server = server(&env).await;
    env.sql(
        &[
            &insert("k", "first"),
            &insert("k", "second"),
            &insert(" spaced", "x"),
            &insert("huge", &"x".repeat(3 << 20)),
            "INSERT INTO mapier_outbox (key, conversation) VALUES ('no text', 'c');",
            "INSERT INTO mapier_outbox (key, type, body) VALUES ('no json', 'group.create', '{');",
            &insert("last", "last"),
        ]
        .concat(),
    )
    .await;
    until_verdict(&env, "last", "done").await;
    env.until_sql(
        "SELECT count(*) FROM mapier_outbox WHERE problem IS NULL",
        &["0"],
    )
    .await;
    let problems = env
        .sql("SELECT problem FROM mapier_outbox ORDER BY id")
        .await;
    let causes = [
        "a different command",
        "a space",
        "larger than",
        "needs either",
        "not valid JSON",
    ];
    assert!(
        problems.len() == 5
            && problems
                .iter()
                .zip(causes)
                .all(|(problem, cause)| problem.contains(cause)),
        "{problems:?}"
    );
    let shown = env
        .sql("SELECT verdict, reason FROM mapier_messages WHERE key = 'no text'")
        .await;
    assert!(
        shown[0].starts_with("not_done|it needs either"),
        "{shown:?}"
    );
    assert_eq!(
        (
            env.sandbox.stats().posts,
            env.sandbox.sent_with_text("first")
        ),
        (2, 1)
    );
    assert_eq!(
        env.ledger().await.status().await.unwrap().refused_in_outbox,
        5
    );
}

async fn a_waiting_row_is_an_open_command(env: TestEnv) {
    let client = env.client().await;
    env.sql(&insert("inserted", "hello")).await;
    let rows = [("enqueued".to_owned(), Command::text("c", "hello"))];
    env.ledger()
        .await
        .enqueue(&env.account(), &rows, &Schedule::default())
        .await
        .unwrap();
    for key in ["inserted", "enqueued"] {
        assert!(matches!(
            client.send(key, text("another")).await,
            Err(Error::BodyDiffers { .. })
        ));
    }
    assert!(client.recover().await.unwrap().is_empty());
    let single = client
        .send("single", Command::text("c", "no worker serves the rest"))
        .await
        .unwrap();
    assert_eq!(single.settled().await.unwrap().verdict(), Verdict::Done);
    assert_eq!(env.sandbox.stats().posts, 1);
}

async fn a_row_waits_for_its_time_holds_up_nothing_and_can_be_too_late(env: TestEnv) {
    let server = server(&env).await;
    let hour = Duration::from_secs(3600);
    let (ahead, past) = (Timestamp::now() + 2 * hour, Timestamp::now() - hour);
    env.sql(&format!(
        "INSERT INTO mapier_outbox (key, conversation, text, send_after) VALUES ('later', 'c', 'later', '{ahead}');
         INSERT INTO mapier_outbox (key, conversation, text, send_by) VALUES ('late', 'c', 'late', '{}');
         {}",
        past.strftime("%F %T"),
        insert("now", "now"),
    )).await;
    until_verdict(&env, "now", "done").await;
    assert_eq!(
        closed(&server, "late").await.reason(),
        Some(&Reason::TooLate)
    );
    let again = server
        .send("late", Command::text("c", "late"))
        .await
        .unwrap();
    assert_eq!(
        again.settled().await.unwrap().reason(),
        Some(&Reason::TooLate)
    );
    assert_eq!(env.sandbox.stats().posts, 1);

    env.advance_clock(3 * hour);
    until_verdict(&env, "later", "done").await;
}

async fn the_outbox_belongs_to_its_first_worker_until_it_is_rebound(env: TestEnv) {
    let first = server(&env).await;
    env.until_sql("SELECT count(*) FROM mapier_outbox_binding", &["1"])
        .await;
    first.shutdown(LONG).await.unwrap();
    env.sql(&insert("unnamed", "unnamed")).await;
    env.sql("INSERT INTO mapier_outbox (key, conversation, text, account) VALUES ('named', 'c', 'named', 'acme')").await;

    let elsewhere = Sandbox::start().await.unwrap();
    env.sandbox.configure(|settings| settings.api_keys.clear());
    let mut workers = Vec::new();
    for (url, api_key) in [(elsewhere.url(), API_KEY), (env.sandbox.url(), "a-new-key")] {
        let account = Account::new(&url, api_key).unwrap().with_name("acme");
        let worker = ready(Client::builder(account, env.ledger().await).serve_outbox(true)).await;
        until(|| {
            worker
                .health()
                .outbox_problem
                .is_some_and(|it| it.contains("--rebind-outbox"))
        })
        .await;
        workers.push(worker);
    }
    until_verdict(&env, "named", "done").await;
    workers[0].shutdown(LONG).await.unwrap();
    assert_eq!((elsewhere.stats().posts, env.sandbox.stats().posts), (0, 1));

    env.ledger().await.rebind_outbox().await.unwrap();
    env.until_sql(
        "SELECT account, verdict FROM mapier_messages WHERE key = 'unnamed'",
        &["acme|done"],
    )
    .await;
}

async fn a_row_is_cancelled_whether_or_not_a_worker_has_ever_run(env: TestEnv) {
    let ledger = env.ledger().await;
    for key in ["before any worker", "between two"] {
        env.sql(&insert(key, "never")).await;
        assert_eq!(ledger.cancel(key).await.unwrap().cancelled, 1);
        until_verdict(&env, key, "not_done").await;
        env.sql(
            &[
                insert(key, "never"),
                insert(&format!("after {key}"), "sent"),
            ]
            .concat(),
        )
        .await;
        let server = server(&env).await;
        until_verdict(&env, &format!("after {key}"), "done").await;
        assert_eq!(
            closed(&server, key).await.reason(),
            Some(&Reason::Cancelled)
        );
        server.shutdown(LONG).await.unwrap();
    }
    assert_eq!(env.sandbox.sent_with_text("never"), 0);
}

async fn a_cancelled_row_that_no_worker_has_taken_keeps_its_key_from_a_send(env: TestEnv) {
    let ledger = env.ledger().await;
    env.sql(&insert("k", "hello")).await;
    ledger.cancel("k").await.unwrap();
    let handle = env
        .client()
        .await
        .send("k", Command::text("c", "hello"))
        .await
        .unwrap();
    assert_eq!(
        handle.settled().await.unwrap().reason(),
        Some(&Reason::Cancelled)
    );
    assert_eq!(env.sandbox.stats().posts, 0);
}

async fn a_worker_with_a_new_api_key_names_the_account_whose_commands_wait(env: TestEnv) {
    let old = Account::new(&env.sandbox.url(), "an-earlier-key").unwrap();
    let rows = [("k".to_owned(), text("hello"))];
    env.ledger()
        .await
        .enqueue(&old, &rows, &Schedule::default())
        .await
        .unwrap();
    let server = server(&env).await;
    until(|| {
        server
            .health()
            .outbox_problem
            .is_some_and(|it| it.contains("MAPIER_ACCOUNT="))
    })
    .await;
}

async fn a_damaged_command_holds_up_no_other_of_its_conversation(env: TestEnv) {
    let rows = ["damaged", "whole"].map(|key| (key.to_owned(), Command::text("c", key)));
    env.ledger()
        .await
        .enqueue(&env.account(), &rows, &Schedule::default())
        .await
        .unwrap();
    env.sql("UPDATE mapier_commands SET other_tries = '{' WHERE key = 'damaged'")
        .await;
    let _servers = tokio::join!(server(&env), server(&env));
    until_verdict(&env, "whole", "done").await;
    env.until_sql(
        "SELECT count(owner) + count(order_group) FROM mapier_commands",
        &["0"],
    )
    .await;
    assert_eq!(env.sandbox.stats().posts, 1);
}

async fn several_workers_keep_each_conversation_in_order(env: TestEnv) {
    let faults = [
        (1, Plan::lose_request()),
        (1, Plan::refuse(Refusal::new(429).retry_after(0))),
    ];
    env.sandbox.configure(|settings| {
        settings.mix = faults.into_iter().chain([(60, Plan::succeed())]).collect();
    });
    let mut servers = vec![server(&env).await, server(&env).await, server(&env).await];
    let rows = (0..400).map(|row| {
        let batch = if row % 2 == 0 { "NULL" } else { "'odd'" };
        format!("INSERT INTO mapier_outbox (key, conversation, text, batch) VALUES ('{row:03}', 'c{}', 'x', {batch});", row % 20)
    });
    env.sql(&format!("BEGIN; {} COMMIT", rows.collect::<String>()))
        .await;
    for sent in [100, 200] {
        env.sandbox.wait_until(|stats| stats.sent >= sent).await;
        servers.remove(0).interrupt(SHORT).await.unwrap();
        servers.push(server(&env).await);
    }
    env.until_sql(
        "SELECT count(*) FROM mapier_messages WHERE verdict = 'done'",
        &["400"],
    )
    .await;
    let mut commands = env.sandbox.commands();
    commands.sort_by_key(|command| command.conversation.clone());
    assert!(
        commands.len() == 400
            && commands.is_sorted_by_key(|it| (it.conversation.clone(), it.key.clone()))
    );
}

async fn a_kept_body_is_retried_by_its_key_alone(env: TestEnv) {
    let (server, ledger) = (server(&env).await, env.ledger().await);
    env.sandbox
        .script([Plan::settle("expired"), Plan::settle("expired")]);
    env.sql(&insert("k", "hello")).await;
    let expired = closed(&server, "k").await;
    let direct = settle(&server, "direct").await;
    assert!(matches!(
        ledger.retry(&direct).await,
        Err(Error::BodyErased { .. })
    ));
    assert_eq!(ledger.retry(&expired).await.unwrap().verdict(), None);
    env.until_sql(
        "SELECT verdict, tries FROM mapier_messages WHERE key = 'k'",
        &["done|2"],
    )
    .await;
    assert_eq!(
        ledger.retry(&expired).await.unwrap().verdict(),
        Some(Verdict::Done)
    );
    assert_eq!(env.sandbox.sent_with_text("hello"), 1);
}
