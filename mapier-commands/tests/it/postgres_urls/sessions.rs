//! What a direct connection does beyond one through a pooler, and the outbox's trigger.

use mapier_commands::{Client, Ledger, Opened, Verdict};

use super::server::Server;
use crate::support::{Backend, TestEnv, postgres, ready, settle, until, with_deadline};

const INSERT: &str = "INSERT INTO mapier_outbox (key, conversation, text) VALUES ('k', 'c', 'hi')";
const TRIGGERS: &str = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'mapier_outbox'::regclass";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_direct_connection_listens_and_prepares_its_statements_with_or_without_tls() {
    let mut server = Server::new();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    server.write("own.crt", identity.cert.pem());
    server.write("own.key", identity.signing_key.serialize_pem());
    let log_names = "log_statement = all\nlog_line_prefix = '%a '";
    server.restart_with_tls("own", "host all all all trust", log_names);
    let env = TestEnv::new(Backend::Memory).await;
    for mode in ["disable", "prefer", "require"] {
        let query = format!("sslmode={mode}&application_name={mode}");
        let ledger = Ledger::open(server.url("localhost", &query)).await.unwrap();
        let client = ready(Client::builder(env.account(), ledger).serve_outbox(true)).await;
        assert_eq!(settle(&client, mode).await.verdict(), Verdict::Done);
        let has_logged = |words| {
            let log = std::fs::read_to_string(server.home().join("log")).unwrap();
            log.contains(&format!("{mode} LOG:  {words}"))
        };
        with_deadline(until(|| {
            has_logged("statement: DO $$") && has_logged("execute s")
        }))
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn nothing_is_left_in_the_sessions_of_pgbouncer() {
    let env = TestEnv::new(Backend::PgBouncer).await;
    let _client = ready(env.builder().await.serve_outbox(true)).await;
    env.sql(INSERT).await;
    with_deadline(env.until_sql("SELECT verdict FROM mapier_messages", &["done"])).await;

    let state = "SELECT 1 FROM pg_prepared_statements UNION SELECT 1 FROM pg_listening_channels()
        UNION SELECT 1 WHERE current_setting('enable_seqscan') = 'off'
                          OR current_setting('plan_cache_mode') <> 'auto'";
    let pooled = postgres(env.location.split_once('?').unwrap().0).await;
    // The pooler hands out its sessions in rotation.
    for _ in 0..32 {
        assert!(pooled.query_typed(state, &[]).await.unwrap().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_ledger_without_the_trigger_gains_it_unless_a_transaction_is_in_the_way() {
    let env = TestEnv::new(Backend::Postgres).await;
    let released = include_str!("../../../migrations/postgres/0002_relational.sql");
    env.sql(released).await;
    let application = postgres(&env.location).await;
    let begin = format!("BEGIN; {INSERT}");
    application.batch_execute(&begin).await.unwrap();

    let _client = ready(env.builder().await.serve_outbox(true)).await;
    assert_eq!(env.sql(TRIGGERS).await, ["0"]);
    application.batch_execute("COMMIT").await.unwrap();
    with_deadline(env.until_sql("SELECT verdict FROM mapier_messages", &["done"])).await;

    while env.sql(TRIGGERS).await != ["1"] {
        assert_eq!(
            with_deadline(env.ledger()).await.opened(),
            Opened::Unchanged
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_trigger_needs_no_further_right_and_spares_a_two_phase_commit() {
    let mut server = Server::new();
    let two_phase = "PREPARE TRANSACTION 'order'";
    for (setting, end) in [(0, "COMMIT"), (1, two_phase)] {
        let settings = format!("max_prepared_transactions = {setting}");
        server.restart("host all all all trust", &settings);
        let url = format!("postgres://mapier@127.0.0.1:{}/postgres", server.port);
        Ledger::open(&url).await.unwrap();
        let role = format!("shop_{setting}");
        let sql = format!(
            "BEGIN; CREATE ROLE {role}; GRANT INSERT ON mapier_outbox TO {role};
             SET LOCAL ROLE {role}; {INSERT}; {end}"
        );
        postgres(&url).await.batch_execute(&sql).await.unwrap();
    }
}
