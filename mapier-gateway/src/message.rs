//! A key's state as JSON, for the command line, the routes, the event log and webhooks alike.

use mapier_commands::{Entry, Outcome, Reason, Settlement, Verdict};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::EmbeddedJson;

/// The line that `mapier send` prints.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerdictLine<'a> {
    /// The idempotency key.
    key: &'a str,
    /// The id that Mapier gave the command; null if it has not been queued.
    #[schema(required)]
    command_id: Option<&'a str>,
    /// `done`, `not_done` or `unknown`; null while the command is open.
    #[schema(required, value_type = Option<String>, pattern = "^(done|not_done|unknown)$")]
    verdict: Option<Verdict>,
    /// Whether Mapier had seen the key before, and sent nothing new.
    adopted: bool,
    /// The number of retries, plus one.
    tries: u32,
    /// Mapier's frame that the verdict rests on, as it came.
    #[schema(required, value_type = Option<Object>)]
    #[serde(serialize_with = "serialize_settlement")]
    settlement: Option<Settlement<'a>>,
    /// The reason for a verdict that does not come from a settlement.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// Present if the verdict is an operator's finding.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resolved: bool,
}

/// What the ledger knows about one key.
#[derive(Serialize, ToSchema)]
pub(crate) struct Message<'a> {
    #[serde(flatten)]
    line: VerdictLine<'a>,
    /// `waiting`, `attempted`, `queued` or `closed`.
    stage: &'static str,
    /// Rises with each change, on any gateway: of two objects for a key, the one with the higher revision is newer.
    revision: u32,
}

impl<'a> VerdictLine<'a> {
    fn new(entry: &'a Entry, verdict: Option<Verdict>, reason: Option<&Reason>) -> Self {
        Self {
            key: entry.key(),
            command_id: entry.command_id(),
            verdict,
            adopted: entry.adopted(),
            tries: entry.tries(),
            settlement: entry.settlement(),
            reason: reason.map(ToString::to_string),
            resolved: matches!(reason, Some(Reason::Resolved { .. })),
        }
    }
}

impl<'a> From<&'a Entry> for VerdictLine<'a> {
    fn from(entry: &'a Entry) -> Self {
        Self::new(entry, entry.verdict(), entry.reason())
    }
}

/// ```
/// use mapier_commands::{Account, Client, Command, Ledger};
/// use mapier_gateway::VerdictLine;
/// # use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// # let client = Client::connect(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory()).await?;
///
/// let handle = client.send("order-2481", Command::text(CONVERSATION, "It has shipped.")).await?;
/// let line = serde_json::to_value(VerdictLine::from(&handle.settled().await?))?;
/// assert_eq!(line["verdict"], "done");
/// # Ok(()) }
/// ```
impl<'a> From<&'a Outcome> for VerdictLine<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self::new(outcome, Some(outcome.verdict()), outcome.reason())
    }
}

impl<'a> From<&'a Entry> for Message<'a> {
    fn from(entry: &'a Entry) -> Self {
        Self {
            line: entry.into(),
            stage: entry.stage().as_str(),
            revision: entry.changes(),
        }
    }
}

#[expect(clippy::ref_option, reason = "serde passes the field by reference")]
fn serialize_settlement<S: Serializer>(
    settlement: &Option<Settlement<'_>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (settlement.as_ref().map(|it| EmbeddedJson(it.json()))).serialize(serializer)
}
