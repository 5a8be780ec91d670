//! HTTP: one connector, and on it pooled requests and unpooled streams.

mod body;
mod cause;
mod client;
mod connector;
mod dial;
mod endpoint;
mod error;
mod excerpt;
mod link;
mod open;
mod proxy;
mod redirect;
mod refusal;
mod request;
mod retry_after;
mod tls;

use std::pin::Pin;

pub use body::StreamBody;
pub use cause::Cause;
pub use client::Client;
pub use connector::{Connector, ConnectorBuilder};
pub use error::{BoxError, ConfigError, TransportError, TransportErrorKind};
pub(crate) use link::{Input, Link};
pub(crate) use open::LAST_EVENT_ID;
pub use refusal::Refusal;
pub use request::Request;
pub use retry_after::retry_after;

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
