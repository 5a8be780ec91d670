//! One signed POST, and what its answer means.

use std::error::Error;
use std::time::Duration;

use mapier_commands::Timestamp;
use mapier_stream::http::StatusCode;
use mapier_stream::{Client, ConfigError, Connector, Request, retry_after};

use super::WebhookSecret;
use super::dispatcher::Outcome;
use super::webhook::Webhook;

const TIMEOUT: Duration = Duration::from_secs(15);
/// A response's body is not used, but is read into memory, and many may be read at once.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Receiver {
    client: Client,
    request: Request,
    secret: WebhookSecret,
}

pub(super) struct PostResult {
    pub(super) outcome: Outcome,
    /// The receiver's status, or why there was none.
    pub(super) status: Result<StatusCode, String>,
}

impl Receiver {
    pub(super) fn new(
        request: Request,
        secret: WebhookSecret,
        connector: &Connector,
    ) -> Result<Self, ConfigError> {
        let receiver = Self {
            client: Client::new(connector.clone()).with_body_limit(MAX_RESPONSE_BYTES),
            request,
            secret,
        };
        connector.check(&receiver.signed("evt_0", b"")?)?;
        Ok(receiver)
    }

    pub(super) fn shown_url(&self) -> String {
        self.request.shown_url()
    }

    pub(super) async fn post<T>(&self, webhook: Webhook<T>) -> (Webhook<T>, PostResult) {
        let result = match self.signed(webhook.delivery.id(), &webhook.body) {
            Ok(request) => self.send(&request.json(webhook.body.clone())).await,
            Err(error) => without_status(Outcome::Failed(Duration::ZERO), &error),
        };
        (webhook, result)
    }

    fn signed(&self, id: &str, body: &[u8]) -> Result<Request, ConfigError> {
        let now = Timestamp::now().as_second();
        (self.request.clone())
            .header("webhook-id", id)?
            .header("webhook-timestamp", now.to_string())?
            .header("webhook-signature", self.secret.sign(id, now, body))
    }

    async fn send(&self, request: &Request) -> PostResult {
        let response = match self.client.send(request, TIMEOUT).await {
            Ok(response) => response,
            Err(error) if error.is_unsent() => return without_status(Outcome::Unreachable, &error),
            Err(error) => return without_status(Outcome::Failed(Duration::ZERO), &error),
        };
        let wait = retry_after(response.headers()).unwrap_or_default();
        PostResult {
            outcome: match response.status().as_u16() {
                200..300 => Outcome::Accepted,
                // This does not count as a try of the event. The driver stops forwarding.
                410 => Outcome::Unreachable,
                429 | 502..=504 => Outcome::Busy(wait),
                _ => Outcome::Failed(wait),
            },
            status: Ok(response.status()),
        }
    }
}

fn without_status(outcome: Outcome, error: &dyn Error) -> PostResult {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    PostResult {
        outcome,
        status: Err(causes.join(": ")),
    }
}

#[cfg(test)]
mod tests;
