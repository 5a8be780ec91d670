//! Sets the event source up for a Metasys stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mapier_stream::http::HeaderMap;
use mapier_stream::http::header::AUTHORIZATION;
use mapier_stream::{ConfigError, Connector, EventSource, Exponential, Policy, Request};
use secrecy::ExposeSecret;

use crate::tokens::Tokens;

// The server buffers for 30 s after a drop. These fit ten quick failures into that time, or three
// attempts that hang.
const BACKOFF: Exponential = Exponential::new(Duration::from_millis(100), Duration::from_secs(3));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const LONGEST_RETRY_HINT: Duration = Duration::from_secs(1);

/// The generation of the token that the latest attempt carried.
#[derive(Debug, Default)]
pub(crate) struct TokenUsed(AtomicU64);

impl TokenUsed {
    pub(crate) fn generation(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A source that makes each attempt with the newest token.
pub(crate) fn build(
    request: Request,
    connector: Connector,
    tokens: Tokens,
    used: Arc<TokenUsed>,
) -> Result<EventSource, ConfigError> {
    let mut policy = Policy::default();
    policy.backoff = Arc::new(BACKOFF);
    policy.connect_timeout = Some(CONNECT_TIMEOUT);
    policy.retry_hint_bounds = Duration::ZERO..=LONGEST_RETRY_HINT;
    EventSource::builder(request)
        .policy(policy)
        .connector(connector)
        // The vendor names no content type.
        .any_content_type(true)
        // Reconnecting would not help, because the server would send the same event again.
        .skip_oversized(true)
        // The machine decides which refusals are final. A 204 is not one: it leads to a new stream.
        .retry_if(|_| true)
        .fresh_headers(move |_| {
            let (tokens, used) = (tokens.clone(), Arc::clone(&used));
            async move {
                let token = tokens.current().await?;
                used.0.store(token.generation, Ordering::Relaxed);
                let bearer = format!("Bearer {}", token.secret.expose_secret()).parse()?;
                Ok(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            }
        })
        .build()
}
