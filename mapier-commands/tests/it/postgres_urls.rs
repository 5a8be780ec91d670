//! A `postgres://` URL means to a ledger what it means to `psql`.

mod server;
mod sessions;
mod tls;

use std::time::{Duration, Instant};

use mapier_commands::{Ledger, LedgerError, LedgerErrorKind};
use tokio::net::TcpListener;
use tokio::process::Command;

use self::server::Server;

/// What `psql` prints, or `None` if it fails.
async fn psql(url: &str, sql: &str) -> Option<String> {
    let mut psql = Command::new("psql");
    psql.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    let output = psql.args(["-XAtw", "-c", sql, url]).output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    output.status.success().then(|| printed.trim().to_owned())
}

/// Logs in, and makes no ledger.
async fn log_in(url: &str) -> Result<(), LedgerError> {
    match Ledger::open_existing(url).await {
        Err(error) if error.to_string().contains("holds no ledger") => Ok(()),
        opened => opened.map(drop),
    }
}

async fn both_connect(url: &str) {
    assert!(psql(url, "SELECT 1").await.is_some(), "psql: {url}");
    assert_eq!(log_in(url).await, Ok(()), "{url}");
}

async fn is_refused(url: &str, cause: &str) -> LedgerErrorKind {
    let error = log_in(url).await.expect_err(url);
    assert!(format!("{error:#}").contains(cause), "{url}: {error:#}");
    assert!(!format!("{error:?}").contains("SECRET"), "{error:?}");
    error.kind()
}

async fn both_are_refused(url: &str, cause: &str) -> LedgerErrorKind {
    assert_eq!(psql(url, "SELECT 1").await, None, "psql: {url}");
    is_refused(url, cause).await
}

fn shared_url(variable: &str) -> String {
    std::env::var(variable).expect("run this through `cargo xtask test`")
}

/// Makes a ledger in a new schema, and checks that its tables are there.
async fn make_ledger_in_a_schema(url: &str, query: &str) {
    let schema = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
    psql(url, &format!("CREATE SCHEMA {schema}")).await.unwrap();
    let location = format!("{url}?options=-c%20search_path%3D{schema}&{query}");
    Ledger::open(location).await.unwrap().probe().await.unwrap();
    let sql = format!("SELECT FROM {schema}.mapier_meta");
    psql(url, &sql).await.unwrap();
}

#[tokio::test]
async fn a_parameter_that_cannot_be_honoured_is_named_before_connecting() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://u:SECRET@{}/db", listener.local_addr().unwrap());
    for (query, cause) in [
        ("sslmod=require", "`sslmod`"),
        (
            "sslmode=on",
            "`sslmode` in its URL must be one of disable, ",
        ),
        ("schema=tenant", "options=-csearch_path"),
        ("currentSchema=tenant", "`currentSchema`"),
        ("gssencmode=require", "`gssencmode`"),
        ("require_auth=scram-sha-256", "`require_auth`"),
        ("sslpassword=SECRET", "`sslpassword`"),
        ("connect_timeout=2s", "`connect_timeout`"),
        ("port=1,2", "differ in length"),
        ("sslrootcert=system&sslmode=require", "verify-full"),
    ] {
        let kind = is_refused(&format!("{url}?{query}"), cause).await;
        assert_eq!(kind, LedgerErrorKind::InvalidLocation, "{query}");
    }
}

#[tokio::test]
async fn when_no_host_answers_each_is_named() {
    let first = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let second = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let [first, second] = [&first, &second].map(|hung| hung.local_addr().unwrap());
    let url = format!("postgres://u:SECRET@{first},{second}/db?connect_timeout=1");
    let cause = format!("{first}: no answer in 1s; {second}: no answer in 1s");
    assert_eq!(is_refused(&url, &cause).await, LedgerErrorKind::Unreachable);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn harmless_parameters_are_ignored() {
    let query = "pgbouncer=true&connection_limit=1&gssencmode=disable&keepalives_count=3";
    make_ledger_in_a_schema(&shared_url("MAPIER_TEST_POSTGRES_URL"), query).await;
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn behind_pgbouncer_options_may_set_only_search_path() {
    let url = shared_url("MAPIER_TEST_PGBOUNCER_URL");
    let other = format!("{url}?options=-csearch_path%3Da%20-cwork_mem%3D8MB");
    both_are_refused(&other, "may set only search_path").await;
    // A database of its own has a pool of its own, which no other test's connections share.
    let database = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
    let create = format!("CREATE DATABASE {database}");
    psql(&url, &create).await.unwrap();
    let url = format!("{}/{database}", url.rsplit_once('/').unwrap().0);
    make_ledger_in_a_schema(&url, "pgbouncer=true").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_hung_or_read_only_host_is_passed_over() {
    let (mut read_only, mut primary) = (Server::new(), Server::new());
    let access = "host all all all trust";
    read_only.restart(access, "default_transaction_read_only = on");
    primary.restart(access, "");
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = |first: u16, query: &str| {
        let hosts = format!("127.0.0.1:{first},127.0.0.1:{}", primary.port);
        format!("postgres://mapier@{hosts}/postgres?{query}")
    };
    for url in [
        url(hung.local_addr().unwrap().port(), "connect_timeout=2"),
        url(read_only.port, "target_session_attrs=read-write"),
    ] {
        assert_eq!(
            psql(&url, "SHOW port").await,
            Some(primary.port.to_string())
        );
        let started = Instant::now();
        Ledger::open(&url).await.unwrap().probe().await.unwrap();
        assert!(started.elapsed() < Duration::from_secs(9));
    }
    let target = |name| url(read_only.port, &format!("target_session_attrs={name}"));
    both_connect(&target("primary")).await;
    both_connect(&target("prefer-standby")).await;
    both_are_refused(&target("standby"), "is not a standby").await;

    // A refused login must not lead to another server, which may hold another ledger.
    let mut strict = read_only;
    strict.restart("host all all all reject", "");
    both_are_refused(&url(strict.port, ""), "pg_hba.conf rejects").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_password_comes_from_the_url_or_the_password_file() {
    let mut server = Server::new();
    server.restart("host all all all scram-sha-256\nlocal all all trust", "");
    let lines = "# note\nother:*:*:*:wrong\ndb.invalid:*:postgres:mapier:SEC\\RET\n*:*:*:*:wrong";
    server.write("pgpass", lines);
    let socket = format!(
        "postgres://mapier@/postgres?host={}&port={}&sslmode=require",
        server.home().display(),
        server.port
    );
    both_connect(&socket).await;
    both_connect(&server.url("localhost", "password=%53ECRET")).await;
    both_connect(&server.url("db.invalid", "passfile=~/pgpass")).await;
    for (query, cause) in [
        ("", "PGPASSWORD"),
        ("passfile=~/pgpass", "password authentication failed"),
        ("password=SECRET&channel_binding=require", "TLS"),
    ] {
        let kind = both_are_refused(&server.url("localhost", query), cause).await;
        assert_eq!(kind, LedgerErrorKind::Denied, "{query}");
    }
}
