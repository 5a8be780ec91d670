//! One POST, and what its reply proves.

use std::time::Duration;

use mapier_stream::http::{Method, StatusCode};
use mapier_stream::{ConfigError, Refusal, Request};
use serde::Deserialize;

use super::Worker;
use crate::error::describe;
use crate::rules::record::{EntryRecord, Reply};
use crate::{Reason, key};

/// The pause after a 429 that names none.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    command_id: String,
    /// Of any type, so that an odd one does not lose the id.
    #[serde(default)]
    disposition: serde_json::Value,
}

impl Worker {
    pub(super) async fn post(&self, entry: &EntryRecord, timeout: Duration) -> Reply {
        let request = match self.request(entry) {
            Ok(request) => request,
            Err(error) => {
                return Reply::Refused(Reason::NotAccepted {
                    cause: describe(&error),
                });
            }
        };
        let response = match self.http.send(&request, timeout).await {
            Ok(response) => response,
            Err(error) if error.is_unsent() => {
                return Reply::NotTaken {
                    cause: describe(&error),
                };
            }
            Err(error) => {
                return Reply::Doubtful {
                    cause: describe(&error),
                };
            }
        };
        if response.status().is_success() {
            return match serde_json::from_slice(response.body()) {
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
        }
        let refusal = Refusal::new(&request, response);
        let pause = match refusal.status() {
            StatusCode::TOO_MANY_REQUESTS => Some(refusal.retry_after().unwrap_or(DEFAULT_PAUSE)),
            StatusCode::SERVICE_UNAVAILABLE => refusal.retry_after(),
            _ => None,
        };
        if let Some(pause) = pause {
            let until = self.now() + pause;
            self.change_conditions(|conditions| {
                conditions.hold_until = conditions.hold_until.max(until);
            });
        }
        classify(&refusal)
    }

    fn request(&self, entry: &EntryRecord) -> Result<Request, ConfigError> {
        let request = self
            .service
            .request(Method::POST, &format!("/v1/commands/{}", entry.kind))?;
        Ok(request
            .header("idempotency-key", &*key::on_the_wire(&entry.key))?
            .json(entry.body.clone().unwrap_or_default()))
    }
}

fn classify(refusal: &Refusal) -> Reply {
    match refusal.status().as_u16() {
        401 => Reply::Refused(Reason::Unauthenticated),
        425 | 429 => Reply::NotTaken {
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
