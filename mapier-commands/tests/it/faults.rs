//! A fault before and after each write.

use std::time::Duration;

use futures_util::future::join_all;
use mapier_commands::{Client, Command, Error, LedgerErrorKind, Stage, Subscription, Verdict};
use mapier_sandbox::{CONVERSATION, Plan, Refusal};

use crate::support::{
    Backend, Fault, LONG, SHORT, TestEnv, When, closed, ready, settle, text, until,
};

on_every_database!(
    an_error_before_any_commit_changes_no_verdict,
    an_error_after_any_commit_changes_no_verdict,
    a_death_before_any_commit_sends_nothing_twice_and_leaves_nothing_false_or_open,
    a_death_after_any_commit_sends_nothing_twice_and_leaves_nothing_false_or_open,
    a_full_store_sends_nothing_unrecorded_and_keeps_the_settlements,
);

async fn an_error_before_any_commit_changes_no_verdict(env: TestEnv) {
    inject_at_each_commit(env.backend, When::BeforeCommit, Fault::Error).await;
}

async fn an_error_after_any_commit_changes_no_verdict(env: TestEnv) {
    inject_at_each_commit(env.backend, When::AfterCommit, Fault::Error).await;
}

async fn a_death_before_any_commit_sends_nothing_twice_and_leaves_nothing_false_or_open(
    env: TestEnv,
) {
    inject_at_each_commit(env.backend, When::BeforeCommit, Fault::Death).await;
}

async fn a_death_after_any_commit_sends_nothing_twice_and_leaves_nothing_false_or_open(
    env: TestEnv,
) {
    inject_at_each_commit(env.backend, When::AfterCommit, Fault::Death).await;
}

/// Runs the scenario once for each of its commits, with the fault at that commit, until a run ends
/// before the fault.
async fn inject_at_each_commit(backend: Backend, when: When, fault: Fault) {
    const TOGETHER: usize = 12;
    for first in (0..).step_by(TOGETHER) {
        let injected_fault =
            join_all((first..first + TOGETHER).map(|commit| inject(backend, commit, when, fault)))
                .await;
        if injected_fault.contains(&false) {
            return assert!(first > TOGETHER, "the story has over two dozen commits");
        }
    }
}

const KEYS: [&str; 5] = [
    "refused",
    "early",
    "lost then refused",
    "lost then adopted",
    "expired",
];

/// Goes through every kind of write, and returns the verdicts.
async fn scenario(env: &TestEnv, client: &Client) -> Result<Vec<Verdict>, Error> {
    let mut verdicts = Vec::new();
    for key in KEYS {
        verdicts.push(
            client
                .send(key, text(key))
                .await?
                .settled()
                .await?
                .verdict(),
        );
    }
    let mut inbox = client.inbox().await?;
    client.ready().await?;
    env.sandbox.inbound(CONVERSATION, "hello");
    let message = inbox.next().await?;
    let wording = Command::text(CONVERSATION, format!("reply {}", message.tries()));
    verdicts.push(message.reply(wording).await?.settled().await?.verdict());
    message.ack().await?;
    Ok(verdicts)
}

/// Returns whether the fault was injected.
async fn inject(backend: Backend, commit: usize, when: When, fault: Fault) -> bool {
    use Verdict::{Done, NotDone, Unknown};
    let env = TestEnv::new(backend).await;
    let (refuse, lose) = (
        Plan::refuse(Refusal::new(422)),
        Plan::succeed().lose_reply(),
    );
    env.sandbox.script([
        refuse.clone(),
        Plan::succeed().before_reply(),
        lose.clone(),
        refuse,
        lose,
        Plan::succeed(),
        Plan::settle("expired"),
    ]);
    let (ledger, injector) = env.ledger_with_injector().await;
    injector.arm(commit, "", when, fault);
    let connecting = Client::builder(env.account(), ledger.clone())
        .subscribe(&Subscription::verdicts())
        .connect();
    let told = tokio::select! {
        told = async { let client = connecting.await?; Ok::<_, Error>((scenario(&env, &client).await?, client)) } => Some(told.unwrap()),
        () = until(|| injector.injected_fault() == Some(Fault::Death)) => None,
    };
    let was_struck = injector.injected_fault().is_some();
    injector.arm(usize::MAX, "", when, fault);

    let client = if let (Some((verdicts, client)), false) =
        (told, injector.injected_fault() == Some(Fault::Death))
    {
        assert_eq!(
            verdicts,
            [NotDone, Done, Unknown, Done, NotDone, Done],
            "commit {commit}"
        );
        assert_eq!(env.sandbox.stats().posts, 8, "commit {commit}");
        client
    } else {
        ledger.set_patience(Duration::ZERO);
        ledger.probe().await.unwrap_err();
        // The dead worker's leases run out.
        env.advance_clock(Duration::from_secs(15));
        let heir = ready(
            env.builder()
                .await
                .timeout(5 * SHORT)
                .subscribe(&Subscription::verdicts()),
        )
        .await;
        scenario(&env, &heir).await.unwrap();
        heir
    };
    assert_nothing_is_false_doubled_or_open(&env, &client).await;
    was_struck
}

async fn assert_nothing_is_false_doubled_or_open(env: &TestEnv, client: &Client) {
    let entries = env.ledger().await.list(None, 100).await.unwrap().entries;
    let (mut feed, mut delivered) = (client.verdicts().await.unwrap(), Vec::new());
    for key in entries.iter().map(mapier_commands::Entry::key) {
        let verdict = closed(client, key).await.verdict();
        let sent = env.sandbox.sent_with_key(key);
        assert!(
            matches!(
                (verdict, sent),
                (Some(Verdict::Done), 1)
                    | (Some(Verdict::NotDone), 0)
                    | (Some(Verdict::Unknown), 0 | 1)
            ),
            "{key}"
        );
        while !delivered.iter().any(
            |entry: &mapier_commands::Delivery<mapier_commands::Entry>| {
                entry.key() == key && entry.verdict() == verdict
            },
        ) {
            delivered.extend(feed.next_batch(100).await.unwrap());
        }
    }
    assert!(
        env.sandbox
            .commands()
            .iter()
            .all(|command| entries.iter().any(|entry| entry.key() == command.key)),
        "sent unrecorded"
    );
}

async fn a_full_store_sends_nothing_unrecorded_and_keeps_the_settlements(env: TestEnv) {
    let worker = env.killable(|builder| builder).await;
    env.sandbox.script([Plan::succeed().hold()]);
    let handle = worker.client.send("before", text("before")).await.unwrap();
    handle.accepted().await.unwrap();
    worker.ledger.set_patience(SHORT);
    worker.injector.set_full(true);
    env.sandbox.settle("before", &Plan::succeed());

    let Err(Error::Ledger(error)) = worker.client.send("during", text("during")).await else {
        panic!("it cannot be recorded")
    };
    assert_eq!(
        error.to_string(),
        format!(
            "the ledger at {} has no room left (an injected fault); free some space, then try again",
            worker.ledger
        )
    );
    assert_eq!(
        handle.settled().await.unwrap_err().kind(),
        LedgerErrorKind::Full
    );
    assert_eq!(
        worker
            .client
            .entry("before")
            .await
            .unwrap()
            .unwrap()
            .stage(),
        Stage::Queued,
        "it can still be read"
    );

    worker.ledger.set_patience(LONG);
    worker.injector.set_full(false);
    assert_eq!(
        settle(&worker.client, "after").await.verdict(),
        Verdict::Done
    );
    assert_eq!(
        (
            handle.settled().await.unwrap().verdict(),
            env.sandbox.stats().posts
        ),
        (Verdict::Done, 2)
    );
}

/// The session stands for a worker that froze with half of a statement sent.
#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn in_postgres_a_stalled_writer_is_ended_and_a_slow_transaction_of_an_application_is_not() {
    let env = TestEnv::new(Backend::Postgres).await;
    let _client = env.client().await;
    let begin = async |sql: &str| {
        let session = crate::support::postgres(&env.location).await;
        session.batch_execute(sql).await.unwrap();
        session
    };
    let application = begin("BEGIN; INSERT INTO mapier_outbox (key) VALUES ('k')").await;
    let stalled =
        begin("BEGIN; SELECT pg_advisory_xact_lock_shared('mapier_meta'::regclass::oid::int, 2)")
            .await;
    crate::support::with_deadline(until(|| stalled.is_closed())).await;
    application.batch_execute("COMMIT").await.unwrap();
}
