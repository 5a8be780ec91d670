//! Posts each stored event as a webhook, until it is accepted.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures_util::future::join_all;
use jiff::Timestamp;
use mapier_commands::{Delivery, Error, Queue, StoredEvent};
use mapier_stream::{Backoff, Exponential, Request, retry_after};
use tokio::time::{Instant, sleep};

use super::signature::Signer;
use crate::duration;
use crate::exit::Exit;
use crate::output::{self, EventLine, note};

/// How many events are leased in one commit.
const BATCH: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Leaves room in a lease of 60 s for one request and one pause.
const RENEW_AFTER: Duration = Duration::from_secs(20);
/// The pause of all forwarding while the receiver is down or busy.
const PAUSE: Exponential = Exponential::new(Duration::from_millis(250), Duration::from_secs(5));
/// After this many "busy" answers to one event, the event may be the cause: others go first.
const MAX_BUSY: u32 = 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// The rest of one event that the receiver failed on, while the others go ahead.
const REST: Exponential =
    Exponential::new(Duration::from_secs(1), Duration::from_secs(300)).factor(1.5);

pub(super) struct Receiver {
    pub(super) client: mapier_stream::Client,
    pub(super) request: Request,
    pub(super) signer: Signer,
    /// The name under which its events wait in the ledger.
    pub(super) queue: String,
}

impl Receiver {
    pub(super) async fn drain(&self, mut queue: Queue<StoredEvent>) -> anyhow::Result<Exit> {
        loop {
            match queue.next_batch(BATCH).await {
                Ok(batch) => self.deliver(batch.into()).await?,
                // The client keeps the events that it hears until the ledger is back.
                Err(Error::Ledger(error)) => {
                    note::warning(error);
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn deliver(&self, mut batch: VecDeque<Delivery<StoredEvent>>) -> anyhow::Result<()> {
        let (mut renewed, mut pauses) = (Instant::now(), 0);
        while let Some(event) = batch.pop_front() {
            let label = format!("{} {}", event.id(), event.name());
            // A write that fails or comes late means only a second delivery under the same id.
            match self.post(&event).await? {
                Answer::Accepted(status) => {
                    note::activity(format_args!("{label}: {status}"));
                    tokio::spawn(event.ack());
                    pauses = 0;
                }
                Answer::Failed { cause, wait, blame } if blame.is_on_receiver(pauses) => {
                    let pause = PAUSE.delay(pauses, fastrand::f64()).max(wait);
                    warn(&label, &cause, pause);
                    batch.push_front(event);
                    pauses = pauses.saturating_add(1);
                    sleep(pause).await;
                }
                Answer::Failed { cause, wait, .. } => {
                    let rest = REST.delay(event.tries().saturating_sub(1), fastrand::f64());
                    warn(&label, &cause, rest.max(wait));
                    tokio::spawn(event.retry_after(rest.max(wait)));
                    pauses = 0;
                }
            }
            if renewed.elapsed() > RENEW_AFTER {
                join_all(batch.iter().map(Delivery::renew)).await;
                renewed = Instant::now();
            }
        }
        Ok(())
    }

    async fn post(&self, event: &Delivery<StoredEvent>) -> anyhow::Result<Answer> {
        let body = output::to_json(&EventLine {
            event: event.name(),
            id: StoredEvent::id(event).unwrap_or_default(),
            data: event.data(),
        });
        let now = Timestamp::now().as_second();
        let request = (self.request.clone())
            .header("webhook-id", event.id())?
            .header("webhook-timestamp", now.to_string())?
            .header(
                "webhook-signature",
                self.signer.sign(event.id(), now, &body),
            )?
            .json(body);
        let reply = match self.client.send(&request, REQUEST_TIMEOUT).await {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(Answer::Failed {
                    blame: if error.is_unsent() {
                        Blame::Down
                    } else {
                        Blame::Event
                    },
                    cause: format!("{:#}", anyhow!(error)),
                    wait: Duration::ZERO,
                });
            }
        };
        let blame = match reply.status().as_u16() {
            200..300 => return Ok(Answer::Accepted(reply.status())),
            410 => bail!(
                "{} answered 410 Gone, so it wants no more webhooks; the unsent ones stay in the ledger",
                request.shown_url()
            ),
            429 | 502..=504 => Blame::Busy,
            _ => Blame::Event,
        };
        let wait = retry_after(reply.headers()).unwrap_or_default();
        Ok(Answer::Failed {
            cause: reply.status().to_string(),
            wait: wait.min(MAX_RETRY_AFTER),
            blame,
        })
    }
}

enum Answer {
    Accepted(mapier_stream::http::StatusCode),
    Failed {
        cause: String,
        /// What `Retry-After` asks for.
        wait: Duration,
        blame: Blame,
    },
}

/// Where a failure seems to lie. One event that the receiver cannot take must not block the rest.
#[derive(Clone, Copy)]
enum Blame {
    Down,
    Busy,
    Event,
}

impl Blame {
    fn is_on_receiver(self, pauses: u32) -> bool {
        match self {
            Self::Down => true,
            Self::Busy => pauses < MAX_BUSY,
            Self::Event => false,
        }
    }
}

fn warn(label: &str, cause: &str, wait: Duration) {
    let wait = duration::show(wait);
    note::warning(format_args!("{label}: {cause}; trying again in {wait}"));
}
