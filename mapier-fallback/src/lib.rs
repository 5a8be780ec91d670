#![cfg_attr(feature = "http", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "http"),
    doc = "Server-Sent Events for latency and polling for correctness, behind one version gate."
)]

mod binding;
mod diagnostic;
#[cfg(feature = "tokio")]
mod driver;
mod event;
#[cfg(any(feature = "http", all(feature = "web", target_arch = "wasm32")))]
mod http;
pub mod machine;
mod policy;
#[cfg(feature = "tokio")]
mod runtime;
mod status;
#[cfg(feature = "tokio")]
pub mod testing;
#[cfg(feature = "tokio")]
mod transport;
mod version;

pub use binding::Binding;
#[cfg(feature = "tokio")]
pub use bytes::Bytes;
pub use diagnostic::{Degradation, Diagnostic, Failure, GapKind, Outage, VersionGap};
#[cfg(feature = "tokio")]
pub use driver::{Fallback, Handle, PollGate, SharedStream, Subscription};
pub use event::{Decode, Event, Origin};
#[cfg(any(feature = "http", all(feature = "web", target_arch = "wasm32")))]
pub use http::{HttpTransport, Request, RequestError};
#[cfg(feature = "http")]
pub use mapier_stream::Connector;
pub use mapier_stream::Exponential;
pub use policy::{ConfigError, Policy, StreamRefusal};
#[cfg(feature = "tokio")]
pub use runtime::{MaybeSend, MaybeSync};
pub use sse_wire;
pub use status::{Channel, Status, StopReason};
#[cfg(feature = "tokio")]
pub use transport::{Body, Piece, Transport};
pub use version::{IntoVersion, InvalidVersion, Version};

/// The error of a decoder, a reducer or a transport.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
