//! An order service that texts each customer once, and only if the order is committed.
//!
//! It uses no Mapier library. It inserts a row into `mapier_outbox` in the order's own transaction,
//! and `mapier serve` sends the row.
//!
//! ```sh
//! mapier sandbox    # prints the address and the API key to use below
//! export MAPIER_BASE_URL=http://127.0.0.1:PORT MAPIER_API_KEY=KEY
//! export MAPIER_LEDGER=postgres://localhost/shop DATABASE_URL=postgres://localhost/shop
//! mapier ledger migrate
//! mapier serve &
//! cargo run -p order-service &
//! curl --json '{"id": 2481, "conversation": "ann", "item": "teapot"}' localhost:3000/orders
//! curl localhost:3000/orders/2481/text
//! ```

use anyhow::Context;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use sqlx::PgPool;
use tokio::net::TcpListener;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, item text NOT NULL);
    CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, count integer NOT NULL);
    INSERT INTO stock VALUES ('teapot', 100) ON CONFLICT DO NOTHING";

#[derive(Deserialize)]
struct Order {
    id: i64,
    conversation: String,
    item: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").context("set DATABASE_URL to the ledger's database")?;
    let database = PgPool::connect(&url).await?;
    sqlx::raw_sql(SCHEMA).execute(&database).await?;
    let routes = Router::new()
        .route("/orders", post(place_order))
        .route("/orders/{id}/text", get(text_state))
        .with_state(database);

    let address = std::env::var("ADDRESS").unwrap_or_else(|_| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

async fn place_order(
    State(database): State<PgPool>,
    Json(order): Json<Order>,
) -> Result<StatusCode, DatabaseError> {
    let mut transaction = database.begin().await?;
    let inserted = sqlx::query("INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING")
        .bind(order.id)
        .bind(&order.item)
        .execute(&mut *transaction)
        .await?;
    if inserted.rows_affected() == 0 {
        // The caller is repeating a request whose answer it missed.
        return Ok(StatusCode::OK);
    }

    sqlx::query("INSERT INTO mapier_outbox (key, conversation, text) VALUES ($1, $2, $3)")
        .bind(text_key(order.id))
        .bind(&order.conversation)
        .bind(format!("Your {} is on its way.", order.item))
        .execute(&mut *transaction)
        .await?;

    let taken = sqlx::query("UPDATE stock SET count = count - 1 WHERE item = $1 AND count > 0")
        .bind(&order.item)
        .execute(&mut *transaction)
        .await?;
    if taken.rows_affected() == 0 {
        // This takes the text back too: no worker has seen its row.
        transaction.rollback().await?;
        return Ok(StatusCode::CONFLICT);
    }
    transaction.commit().await?;
    Ok(StatusCode::CREATED)
}

/// The verdict of an order's text, or its stage while it has none.
async fn text_state(
    State(database): State<PgPool>,
    Path(id): Path<i64>,
) -> Result<Response, DatabaseError> {
    let state: Option<String> =
        sqlx::query_scalar("SELECT coalesce(verdict, stage) FROM mapier_messages WHERE key = $1")
            .bind(text_key(id))
            .fetch_optional(&database)
            .await?;
    Ok(state.ok_or(StatusCode::NOT_FOUND).into_response())
}

/// A key that comes from the order's number is sent once, however often it is inserted.
fn text_key(order: i64) -> String {
    format!("order-{order}")
}

struct DatabaseError(sqlx::Error);

impl From<sqlx::Error> for DatabaseError {
    fn from(error: sqlx::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for DatabaseError {
    fn into_response(self) -> Response {
        eprintln!("{}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
