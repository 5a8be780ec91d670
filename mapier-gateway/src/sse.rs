//! An event stream as a response.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use sse_wire::Frame;

use crate::gateway::StreamPlace;

pub(crate) const MEDIA_TYPE: &str = "text/event-stream";
pub(crate) const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// Well inside the 60 s after which proxies commonly cut a silent response.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(crate) fn is_accepted(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT).into_iter();
    (lists.filter_map(|list| list.to_str().ok()))
        .flat_map(|list| list.split([',', ';']))
        .any(|part| part.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

/// Sends the frames, with a comment in each silence, until they end or the gateway closes.
pub(crate) fn respond(
    frames: impl Stream<Item = Bytes> + Send + 'static,
    place: StreamPlace,
) -> Response {
    let body = stream::unfold(
        (Box::pin(frames), place),
        async |(mut frames, mut place)| {
            let bytes = tokio::select! {
                biased;
                bytes = frames.next() => bytes?,
                () = place.closed() => return None,
                () = tokio::time::sleep(HEARTBEAT) => Bytes::from_static(b": ping\n\n"),
            };
            Some((Ok::<_, Infallible>(bytes), (frames, place)))
        },
    );
    let headers = [
        (header::CONTENT_TYPE, MEDIA_TYPE),
        // Or nginx holds events back until its buffer is full.
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(body)).into_response()
}

/// For a frame whose name and id are the gateway's own, and so valid.
pub(crate) fn encode(frame: Frame<'_>) -> Bytes {
    let mut bytes = Vec::new();
    _ = frame.encode(&mut bytes);
    bytes.into()
}
