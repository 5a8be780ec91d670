//! Opening a ledger, and what real files and databases do to it.

use std::fs;
use std::time::Duration;

use futures_util::future::try_join_all;
use mapier_commands::{Account, Client, Error, Ledger, LedgerErrorKind, Verdict};
use mapier_sandbox::{API_KEY, CONVERSATION, Plan};

use crate::support::{Backend, LONG, SHORT, TestEnv, ready, settle, text, with_deadline};

async fn failure(location: &str) -> LedgerErrorKind {
    let error = Ledger::open(location).await.unwrap_err();
    assert!(!format!("{error} {error:?}").contains("SECRET"), "{error}");
    error.kind()
}

/// Makes the ledger from eight sides at once, and uses each handle.
async fn open_together(env: &TestEnv) {
    assert_eq!(
        Ledger::open_existing(&env.location)
            .await
            .unwrap_err()
            .kind(),
        LedgerErrorKind::Missing
    );
    let ledgers = try_join_all((0..8).map(|_| Ledger::open(&env.location)))
        .await
        .unwrap();
    try_join_all(ledgers.iter().map(Ledger::probe))
        .await
        .unwrap();
}

/// `lock` and `unlock` act as another program would.
async fn a_lock_is_an_error_and_loses_no_settlement(
    env: &TestEnv,
    lock: impl AsyncFnOnce(),
    unlock: impl AsyncFnOnce(),
) {
    let ledger = Ledger::open(&env.location).await.unwrap();
    let client = ready(Client::builder(env.account(), ledger.clone())).await;
    env.sandbox.script([Plan::succeed().hold()]);
    client
        .send("before", text("before"))
        .await
        .unwrap()
        .accepted()
        .await
        .unwrap();
    lock().await;
    ledger.set_patience(SHORT);
    env.sandbox.settle("before", &Plan::succeed());
    let Err(Error::Ledger(error)) = client.send("during", text("during")).await else {
        panic!("it cannot be recorded")
    };
    assert_eq!(error.kind(), LedgerErrorKind::Locked, "{error}");
    ledger.set_patience(LONG);
    unlock().await;
    assert_eq!(
        (
            settle(&client, "before").await.verdict(),
            env.sandbox.stats().posts
        ),
        (Verdict::Done, 1)
    );
}

#[tokio::test]
async fn a_location_that_is_not_understood_is_refused_without_being_shown() {
    for location in [
        "",
        "mysql://u:SECRET@localhost/db",
        "postgres:/u:SECRET@localhost/db",
        "u:SECRET@localhost/db",
        "host=localhost password=SECRET",
    ] {
        assert_eq!(
            failure(location).await,
            LedgerErrorKind::InvalidLocation,
            "{location}"
        );
    }
}

#[tokio::test]
async fn several_can_make_one_file_at_once() {
    open_together(&TestEnv::new(Backend::Sqlite).await).await;
}

#[tokio::test]
async fn a_corrupt_or_newer_file_is_refused_and_left_as_it_is() {
    let env = TestEnv::new(Backend::Sqlite).await;
    let not_a_ledger = env.directory.path().join("batch.csv");
    fs::write(&not_a_ledger, "key,conversation,text\n".repeat(100)).unwrap();
    assert_eq!(
        failure(not_a_ledger.to_str().unwrap()).await,
        LedgerErrorKind::Corrupt
    );
    assert_eq!(
        fs::read_to_string(not_a_ledger).unwrap(),
        "key,conversation,text\n".repeat(100)
    );

    Ledger::open(&env.location)
        .await
        .unwrap()
        .probe()
        .await
        .unwrap();
    let other = rusqlite::Connection::open(&env.location).unwrap();
    assert_eq!(
        other.execute(
            "UPDATE mapier_meta SET value = '3' WHERE key = 'format' AND value = '2'",
            []
        ),
        Ok(1)
    );
    assert_eq!(failure(&env.location).await, LedgerErrorKind::NewerFormat);
}

#[tokio::test]
async fn a_damaged_entry_is_never_taken_for_a_free_key_and_stops_no_other() {
    let env = TestEnv::new(Backend::Sqlite).await;
    let client = env.client().await;
    drop(settle(&client, "damaged").await);
    rusqlite::Connection::open(&env.location)
        .unwrap()
        .execute("UPDATE mapier_commands SET advice = '?'", [])
        .unwrap();
    let (damaged, healthy) = tokio::join!(
        client.send("damaged", text("damaged")),
        settle(&client, "healthy")
    );
    assert!(
        matches!(damaged, Err(Error::Ledger(error)) if error.kind() == LedgerErrorKind::UnreadableRecord)
    );
    assert_eq!(
        (healthy.verdict(), env.sandbox.stats().posts),
        (Verdict::Done, 2)
    );
}

#[tokio::test]
async fn a_locked_file_is_an_error_and_loses_no_settlement() {
    let env = TestEnv::new(Backend::Sqlite).await;
    let other = rusqlite::Connection::open(&env.location).unwrap();
    let run = async |sql| other.execute_batch(sql).unwrap();
    with_deadline(a_lock_is_an_error_and_loses_no_settlement(
        &env,
        async || run("BEGIN IMMEDIATE").await,
        async || run("COMMIT").await,
    ))
    .await;
}

#[tokio::test]
async fn the_files_are_private_and_keep_neither_the_api_key_nor_a_finished_text() {
    let env = TestEnv::new(Backend::Sqlite).await;
    let directory = env.directory.path().join("new");
    let account = Account::new(&env.sandbox.url(), API_KEY).unwrap();
    let client = ready(Client::builder(
        account,
        Ledger::open(directory.join("ledger.db")).await.unwrap(),
    ))
    .await;
    let mut inbox = client.inbox().await.unwrap();
    env.sandbox.inbound(CONVERSATION, "private words");
    let message = inbox.next().await.unwrap();
    let outcome = message
        .reply(text(&"private words ".repeat(1000)))
        .await
        .unwrap()
        .settled()
        .await
        .unwrap();
    assert!(!format!("{client:?} {message:?} {outcome:?}").contains("private"));
    message.ack().await.unwrap();

    let files = || {
        fs::read_dir(&directory)
            .unwrap()
            .map(|file| file.unwrap().path())
    };
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let modes: Vec<_> = files()
            .map(|file| file.metadata().unwrap().permissions().mode() & 0o777)
            .collect();
        assert_eq!(
            modes, [0o600; 3],
            "the database, its log and its shared memory"
        );
    }
    client.shutdown(Duration::ZERO).await.unwrap();
    assert_eq!(files().count(), 3);
    for contents in
        files().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
    {
        assert!(!contents.contains("private") && !contents.contains(API_KEY));
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;
    use crate::support::postgres;

    #[tokio::test]
    async fn a_database_that_hangs_up_is_unreachable_and_its_password_is_not_shown() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "postgres://user:SECRET@{}/db?password=SECRET",
            listener.local_addr().unwrap()
        );
        let (kind, ()) = tokio::join!(failure(&url), async { drop(listener.accept().await) });
        assert_eq!(kind, LedgerErrorKind::Unreachable);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn several_can_make_the_tables_at_once_and_a_newer_format_is_refused() {
        let env = TestEnv::new(Backend::Postgres).await;
        open_together(&env).await;
        postgres(&env.location)
            .await
            .batch_execute("UPDATE mapier_meta SET value = '3' WHERE key = 'format'")
            .await
            .unwrap();
        assert_eq!(failure(&env.location).await, LedgerErrorKind::NewerFormat);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_locked_table_is_an_error_and_loses_no_settlement() {
        let env = TestEnv::new(Backend::Postgres).await;
        let other = postgres(&env.location).await;
        let run = async |sql| other.batch_execute(sql).await.unwrap();
        let lock = async || run("BEGIN; LOCK mapier_commands").await;
        with_deadline(a_lock_is_an_error_and_loses_no_settlement(
            &env,
            lock,
            async || run("COMMIT").await,
        ))
        .await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_connection_that_is_cut_is_made_again() {
        let env = TestEnv::new(Backend::Postgres).await;
        let name = mapier_commands::fresh_key();
        let ledger = Ledger::open(format!("{}&application_name={name}", env.location))
            .await
            .unwrap();
        let client = ready(Client::builder(env.account(), ledger)).await;
        let cut =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1";
        assert_eq!(
            postgres(&env.location)
                .await
                .execute(cut, &[&name])
                .await
                .unwrap(),
            1
        );
        assert_eq!(
            with_deadline(settle(&client, "k")).await.verdict(),
            Verdict::Done
        );
    }
}
