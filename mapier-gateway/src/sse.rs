//! An event stream as a response.

use std::convert::Infallible;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use sse_wire::Frame;
use tokio::time::{Instant, sleep};

use crate::state::StreamPermit;

pub(crate) const MEDIA_TYPE: &str = "text/event-stream";
pub(crate) const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// Well inside the 60 s after which proxies commonly cut a silent response.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// Whether `Accept` names an event stream.
pub(crate) fn is_requested(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT).into_iter();
    (lists.filter_map(|list| list.to_str().ok()))
        .flat_map(|list| list.split([',', ';']))
        .any(|part| part.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

/// Sends the bytes of `frames`, with a comment in each silence, until they end or the gateway closes.
/// A frame may come in several pieces.
pub(crate) fn respond(
    frames: impl Stream<Item = Bytes> + Send + 'static,
    mut permit: StreamPermit,
) -> Response {
    // These last as long as the response, since making them anew for each event is costly.
    let mut frames = Box::pin(frames);
    let mut closed = Box::pin(async move { permit.closed().await });
    let mut heartbeat = Box::pin(sleep(HEARTBEAT));
    let mut is_between_frames = true;
    let body = stream::poll_fn(move |cx| {
        let bytes = match frames.poll_next_unpin(cx) {
            Poll::Ready(Some(bytes)) => bytes,
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending if closed.as_mut().poll(cx).is_ready() => return Poll::Ready(None),
            Poll::Pending if is_between_frames && heartbeat.as_mut().poll(cx).is_ready() => {
                Bytes::from_static(b": ping\n\n")
            }
            Poll::Pending => return Poll::Pending,
        };
        is_between_frames = bytes.ends_with(b"\n\n");
        heartbeat.as_mut().reset(Instant::now() + HEARTBEAT);
        Poll::Ready(Some(Ok::<_, Infallible>(bytes)))
    });
    let headers = [
        (header::CONTENT_TYPE, MEDIA_TYPE),
        // Otherwise nginx holds events back until its buffer is full.
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(body.fuse())).into_response()
}

/// Only for frames whose name and id the gateway has made, since it ignores an invalid one.
pub(crate) fn encode(frame: Frame<'_>) -> Bytes {
    let mut bytes = Vec::new();
    _ = frame.encode(&mut bytes);
    bytes.into()
}
