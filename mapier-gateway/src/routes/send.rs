//! `POST /v1/messages`.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use mapier_commands::{Client, Command, Entry, Error, Schedule, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::wait::{self, WaitParams};
use crate::extract::{JsonBody, Params};
use crate::message::Message;
use crate::problem::Problem;
use crate::state::GatewayState;

/// The columns of `mapier_outbox`: a key, and either a conversation and a text, or a type and a body.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMessage {
    /// The idempotency key. Derive it from what the message is for, such as an order's number.
    key: String,
    conversation: Option<String>,
    text: Option<String>,
    /// The command's type, such as `reaction.tapback`.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// The command's whole body, with its `target` and `payload`.
    #[schema(value_type = Option<Object>)]
    body: Option<Map<String, Value>>,
    /// If given, it must name the gateway's own account.
    account: Option<String>,
    /// The name of a batch. Single messages go ahead of batches.
    batch: Option<String>,
    /// It waits until this time.
    #[serde(alias = "sendAfter")]
    #[schema(value_type = Option<String>, format = DateTime)]
    send_after: Option<Timestamp>,
    /// If it has not left by this time, it ends as not done.
    #[serde(alias = "sendBy")]
    #[schema(value_type = Option<String>, format = DateTime)]
    send_by: Option<Timestamp>,
}

/// Send a message
///
/// Answers once the message is durable. The same key and body again send nothing, and get the same message.
#[utoipa::path(post, path = "/v1/messages", params(WaitParams), request_body = NewMessage, responses(
    (status = 200, description = "It has a verdict, which may be `not_done`", body = Message),
    (status = 202, description = "It is open", body = Message),
))]
pub(crate) async fn send(
    State(state): State<Arc<GatewayState>>,
    Params(wait): Params<WaitParams>,
    JsonBody(message): JsonBody<NewMessage>,
) -> Result<Response, Problem> {
    let wait = wait.reserve(&state)?;
    let entry = message.enqueue(&state.client).await?;
    Ok(wait::response(&wait.for_verdict(&state, entry).await))
}

impl NewMessage {
    async fn enqueue(self, client: &Client) -> Result<Entry, Problem> {
        if self.account.is_some_and(|name| name != client.account()) {
            return Err(Problem::invalid_field(format_args!(
                "`account`: this gateway sends for {:?}; leave the field out, or call that account's gateway",
                client.account()
            )));
        }
        let is_text = self
            .kind
            .as_deref()
            .is_none_or(|kind| kind == Command::MESSAGE_SEND);
        let command = match (self.conversation, self.text, self.kind, self.body) {
            (Some(conversation), Some(text), _, None) if is_text => {
                if conversation.trim().is_empty() || text.is_empty() {
                    return Err(Problem::invalid_field(
                        "neither `conversation` nor `text` may be empty",
                    ));
                }
                Command::text(conversation.trim(), text)
            }
            (None, None, Some(kind), Some(body)) => {
                Command::new(&kind, &body).map_err(Problem::invalid_field)?
            }
            _ => {
                return Err(Problem::invalid_field(
                    "give either `conversation` and `text`, or `type` and `body`",
                ));
            }
        };
        if (self.send_after.zip(self.send_by)).is_some_and(|(after, by)| by <= after) {
            return Err(Problem::invalid_field(
                "`send_by` must be later than `send_after`",
            ));
        }
        let mut schedule = Schedule::default();
        (schedule.batch, schedule.send_after, schedule.send_by) =
            (self.batch, self.send_after, self.send_by);
        let mut entries = client.enqueue(&[(self.key, command)], &schedule).await?;
        Ok(entries.pop().unwrap_or(Err(Error::ShutDown))?)
    }
}
