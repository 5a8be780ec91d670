#![cfg_attr(feature = "mapier", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "mapier"),
    doc = "A reconnecting event source for any SSE endpoint, and the machines beneath it."
)]

mod backoff;
mod media_type;
mod moment;
mod policy;
mod reconnect;
mod redactor;
mod renewal;
mod retry_after;
mod retry_rules;

#[cfg(feature = "tokio")]
mod clock;
#[cfg(feature = "http")]
mod counters;
#[cfg(feature = "gap")]
mod gap;
#[cfg(feature = "mapier")]
pub mod lanes;
#[cfg(feature = "http")]
mod net;
#[cfg(feature = "mapier")]
mod response;
#[cfg(feature = "http")]
mod source;

pub use backoff::{Backoff, Exponential};
#[cfg(feature = "tokio")]
pub use clock::Clock;
pub use media_type::media_type;
pub use moment::Moment;
pub use policy::Policy;
pub use reconnect::{Action, Ending, Phase, Reconnector, Timeout};
pub use redactor::Redactor;
pub use renewal::{Renewal, RenewalStep};
pub use retry_after::parse_retry_after;
pub use retry_rules::{Failures, Retry, RetryRules};
#[cfg(feature = "http")]
pub use {
    bytes, futures_core, http,
    net::{
        BoxError, Cause, CertificateVerifier, Client, ConfigError, Connector, ConnectorBuilder,
        CookieJar, Refusal, Request, StreamBody, TransportError, TransportErrorKind,
        client_identity, crypto_provider, retry_after,
    },
    rustls,
    source::{Attempt, Error, Event, EventSource, EventSourceBuilder, OwnedEvent},
    sse_wire, tower_service,
};
#[cfg(feature = "gap")]
pub use {gap::Gap, jiff::Timestamp};
#[cfg(feature = "mapier")]
pub use {
    mapier_types,
    response::{
        Account, Delivery, LaneDown, OwnedDelivery, OwnedResponseEvent, ResponseError,
        ResponseEvent, ResponseStream, ResponseStreamBuilder,
    },
    secrecy,
};
#[cfg(feature = "json")]
pub use {serde_json, source::JsonStream};
