//! Requests through the browser's `fetch`.

mod request;

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortController, ReadableStreamDefaultReader, ReadableStreamReadResult, Response};

pub use self::request::{Request, RequestError};
use crate::machine::Head;
use crate::{Body, BoxError, Piece};

#[wasm_bindgen]
extern "C" {
    /// The global function, which pages and workers both have.
    fn fetch(request: &web_sys::Request) -> Promise;
}

/// A browser tells a script nothing about why a request failed; only its console does.
#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error(
        "the server cannot be reached, or CORS or a redirect blocked the request; the browser's \
         console says which"
    )]
    NoResponse,
    #[error(
        "the server cannot be reached, or its CORS rules do not allow the header `Last-Event-ID`; \
         the browser's console says which"
    )]
    NoResponseToResume,
    #[error("the connection broke")]
    Interrupted,
    #[error("the snapshot is larger than the limit of {0} bytes; raise `max_snapshot_size`")]
    TooLarge(usize),
}

#[derive(Clone, Default)]
pub(super) struct Client {}

#[expect(clippy::unused_self, reason = "it has the native client's signatures")]
impl Client {
    /// The browser keeps the cookies.
    pub(super) fn with_cookies(&self, request: Request) -> Request {
        request
    }

    pub(super) fn forget_cookies(&mut self) {}

    pub(super) fn check(&self, request: &Request) -> Result<(), RequestError> {
        request.to_fetch(None).map(drop)
    }

    pub(super) async fn fetch(
        &self,
        request: Request,
        max_size: usize,
    ) -> Result<(Head, Bytes), BoxError> {
        let (head, mut reader) = send(&request, FetchError::NoResponse).await?;
        let mut body = Vec::new();
        while let Some(chunk) = reader.next_chunk().await? {
            if chunk.len() > max_size - body.len() {
                return Err(FetchError::TooLarge(max_size).into());
            }
            body.extend(chunk);
        }
        Ok((head, body.into()))
    }

    pub(super) async fn open(
        &self,
        request: &Request,
        last_event_id: Option<&str>,
        on_sent: impl Fn(),
    ) -> Result<(Head, Body), BoxError> {
        // `fetch` does not tell when a request leaves, and has a connect timeout of its own.
        on_sent();
        let request = request.clone().accepting_by_default("text/event-stream");
        let (head, reader) = match last_event_id {
            Some(id) => {
                let request = request.header("last-event-id", id)?;
                send(&request, FetchError::NoResponseToResume).await?
            }
            None => send(&request, FetchError::NoResponse).await?,
        };
        let chunks = stream::try_unfold(reader, |mut reader| async move {
            let chunk = reader.next_chunk().await?;
            Ok::<_, FetchError>(chunk.map(|chunk| (Piece::Bytes(chunk.into()), reader)))
        });
        Ok((head, Box::pin(chunks.err_into())))
    }
}

/// Fails with `failure` if no response comes.
async fn send(request: &Request, failure: FetchError) -> Result<(Head, BodyReader), BoxError> {
    let abort = AbortOnDrop(AbortController::new().map_err(|_| FetchError::NoResponse)?);
    let sent = fetch(&request.to_fetch(Some(&abort.0.signal()))?);
    let response = JsFuture::from(sent).await.map_err(|_| failure)?;
    let response: Response = response.unchecked_into();
    let reader = BodyReader {
        reader: response
            .body()
            .map(|body| body.get_reader().unchecked_into()),
        _abort: abort,
    };
    Ok((head_of(&response), reader))
}

fn head_of(response: &Response) -> Head {
    let header = |name| response.headers().get(name).ok().flatten();
    // `SystemTime::now` panics in a browser.
    let since_epoch = Duration::try_from_secs_f64(js_sys::Date::now() / 1000.0);
    let now = UNIX_EPOCH + since_epoch.unwrap_or_default();
    Head {
        status: response.status(),
        content_type: header("content-type"),
        retry_after: header("retry-after").and_then(|value| {
            mapier_stream::parse_retry_after(&value, header("date").as_deref(), now)
        }),
    }
}

struct BodyReader {
    /// `None` for a response that has no body, such as a 204.
    reader: Option<ReadableStreamDefaultReader>,
    _abort: AbortOnDrop,
}

impl BodyReader {
    async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, FetchError> {
        let Some(reader) = &self.reader else {
            return Ok(None);
        };
        let read = JsFuture::from(reader.read()).await;
        let read: ReadableStreamReadResult =
            read.map_err(|_| FetchError::Interrupted)?.unchecked_into();
        Ok(read.get_value().dyn_ref().map(Uint8Array::to_vec))
    }
}

/// The driver cancels a request by dropping it, but a browser goes on until it is told to stop.
struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
