//! One POST, and what its reply proves.

use std::sync::Arc;
use std::time::Duration;

use mapier_stream::http::{Method, StatusCode};
use mapier_stream::{ConfigError, Refusal, Request, RetryRules};
use serde::Deserialize;
use tokio::sync::watch;

use crate::error::describe;
use crate::record::{AttemptId, Record, Reply};
use crate::tracker::Phase;
use crate::{Account, Reason};

/// The pause after a 429 that names none.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
/// Only the bound on `Retry-After` is used. [`classify`] says what each status proves.
const RETRY_RULES: RetryRules = RetryRules {
    longest_retry_after: Duration::from_secs(15 * 60),
    ..RetryRules::DEFAULT
};
/// How long a POST under way may still take once the worker has stopped.
const GRACE: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// An attempt that the ledger has recorded.
pub(super) struct Post {
    pub(super) record: Arc<Record>,
    pub(super) attempt: AttemptId,
    pub(super) timeout: Duration,
}

pub(super) struct Posted {
    pub(super) post: Post,
    pub(super) reply: Reply,
    /// For how long Mapier wants no POST at all.
    pub(super) pause: Option<Duration>,
}

impl Posted {
    pub(super) fn is_unauthenticated(&self) -> bool {
        self.reply == Reply::Refused(Reason::Unauthenticated)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    command_id: Arc<str>,
    /// Of any type, so that an odd one does not lose the id.
    #[serde(default)]
    disposition: serde_json::Value,
}

pub(super) struct Poster {
    account: Account,
    http: mapier_stream::Client,
    phase: watch::Receiver<Phase>,
}

impl Poster {
    pub(super) fn new(account: &Account, phase: watch::Receiver<Phase>) -> Self {
        Self {
            http: mapier_stream::Client::new(account.connector().clone())
                .with_body_limit(MAX_REPLY_BYTES),
            account: account.clone(),
            phase,
        }
    }

    pub(super) async fn send(self: Arc<Self>, post: Post) -> Posted {
        let stopped = async {
            self.phase
                .clone()
                .wait_for(|phase| matches!(phase, Phase::Stopped(_)))
                .await
                .ok();
            tokio::time::sleep(GRACE).await;
        };
        let (reply, pause) = tokio::select! {
            biased;
            answer = self.exchange(&post) => answer,
            () = stopped => (Reply::Doubtful { cause: "the client stopped before the reply came".to_owned() }, None),
        };
        if let Some(cause) = reply.cause_to_resend() {
            tracing::debug!(key = &*post.record.key, cause, "a POST got no 202");
        }
        Posted { post, reply, pause }
    }

    async fn exchange(&self, post: &Post) -> (Reply, Option<Duration>) {
        let request = match self.request(&post.record) {
            Ok(request) => request,
            Err(error) => {
                return (
                    Reply::Refused(Reason::NotAccepted {
                        cause: describe(&error),
                    }),
                    None,
                );
            }
        };
        let response = match self.http.send(&request, post.timeout).await {
            Ok(response) => response,
            Err(error) if error.is_unsent() => {
                return (
                    Reply::Unreachable {
                        cause: describe(&error),
                    },
                    None,
                );
            }
            Err(error) => {
                return (
                    Reply::Doubtful {
                        cause: describe(&error),
                    },
                    None,
                );
            }
        };
        if response.status().is_success() {
            let reply = match serde_json::from_slice(response.body()) {
                Ok(Accepted {
                    command_id,
                    disposition,
                }) if !command_id.is_empty() => Reply::Queued {
                    command_id,
                    adopted: disposition == "adopted",
                },
                _ => Reply::Doubtful {
                    cause: format!("HTTP {} came without a commandId", response.status()),
                },
            };
            return (reply, None);
        }
        let refusal = Refusal::new(&request, response);
        let pause = match refusal.status() {
            StatusCode::TOO_MANY_REQUESTS => Some(refusal.retry_after().unwrap_or(DEFAULT_PAUSE)),
            StatusCode::SERVICE_UNAVAILABLE => refusal.retry_after(),
            _ => None,
        };
        (
            classify(&refusal),
            pause.map(|pause| RETRY_RULES.bound_retry_after(pause)),
        )
    }

    fn request(&self, record: &Record) -> Result<Request, ConfigError> {
        let path = format!("/v1/commands/{}", record.request.kind);
        Ok((self.account.request(Method::POST, &path)?)
            .header("idempotency-key", record.wire_key())?
            .json(record.body.as_deref().unwrap_or_default().to_owned()))
    }
}

fn classify(refusal: &Refusal) -> Reply {
    match refusal.status().as_u16() {
        401 => Reply::Refused(Reason::Unauthenticated),
        425 | 429 => Reply::Deferred {
            cause: refusal.to_string(),
        },
        // A 409 may mean that this key's first request is still running, and a proxy may say 408 of
        // a request that it has passed on. Past 451, proxies have codes of their own for lost replies.
        status @ (301 | 307 | 308 | 400..=407 | 410..=431 | 451) => {
            Reply::Refused(Reason::Refused {
                status,
                body: refusal.excerpt().to_owned(),
            })
        }
        // Also a 5xx, which may come after the command was queued, and a 302 or 303, which may report success.
        _ => Reply::Doubtful {
            cause: refusal.to_string(),
        },
    }
}
