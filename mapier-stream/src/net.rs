//! HTTP: one connector, and on it plain requests and streams.

mod accept;
mod body;
mod cause;
mod client;
mod connection;
mod connector;
mod cookies;
mod dial;
mod endpoint;
mod error;
mod inflate;
mod link;
mod open;
mod pool;
mod proxy;
mod redact;
mod redirect;
mod refusal;
mod request;
mod retry_after;
mod service;
mod tls;

use std::pin::Pin;

pub use body::StreamBody;
pub use cause::Cause;
pub use client::Client;
pub use connector::{Connector, ConnectorBuilder};
pub use cookies::CookieJar;
pub use error::{BoxError, ConfigError, TransportError, TransportErrorKind};
pub(crate) use link::{Input, Link};
pub(crate) use open::{Carrier, LAST_EVENT_ID};
pub use refusal::Refusal;
pub use request::Request;
pub use retry_after::retry_after;
pub(crate) use service::HttpService;
pub use tls::{CertificateVerifier, client_identity, crypto_provider};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
