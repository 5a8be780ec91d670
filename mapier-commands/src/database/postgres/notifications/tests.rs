use tokio::time::timeout;

use super::*;
use crate::Ledger;
use crate::database::postgres::address::Address;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_insert_is_notified_also_after_the_connection_was_cut() {
    let url = std::env::var("MAPIER_TEST_POSTGRES_URL");
    let url = url.expect("run this through `cargo xtask test`");
    let name = format!("test_{:x}", fastrand::u64(..));
    let application = Address::parse(&url).unwrap().connect().await.unwrap();
    let run = async |sql: String| application.client.batch_execute(&sql).await.unwrap();
    run(format!("CREATE SCHEMA {name}")).await;
    let url = format!("{url}?options=-csearch_path%3D{name}&application_name={name}");
    let ledger = Ledger::open(url).await.unwrap();

    let inserted = Notify::new();
    let insert_until_notified = async || {
        let wait = Duration::from_millis(50);
        while timeout(wait, inserted.notified()).await.is_err() {
            run(format!(
                "INSERT INTO {name}.mapier_outbox (key) VALUES ('k')"
            ))
            .await;
        }
    };
    let test = async {
        insert_until_notified().await;
        run(format!(
            "SELECT pg_terminate_backend(pid), pg_sleep(0.2) FROM pg_stat_activity
             WHERE application_name = '{name}'"
        ))
        .await;
        // One notification from before the cut may still be stored.
        insert_until_notified().await;
        insert_until_notified().await;
    };
    tokio::select! {
        never = ledger.database.watch_outbox(&inserted) => match never {},
        ended = timeout(Duration::from_secs(100), test) => ended.unwrap(),
    }
}
