//! Checks that PgBouncer's server connections keep no session state, which the next client would get.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::timeout;
use tokio_postgres::SimpleQueryMessage;

use crate::database::{Kind, connect};

/// A transaction that has not begun after this long is waiting for a free server connection.
const POOL_IS_EMPTY_AFTER: Duration = Duration::from_secs(3);

/// PgBouncer itself sets the five settings that are left out, for each client.
const SESSION_STATE: &str = "
    SELECT 'the setting ' || name FROM pg_settings WHERE source = 'session' AND name NOT IN
        ('application_name', 'client_encoding', 'DateStyle', 'standard_conforming_strings', 'TimeZone')
    UNION ALL SELECT 'the prepared statement ' || statement FROM pg_prepared_statements
    UNION ALL SELECT 'LISTEN ' || channel FROM pg_listening_channels() channel
    UNION ALL SELECT 'the cursor ' || name FROM pg_cursors WHERE name <> ''
    UNION ALL SELECT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT 'the temporary table ' || relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()";

/// Holds a transaction open on each server connection, so that the next must take another.
pub(crate) async fn check_no_session_state() -> Result<()> {
    let mut held = Vec::new();
    loop {
        let client = connect(&Kind::Pgbouncer.server_url()?).await?;
        match timeout(POOL_IS_EMPTY_AFTER, client.batch_execute("BEGIN")).await {
            Ok(began) => began?,
            Err(_) => break,
        }
        let messages = client.simple_query(SESSION_STATE).await?;
        let left: Vec<_> = (messages.iter())
            .filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0),
                _ => None,
            })
            .collect();
        ensure!(left.is_empty(), "a server connection still has {left:?}");
        held.push(client);
    }
    ensure!(!held.is_empty(), "PgBouncer gave no server connection");
    for client in &held {
        client.batch_execute("ROLLBACK").await?;
    }
    println!(
        "PgBouncer: nothing is left in its {} server connections",
        held.len()
    );
    Ok(())
}
