//! `GET /v1/messages`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use mapier_commands::{Cursor, Filter, Timestamp, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::Params;
use crate::limits::MAX_PAGE_SIZE;
use crate::message::Message;
use crate::problem::Problem;
use crate::state::GatewayState;

const DEFAULT_PAGE_SIZE: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ListParams {
    /// Any of `done`, `not_done`, `unknown` and `open`, separated by commas.
    verdict: Option<String>,
    /// Only the rows of the batch with this name.
    batch: Option<String>,
    /// Only the messages to this conversation.
    conversation: Option<String>,
    /// Only those recorded since a time (RFC 3339), or within a duration such as `24h`.
    since: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 1,000; 100 by default.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct MessagePage<'a> {
    /// Oldest first.
    messages: Vec<Message<'a>>,
    /// The `after` of the next page; null after the last.
    #[schema(required)]
    next: Option<String>,
}

/// List messages
#[utoipa::path(get, path = "/v1/messages", params(ListParams), responses(
    (status = 200, description = "A page of the account's messages", body = MessagePage),
))]
pub(crate) async fn list(
    State(state): State<Arc<GatewayState>>,
    Params(params): Params<ListParams>,
) -> Result<Response, Problem> {
    let limit = params.limit.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&limit) {
        return Err(Problem::invalid_parameter(format_args!(
            "`limit` is from 1 to {MAX_PAGE_SIZE}"
        )));
    }
    let cursor = |text: &str| {
        Cursor::parse(text).ok_or_else(|| {
            Problem::invalid_parameter("`after` takes the `next` of an earlier page")
        })
    };
    let after = params.after.as_deref().map(cursor).transpose()?;
    let page = state.client.list(&params.filter()?, after, limit).await?;
    let page = MessagePage {
        messages: page.entries.iter().map(Message::from).collect(),
        next: page.next.map(|cursor| cursor.to_string()),
    };
    Ok(Json(page).into_response())
}

impl ListParams {
    fn filter(self) -> Result<Filter, Problem> {
        let mut filter = Filter::default();
        for name in self.verdict.iter().flat_map(|names| names.split(',')) {
            // Duplicates are dropped, because each verdict in the filter costs a query.
            let wanted = parse_verdict(name)?;
            filter
                .verdicts
                .extend((!filter.verdicts.contains(&wanted)).then_some(wanted));
        }
        filter.batch = self.batch;
        filter.conversation = self.conversation.map(|id| id.trim().to_owned());
        filter.since = self.since.as_deref().map(parse_since).transpose()?;
        Ok(filter)
    }
}

fn parse_verdict(name: &str) -> Result<Option<Verdict>, Problem> {
    match name {
        "done" => Ok(Some(Verdict::Done)),
        "not_done" | "not-done" => Ok(Some(Verdict::NotDone)),
        "unknown" => Ok(Some(Verdict::Unknown)),
        "open" => Ok(None),
        _ => Err(Problem::invalid_parameter(
            "`verdict` is any of done, not_done, unknown and open, separated by commas",
        )),
    }
}

fn parse_since(text: &str) -> Result<Timestamp, Problem> {
    // In lower case, because humantime reads `5M` as five months.
    let ago = || {
        Timestamp::now()
            .checked_sub(humantime::parse_duration(&text.to_lowercase()).ok()?)
            .ok()
    };
    (text.parse().ok().or_else(ago)).ok_or_else(|| {
        Problem::invalid_parameter("`since` is a time such as 2027-03-01T09:00:00Z (write a + as %2B), or a duration such as 24h")
    })
}
