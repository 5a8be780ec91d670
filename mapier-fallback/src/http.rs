//! The transport for real servers: on `mapier-stream`, or in a browser on `fetch`.

#[cfg(all(feature = "web", target_arch = "wasm32"))]
mod browser;
#[cfg(not(all(feature = "web", target_arch = "wasm32")))]
mod native;
mod stray_text;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

#[cfg(all(feature = "web", target_arch = "wasm32"))]
use self::browser as platform;
#[cfg(not(all(feature = "web", target_arch = "wasm32")))]
use self::native as platform;
use self::platform::Client;
pub use self::platform::{Request, RequestError};
use crate::machine::Head;
use crate::runtime::{BoxFuture, Callback};
use crate::{Body, BoxError, MaybeSend, MaybeSync, Transport};

const DEFAULT_MAX_SNAPSHOT_SIZE: usize = 16 << 20;
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

type SnapshotRequest = Arc<dyn for<'a> Callback<&'a str, Result<Request, BoxError>>>;
type Prepare = Arc<dyn Callback<Request, BoxFuture<'static, Result<Request, BoxError>>>>;

/// Makes the two requests over HTTP.
///
/// On Tokio it streams on a connection of its own, and polls over a pool that its clones share. Cookies
/// that either channel receives are sent on both. In a browser it uses `fetch`.
///
/// ```
/// use mapier_fallback::{HttpTransport, Request};
///
/// let one_route = HttpTransport::route(Request::get("http://localhost:3000/jobs/7")?);
/// let many_jobs = HttpTransport::keyed(Request::get("http://localhost:3000/events")?, |key| {
///     Request::get(&format!("http://localhost:3000/jobs/{key}"))
/// })
/// .prepare(|request| async move { Ok(request.bearer("a token from the vault")?) });
/// # Ok::<(), mapier_fallback::BoxError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpTransport {
    stream: Request,
    snapshot: SnapshotRequest,
    prepare: Option<Prepare>,
    client: Client,
    max_snapshot_size: usize,
}

impl HttpTransport {
    /// One route that serves JSON or an event stream, as the `Accept` header asks.
    #[expect(clippy::missing_panics_doc, reason = "the headers are constants")]
    pub fn route(request: Request) -> Self {
        let accepting = |request: Request, media_type| {
            request
                .header("accept", media_type)
                .expect("a valid header")
        };
        Self::routes(
            accepting(request.clone(), "text/event-stream"),
            accepting(request, "application/json"),
        )
    }

    /// One route for the stream, and another for the snapshot.
    pub fn routes(stream: Request, snapshot: Request) -> Self {
        Self::new(stream, Arc::new(move |_: &str| Ok(snapshot.clone())))
    }

    /// One route for a [shared stream](crate::SharedStream), and one for each key's snapshot.
    ///
    /// `snapshot` gets the key percent-encoded, so that it stays one path segment or query value.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let all = format!("{}/resources", server.server().url());
    /// let transport = HttpTransport::keyed(Request::get(&all)?, move |key| {
    ///     Request::get(&format!("{all}/{key}"))
    /// });
    /// let binding = binding.key(|event| event.data()["key"].as_str().unwrap_or_default().into());
    /// let mut import = Fallback::new(binding, transport).share()?.subscribe("import");
    /// assert_eq!(import.next().await.ok_or("it stopped")?.data()["key"], "import");
    /// # Ok(()) }
    /// ```
    pub fn keyed(
        stream: Request,
        snapshot: impl Fn(&str) -> Result<Request, RequestError> + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        let for_key = move |key: &str| match key {
            // No encoding keeps these from naming another path.
            "." | ".." => Err("a key of `.` or `..` cannot be part of a URL".into()),
            _ => Ok(snapshot(
                &utf8_percent_encode(key, ESCAPED_IN_KEYS).to_string(),
            )?),
        };
        Self::new(stream, Arc::new(for_key))
    }

    fn new(stream: Request, snapshot: SnapshotRequest) -> Self {
        Self {
            stream,
            snapshot,
            prepare: None,
            client: Client::default(),
            max_snapshot_size: DEFAULT_MAX_SNAPSHOT_SIZE,
        }
    }

    /// Sets the connector, for a private CA, a proxy, or credentials over plain HTTP.
    #[cfg(not(all(feature = "web", target_arch = "wasm32")))]
    pub fn connector(mut self, connector: crate::Connector) -> Self {
        self.client = Client::new(connector);
        self
    }

    /// Sets the limit on a snapshot's size, which is 16 MiB by default.
    pub fn max_snapshot_size(mut self, bytes: usize) -> Self {
        self.max_snapshot_size = bytes;
        self
    }

    /// Passes each request through `prepare` just before it is sent, to add fresh credentials. Its
    /// time counts towards the request's timeout, and its error is the request's.
    pub fn prepare<F>(
        mut self,
        prepare: impl Fn(Request) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Request, BoxError>> + MaybeSend + 'static,
    {
        // A clone may be given another user's credentials, and must not share a session with this one.
        self.client.forget_cookies();
        self.prepare = Some(Arc::new(move |request| -> BoxFuture<_> {
            Box::pin(prepare(request))
        }));
        self
    }

    async fn prepared(&self, request: Request) -> Result<Request, BoxError> {
        let request = self.client.with_cookies(request);
        match &self.prepare {
            Some(prepare) => prepare(request).await,
            None => Ok(request),
        }
    }
}

impl Transport for HttpTransport {
    fn check(&self) -> Result<(), BoxError> {
        self.client.check(&self.stream)?;
        self.client.check(&(self.snapshot)("key")?)?;
        Ok(())
    }

    async fn fetch(&self, key: &str) -> Result<(Head, Bytes), BoxError> {
        let request = self.prepared((self.snapshot)(key)?).await?;
        self.client.fetch(request, self.max_snapshot_size).await
    }

    async fn open(&self, last_event_id: Option<&str>) -> Result<(Head, Body), BoxError> {
        self.open_with(last_event_id, || {}).await
    }

    async fn open_with(
        &self,
        last_event_id: Option<&str>,
        on_sent: impl Fn() + Send + Sync,
    ) -> Result<(Head, Body), BoxError> {
        let request = self.prepared(self.stream.clone()).await?;
        let (head, body) = self.client.open(&request, last_event_id, on_sent).await?;
        let excerpt = move |text: &str| request.excerpt(text);
        Ok((head, stray_text::fail_on(body, excerpt)))
    }
}

impl fmt::Debug for HttpTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpTransport")
            .field("stream", &self.stream)
            .finish_non_exhaustive()
    }
}
