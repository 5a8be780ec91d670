//! The transport for real servers, on `mapier-stream`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use mapier_stream::http::Response;
use mapier_stream::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use mapier_stream::{Client, ConfigError, Connector, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::machine::Head;
use crate::{Body, BoxError, Piece, Transport};

const DEFAULT_MAX_SNAPSHOT_SIZE: usize = 16 << 20;
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

type SnapshotRequest = Arc<dyn Fn(&str) -> Result<Request, BoxError> + Send + Sync>;
type Prepare = Arc<dyn Fn(Request) -> BoxFuture<'static, Result<Request, BoxError>> + Send + Sync>;

/// Streams on a connection of its own, and polls over a pool that its clones share.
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
    connector: Connector,
    client: Client,
    max_snapshot_size: usize,
}

impl HttpTransport {
    /// One route that serves JSON or an event stream, as the `Accept` header asks.
    #[expect(clippy::missing_panics_doc, reason = "the headers are constants")]
    pub fn route(request: Request) -> Self {
        let accepting = |request: Request, media_type| {
            request.header(ACCEPT, media_type).expect("a valid header")
        };
        Self::routes(
            accepting(request.clone(), "text/event-stream"),
            accepting(request, "application/json"),
        )
    }

    /// One route for the stream, and another for the snapshot.
    pub fn routes(stream: Request, snapshot: Request) -> Self {
        Self::new(stream, Arc::new(move |_| Ok(snapshot.clone())))
    }

    /// One route for a [shared stream](crate::SharedStream), and one for each key's snapshot.
    ///
    /// `snapshot` gets the key percent-encoded, so that it stays one path segment or query value.
    pub fn keyed(
        stream: Request,
        snapshot: impl Fn(&str) -> Result<Request, ConfigError> + Send + Sync + 'static,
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
        let connector = Connector::new();
        Self {
            stream,
            snapshot,
            prepare: None,
            client: Client::new(connector.clone()),
            connector,
            max_snapshot_size: DEFAULT_MAX_SNAPSHOT_SIZE,
        }
    }

    /// Sets the connector, for a private CA, a proxy, or credentials over plain HTTP.
    pub fn connector(mut self, connector: Connector) -> Self {
        self.client = Client::new(connector.clone());
        self.connector = connector;
        self
    }

    /// Sets the limit on a snapshot's size, which is 16 MiB by default.
    pub fn max_snapshot_size(mut self, bytes: usize) -> Self {
        self.max_snapshot_size = bytes;
        self
    }

    /// Passes each request through `prepare` just before it is sent, to add fresh credentials. Its
    /// time counts towards the request's timeout, and its error is the request's.
    pub fn prepare<F>(mut self, prepare: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Request, BoxError>> + Send + 'static,
    {
        self.prepare = Some(Arc::new(move |request| prepare(request).boxed()));
        self
    }

    async fn prepared(&self, request: Request) -> Result<Request, BoxError> {
        match &self.prepare {
            Some(prepare) => prepare(request).await,
            None => Ok(request),
        }
    }
}

impl Transport for HttpTransport {
    fn check(&self) -> Result<(), BoxError> {
        self.connector.check(&self.stream)?;
        self.connector.check(&(self.snapshot)("key")?)?;
        Ok(())
    }

    async fn fetch(&self, key: &str) -> Result<(Head, Bytes), BoxError> {
        // A cached snapshot would hide the very change that the poll looks for.
        let request = (self.snapshot)(key)?.header(CACHE_CONTROL, "no-cache")?;
        let request = self.prepared(request).await?;
        let client = self.client.clone().with_body_limit(self.max_snapshot_size);
        let response = client.fetch(&request, Duration::MAX).await?;
        Ok((head_of(&response), response.into_body()))
    }

    async fn open(&self, last_event_id: Option<&str>) -> Result<(Head, Body), BoxError> {
        let request = self.prepared(self.stream.clone()).await?;
        let last_event_id = last_event_id.unwrap_or_default();
        let response = self.connector.open(&request, last_event_id).await?;
        let head = head_of(&response);
        let chunks = response.into_body().into_data_stream();
        Ok((head, chunks.map_ok(Piece::Bytes).err_into().boxed()))
    }
}

fn head_of<B>(response: &Response<B>) -> Head {
    let content_type = response.headers().get(CONTENT_TYPE);
    Head {
        status: response.status().as_u16(),
        content_type: content_type.map(|value| String::from_utf8_lossy(value.as_bytes()).into()),
        retry_after: mapier_stream::retry_after(response.headers()),
    }
}

impl fmt::Debug for HttpTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpTransport")
            .field("stream", &self.stream)
            .finish_non_exhaustive()
    }
}
