//! One signed POST, and what its answer means.

use std::error::Error;
use std::time::Duration;

use mapier_commands::Timestamp;
use mapier_stream::http::StatusCode;
use mapier_stream::{Client, ConfigError, Connector, Request, retry_after};

use super::WebhookSecret;
use super::dispatcher::Reply;
use super::webhook::Webhook;

const TIMEOUT: Duration = Duration::from_secs(15);
/// The body of an answer is not used, but many may be read at once.
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Receiver {
    client: Client,
    request: Request,
    secret: WebhookSecret,
}

pub(super) struct Answer {
    pub(super) reply: Reply,
    /// Or why there was none.
    pub(super) status: Result<StatusCode, String>,
}

impl Receiver {
    pub(super) fn new(
        request: Request,
        secret: WebhookSecret,
        connector: &Connector,
    ) -> Result<Self, ConfigError> {
        let receiver = Self {
            client: Client::new(connector.clone()).with_body_limit(MAX_ANSWER_BYTES),
            request,
            secret,
        };
        connector.check(&receiver.signed("evt_0", b"")?)?;
        Ok(receiver)
    }

    pub(super) fn shown_url(&self) -> String {
        self.request.shown_url()
    }

    pub(super) async fn post<T>(&self, webhook: Webhook<T>) -> (Webhook<T>, Answer) {
        let answer = match self.signed(webhook.delivery.id(), &webhook.body) {
            Ok(request) => self.send(&request.json(webhook.body.clone())).await,
            Err(error) => no_status(Reply::Failed(Duration::ZERO), &error),
        };
        (webhook, answer)
    }

    fn signed(&self, id: &str, body: &[u8]) -> Result<Request, ConfigError> {
        let now = Timestamp::now().as_second();
        (self.request.clone())
            .header("webhook-id", id)?
            .header("webhook-timestamp", now.to_string())?
            .header("webhook-signature", self.secret.sign(id, now, body))
    }

    async fn send(&self, request: &Request) -> Answer {
        let response = match self.client.send(request, TIMEOUT).await {
            Ok(response) => response,
            Err(error) if error.is_unsent() => return no_status(Reply::Unreachable, &error),
            Err(error) => return no_status(Reply::Failed(Duration::ZERO), &error),
        };
        let wait = retry_after(response.headers()).unwrap_or_default();
        Answer {
            reply: match response.status().as_u16() {
                200..300 => Reply::Accepted,
                // The receiver is not there any more, which is no fault of the event's.
                410 => Reply::Unreachable,
                429 | 502..=504 => Reply::Busy(wait),
                _ => Reply::Failed(wait),
            },
            status: Ok(response.status()),
        }
    }
}

fn no_status(reply: Reply, error: &dyn Error) -> Answer {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    Answer {
        reply,
        status: Err(causes.join(": ")),
    }
}

#[cfg(test)]
mod tests;
