//! "Unknown messages to this conversation yesterday" reads only that conversation's entries.

use sqlx::PgPool;

use crate::shop::Shop;

const INDEX: &str = "mapier_commands_by_conversation";

#[tokio::test]
async fn on_sqlite_yesterdays_unknown_messages_come_from_an_index() {
    let shop = Shop::on_sqlite().await;
    let database = rusqlite::Connection::open(&shop.location).unwrap();
    let time = "(unixepoch('now', 'start of day') + 43200 - n % 7 * 86400) * 1000000";
    database.execute_batch(&fill(time)).unwrap();
    let rows = |sql: &str, column| -> Vec<String> {
        let mut select = database.prepare(sql).unwrap();
        let rows = select.query_map([], |row| row.get(column)).unwrap();
        rows.map(Result::unwrap).collect()
    };

    let query = query("date('now', '-1 day')", "date('now')");
    assert_eq!(rows(&query, 0), ["order-1"]);
    for statistics in ["", "ANALYZE"] {
        database.execute_batch(statistics).unwrap();
        let plan = rows(&format!("EXPLAIN QUERY PLAN {query}"), 3).join("\n");
        assert!(plan.contains(INDEX) && !plan.contains("SCAN c"), "{plan}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_yesterdays_unknown_messages_come_from_an_index() {
    let shop = Shop::on_postgres().await;
    let database = PgPool::connect(&shop.location).await.unwrap();
    let time = "current_date - n % 7 + time '12:00'";
    let fill = fill(time) + "; ANALYZE mapier_commands, mapier_accounts, mapier_outbox";
    sqlx::raw_sql(&fill).execute(&database).await.unwrap();
    let rows = async |sql: &str| -> Vec<String> {
        sqlx::query_scalar(sql).fetch_all(&database).await.unwrap()
    };

    let query = query("current_date - 1", "current_date");
    assert_eq!(rows(&query).await, ["order-1"]);
    let plan = rows(&format!("EXPLAIN {query}")).await.join("\n");
    assert!(
        plan.contains(INDEX) && !plan.contains("Seq Scan on mapier_commands"),
        "{plan}"
    );
}

fn query(yesterday: &str, today: &str) -> String {
    format!(
        "SELECT key FROM mapier_messages WHERE conversation = 'customer-1' AND verdict = 'unknown'
         AND recorded_at >= {yesterday} AND recorded_at < {today}"
    )
}

/// 20,000 entries of 1,000 conversations over a week, so that a planner has reason to use an index.
fn fill(time: &str) -> String {
    format!(
        "INSERT INTO mapier_accounts (base_url, number, key_labels, label) VALUES ('', 0, '', 'shop');
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 20000)
         INSERT INTO mapier_commands (account, key, version, type, digest, conversation, origin,
             recorded_at, due_at, stage, verdict, generation, in_doubt, adopted, may_have_happened,
             revision, changes, tries)
         SELECT 1, 'order-' || n, 0, 'message.send', '', 'customer-' || (n % 1000), 'outbox',
             {time}, {time}, 'closed', CASE WHEN n % 33 = 1 THEN 'unknown' ELSE 'done' END, 0, false,
             false, true, 1, 1, 1
         FROM numbers"
    )
}
