//! The interface between the driver and an HTTP client.

use std::time::Duration;

use bytes::Bytes;

use crate::machine::Head;
use crate::runtime::BoxStream;
use crate::{BoxError, MaybeSend, MaybeSync};

/// Makes the two requests.
///
/// Each call builds its request anew, so that it picks up fresh credentials. It returns a response
/// of any status, and fails only if there is none. Timeouts are the driver's job: it cancels a
/// request by dropping its future or its body.
///
/// ```
/// # use mapier_fallback::*;
/// # use mapier_sandbox::dual::{Delivery, DualSandbox};
/// # use serde_json::Value;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let server = DualSandbox::start(Default::default()).await?;
/// # let transport = HttpTransport::route(Request::get(&server.url())?);
/// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
/// use mapier_fallback::{Bytes, machine::Head};
///
/// /// Logs each poll of another transport.
/// struct Logged<X>(X);
///
/// impl<X: Transport> Transport for Logged<X> {
///     async fn fetch(&self, key: &str) -> Result<(Head, Bytes), BoxError> {
///         println!("polling {key:?}");
///         self.0.fetch(key).await
///     }
///
///     async fn open(&self, last_event_id: Option<&str>) -> Result<(Head, Body), BoxError> {
///         self.0.open(last_event_id).await
///     }
/// }
///
/// let mut job = Fallback::new(binding, Logged(transport)).subscribe()?;
/// assert!(job.next().await.is_some());
/// # Ok(()) }
/// ```
pub trait Transport: MaybeSend + MaybeSync + 'static {
    /// Finds a setting that would fail every request. It is called once, before any is made.
    ///
    /// # Errors
    /// The error reaches the caller as [`ConfigError::Transport`](crate::ConfigError::Transport).
    fn check(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Fetches the snapshot of the subscription with this key, which is empty unless the stream is
    /// shared. The body is read only after a 2xx.
    fn fetch(&self, key: &str)
    -> impl Future<Output = Result<(Head, Bytes), BoxError>> + MaybeSend;

    /// Requests the stream.
    fn open(
        &self,
        last_event_id: Option<&str>,
    ) -> impl Future<Output = Result<(Head, Body), BoxError>> + MaybeSend;

    /// As [`open`](Self::open), and calls `on_sent` once the request has left. From then on the
    /// policy's `stale_timeout` applies in place of its `connect_timeout`, because some servers send
    /// the response's head only with their first event. By default it is never called.
    fn open_with(
        &self,
        last_event_id: Option<&str>,
        _on_sent: impl Fn() + Send + Sync,
    ) -> impl Future<Output = Result<(Head, Body), BoxError>> + MaybeSend {
        self.open(last_event_id)
    }
}

/// What an open stream carries: a pinned and boxed stream, which is `Send` except in a browser.
pub type Body = BoxStream<'static, Result<Piece, BoxError>>;

/// A part of a stream.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Piece {
    /// Raw bytes, cut anywhere. Prefer these: comments then count as signs of life.
    Bytes(Bytes),
    /// A frame that the transport has parsed.
    Frame(sse_wire::OwnedEvent),
    /// A `retry` field that the transport has parsed.
    Retry(Duration),
}
