//! Reports a stream whose body is an error message in place of events.

use std::task::{Poll, ready};

use futures_util::{StreamExt, stream};

use crate::{Body, MaybeSend, Piece};

/// A longer body is not kept, so text at its end goes unreported.
const MAX_BODY: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the server sent text in place of an event: {0}")]
struct StrayText(String);

/// Passes `body` on, but ends it with an error if it ends with such text. `excerpt` makes the text
/// fit to be shown.
pub(super) fn fail_on(body: Body, excerpt: impl Fn(&str) -> String + MaybeSend + 'static) -> Body {
    let mut body = body.fuse();
    let mut whole = Some(Vec::new());
    let pieces = stream::poll_fn(move |cx| {
        let piece = ready!(body.poll_next_unpin(cx));
        if let Some(Ok(Piece::Bytes(chunk))) = &piece {
            whole.take_if(|whole| whole.len() + chunk.len() > MAX_BODY);
            if let Some(whole) = &mut whole {
                whole.extend_from_slice(chunk);
            }
        }
        Poll::Ready(piece.or_else(|| {
            let text = find(&whole.take()?)?;
            Some(Err(StrayText(excerpt(&text)).into()))
        }))
    });
    Box::pin(pieces)
}

/// After an event only JSON or HTML counts, since other text may be a field that is not known here.
fn find(body: &[u8]) -> Option<String> {
    let mut framer = sse_wire::Framer::new();
    let mut has_event = false;
    let mut events = framer.feed(body);
    while let Ok(Some(_)) = events.next_event() {
        has_event = true;
    }
    drop(events);
    let text = framer.stray_text();
    (!text.is_empty() && (!has_event || text.starts_with(['{', '<']))).then_some(text)
}
