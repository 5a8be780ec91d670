//! The same transactions from `psql` and from Python's `sqlite3`.
#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;

use tokio::process::Command;

use crate::shop::Shop;

const PYTHON: &str = "
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=60)
database.executescript(sys.argv[2])
os.kill(os.getpid(), 9)";

#[tokio::test]
#[ignore = "needs PostgreSQL and psql"]
async fn psql_on_postgres_sends_what_it_commits_although_it_is_killed() {
    let shop = Shop::on_postgres().await;
    sends_what_is_committed(&shop, |sql| {
        let mut psql = Command::new("psql");
        psql.args(["--no-psqlrc", "--quiet", &shop.location]);
        psql.args(["--command", sql, "--command", r"\! kill -9 $PPID"]);
        psql
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn python_on_sqlite_sends_what_it_commits_although_it_is_killed() {
    let shop = Shop::on_sqlite().await;
    sends_what_is_committed(&shop, |sql| {
        let mut python = Command::new("python3");
        python.args(["-c", PYTHON, &shop.location, sql]);
        python
    })
    .await;
}

/// `program` runs some SQL, and then kills itself.
async fn sends_what_is_committed(shop: &Shop, program: impl Fn(&str) -> Command) {
    let _worker = shop.worker().await;
    let run = async |sql: &str| {
        let run = program(sql).output().await.unwrap();
        let errors = String::from_utf8_lossy(&run.stderr);
        assert_eq!((run.status.signal(), &*errors), (Some(9), ""));
    };
    run("CREATE TABLE orders (id bigint)").await;
    // Order 2 is killed inside its transaction, and order 3 is placed twice.
    for (id, end) in [(1, "ROLLBACK"), (2, ""), (3, "COMMIT"), (3, "COMMIT")] {
        let sql = format!(
            "BEGIN;
             INSERT INTO orders VALUES ({id});
             INSERT INTO mapier_outbox (key, conversation, text)
             VALUES ('order-{id}', 'ann', 'Your order is on its way.');
             {end}"
        );
        run(&sql).await;
    }
    assert_eq!(shop.sent().await, ["order-3"]);
}
