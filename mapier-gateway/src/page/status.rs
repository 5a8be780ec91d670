//! `GET /v1/status`: all that the page shows. `assets/api.js` has the same types.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use mapier_commands::{BatchProgress, Overview, ParkedItem, Timestamp, UnknownCommand};
use serde::Serialize;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::state::GatewayState;

/// The account at a glance.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// When it was read, by the ledger's clock.
    at: Time,
    /// The service that this gateway sends through.
    base_url: String,
    /// This gateway's own lanes. One that relies on another worker's has none.
    lanes_up: usize,
    /// Whether this gateway or another worker has a lane up.
    is_heard: bool,
    /// Why nothing is being sent.
    paused: Option<String>,
    /// Why no rows are taken from the outbox.
    outbox_problem: Option<String>,
    /// The account's running workers, this one included.
    workers: u64,
    /// How many commands the account may have under way.
    window: usize,
    /// `gaps` lists every gap since this time; null if no lane has ever been up.
    gaps_known_since: Option<Time>,
    /// The recent times with no lane up, oldest first. A gap that is still open ends at `at`.
    gaps: Vec<Period>,
    counts: Counts,
    /// Up to 20: the unfinished ones, then those that changed last.
    batches: Vec<Batch>,
    /// The 20 newest commands whose verdict is unknown.
    unknown: Vec<Unknown>,
    /// The 20 items of durable queues that were parked last.
    parked: Vec<Parked>,
}

#[derive(Serialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
struct Time(Timestamp);

#[derive(Serialize, ToSchema)]
struct Period {
    from: Time,
    to: Time,
}

#[derive(Serialize, ToSchema)]
struct Counts {
    /// Commands that have no verdict yet.
    open: u64,
    unknown: u64,
    parked: u64,
    /// Counting stops at this number, so a count that equals it may really be higher.
    limit: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Batch {
    name: String,
    total: u64,
    done: u64,
    not_done: u64,
    unknown: u64,
    /// When it last gained a command or a verdict.
    changed_at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Unknown {
    key: String,
    conversation: Option<String>,
    batch: Option<String>,
    closed_at: Option<Time>,
    /// The status of its settlement, if one came.
    status: Option<String>,
    /// Why it is unknown, if no settlement says so.
    reason: Option<String>,
    /// The start of its text, if the ledger has kept that.
    text: Option<String>,
    /// Whether it can be retried once it is resolved as not done.
    can_retry: bool,
}

#[derive(Serialize, ToSchema)]
struct Parked {
    id: String,
    name: String,
    tries: u32,
    #[serde(rename = "parkedAt")]
    at: Time,
    /// The start of its data.
    data: String,
}

/// What the status page shows
///
/// Its cost does not grow with the number of messages, so it can be read every second.
#[utoipa::path(get, path = "/v1/status", responses((status = 200, description = "The account at a glance", body = Status)))]
pub(crate) async fn status(
    State(state): State<Arc<GatewayState>>,
) -> Result<Json<Status>, Problem> {
    let overview = state.client.overview().await?;
    let health = state.client.health();
    let gaps = overview.gaps.iter().map(|gap| Period {
        from: Time(gap.from),
        to: Time(gap.to),
    });
    Ok(Json(Status {
        at: Time(overview.at),
        base_url: state.client.base_url().to_owned(),
        lanes_up: health.lanes_up,
        is_heard: health.is_heard,
        paused: health.paused,
        outbox_problem: health.outbox_problem,
        workers: overview.workers,
        window: health.window,
        gaps_known_since: overview.gaps_known_since.map(Time),
        gaps: gaps.collect(),
        counts: Counts {
            open: overview.open_count,
            unknown: overview.unknown_count,
            parked: overview.parked_count,
            limit: Overview::MAX_COUNT,
        },
        batches: overview.batches.into_iter().map(Into::into).collect(),
        unknown: overview.unknown.into_iter().map(Into::into).collect(),
        parked: overview.parked.into_iter().map(Into::into).collect(),
    }))
}

impl From<BatchProgress> for Batch {
    fn from(batch: BatchProgress) -> Self {
        Self {
            name: batch.name,
            total: batch.total,
            done: batch.done,
            not_done: batch.not_done,
            unknown: batch.unknown,
            changed_at: Time(batch.changed_at),
        }
    }
}

impl From<UnknownCommand> for Unknown {
    fn from(command: UnknownCommand) -> Self {
        Self {
            key: command.key,
            conversation: command.conversation,
            batch: command.batch,
            closed_at: command.closed_at.map(Time),
            status: command.status,
            reason: command.reason,
            text: command.text,
            can_retry: command.has_body,
        }
    }
}

impl From<ParkedItem> for Parked {
    fn from(item: ParkedItem) -> Self {
        Self {
            id: item.id,
            name: item.name,
            tries: item.tries,
            at: Time(item.parked_at),
            data: item.data,
        }
    }
}
