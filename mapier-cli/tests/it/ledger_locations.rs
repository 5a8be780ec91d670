//! Finding the ledger that was meant: through the environment, and after its files were moved.

use std::fs;

use mapier_sandbox::{CONVERSATION, Plan};

use crate::run::{Finished, Running, User, sandbox};

const SEND: [&str; 6] = ["send", "--conversation", CONVERSATION, "Hi", "--key", "k"];

async fn send(user: &User, ledger: &str, variables: &[(&str, &str)]) -> Finished {
    let mut command = user.command(&SEND);
    command.env("MAPIER_LEDGER", ledger);
    Running::start(command.envs(variables.iter().copied()))
        .finish()
        .await
}

#[track_caller]
fn assert_refused(finished: &Finished, cause: &str) {
    assert_ne!(finished.says(cause).status, Some(0));
}

#[tokio::test]
async fn a_location_that_no_shell_expanded_makes_nothing_and_sends_nothing() {
    let (sandbox, user) = sandbox().await;
    for (location, cause) in [
        ("~/sent.db", "`~`"),
        ("\"sent.db\"", "quote"),
        ("$HOME/sent.db", "variable"),
        ("sent.db ", "space"),
        ("sqlite:sent.db", "path alone"),
    ] {
        assert_refused(&send(&user, location, &[]).await, cause);
    }
    let files = fs::read_dir(user.home()).unwrap().count();
    assert_eq!((files, sandbox.stats().posts), (0, 0));
}

#[tokio::test]
async fn after_a_kill_a_file_and_its_log_are_used_only_together() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let mut sender = user.start(&[&SEND[..], &["--ledger", "old.db"]].concat());
    while sandbox.command("k").is_none() {
        assert!(sender.child.try_wait().unwrap().is_none());
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    sender.child.kill().await.unwrap();
    let rename = |from, to| fs::rename(user.home().join(from), user.home().join(to)).unwrap();

    rename("old.db", "new.db");
    for ledger in ["new.db", "old.db", "new.db"] {
        assert_refused(&send(&user, ledger, &[]).await, "old.db-wal");
    }
    assert_eq!(sandbox.stats().posts, 1);

    rename("old.db-wal", "new.db-wal");
    let shown = user
        .run(&["ledger", "show", "k", "--ledger", "new.db"])
        .await;
    assert_eq!(shown.exits(0).len(), 1);
}

#[tokio::test]
async fn after_a_clean_exit_the_file_can_move_alone() {
    let (sandbox, user) = sandbox().await;
    send(&user, "old.db", &[]).await.exits(0);
    fs::rename(user.home().join("old.db"), user.home().join("new.db")).unwrap();
    send(&user, "new.db", &[]).await.exits(0);
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn a_bad_variable_of_libpq_is_named() {
    let (_sandbox, user) = sandbox().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://u@{}/db", listener.local_addr().unwrap());
    for variable in [
        "PGSSLMODE",
        "PGCONNECT_TIMEOUT",
        "PGSERVICE",
        "PGGSSENCMODE",
    ] {
        assert_refused(&send(&user, &url, &[(variable, "bad")]).await, variable);
    }
}

async fn psql(user: &User, url: &str, variables: &[(&str, &str)], sql: &str) -> String {
    let mut psql = user.program("psql");
    psql.envs(variables.iter().copied());
    let finished = Running::start(psql.args(["-XAtw", "-c", sql, url]))
        .finish()
        .await;
    assert_eq!(finished.status, Some(0), "{finished:?}");
    finished.stdout.trim().to_owned()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn variables_and_services_lead_to_the_postgres_ledger_that_psql_sees() {
    let (sandbox, user) = sandbox().await;
    let shared = std::env::var("MAPIER_TEST_POSTGRES_URL");
    let shared = shared.expect("run this through `cargo xtask test`");
    let port = url::Url::parse(&shared)
        .unwrap()
        .port()
        .unwrap()
        .to_string();
    let database = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
    psql(&user, &shared, &[], &format!("CREATE DATABASE {database}")).await;
    let server = format!("postgres://mapier@127.0.0.1:{port}");
    let full = format!("{server}/{database}?options=-csearch_path%3Dtenant");
    psql(&user, &full, &[], "CREATE SCHEMA tenant").await;
    send(&user, &full, &[]).await.exits(0);
    sandbox.forget_keys();

    let service = format!("[other]\ndbname=other\n[app]\n# a note\ndbname={database}\n");
    user.file(".pg_service.conf", service);
    let options = ("PGOPTIONS", "-c search_path=tenant");
    let everything = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "mapier"),
        ("PGDATABASE", &database),
        options,
    ];
    let outranked = [
        ("PGDATABASE", "other"),
        ("PGOPTIONS", "-c search_path=other"),
    ];
    for (url, variables) in [
        (server.as_str(), &everything[3..]),
        ("postgres://127.0.0.1", &everything[1..]),
        ("postgres://", &everything),
        (&server, &[("PGSERVICE", "app"), outranked[0], options]),
        (&full, &outranked),
    ] {
        psql(&user, url, variables, "SELECT FROM mapier_meta").await;
        send(&user, url, variables).await.exits(0);
        assert_eq!(sandbox.stats().posts, 1, "{url} {variables:?}");
    }
    let encrypted = send(&user, &full, &[("PGSSLMODE", "require")]).await;
    assert_refused(&encrypted, "does not support TLS");
}
