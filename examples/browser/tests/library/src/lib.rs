//! Each function does one thing with the library, and returns what `library.test.js` compares.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use mapier_fallback::{
    Binding, BoxError, Decode, Fallback, HttpTransport, Piece, PollGate, Request, Transport,
    testing,
};
use wasm_bindgen::prelude::*;

fn thrown(error: impl Into<BoxError>) -> JsError {
    JsError::new(&error.into().to_string())
}

/// A payload that is not `Send`.
#[derive(Clone)]
struct Count(Rc<u64>);

impl Decode for Count {
    fn decode(_: &str, text: &str) -> Result<Self, BoxError> {
        Ok(Self(Rc::new(text.parse()?)))
    }
}

/// Runs a refusal, a push and a deadman poll on the scripted transport, through a staggered gate.
#[wasm_bindgen]
pub async fn scripted() -> Result<String, JsError> {
    let (transport, mut server) = testing::scripted();
    let binding = Binding::<Count>::snapshot_event("count")
        .version(|count| *count.0)
        .tune(|policy| policy.deadman_delay = Duration::from_millis(50));
    let renewals = Rc::new(Cell::new(0));
    let in_hook = Rc::clone(&renewals);
    let counts = Fallback::new(binding, transport)
        .poll_gate(PollGate::new(1).stagger(Duration::from_millis(20)))
        .on_auth_challenge(move |_, _| {
            in_hook.set(in_hook.get() + 1);
            async { true }
        })
        .subscribe()?;
    server.next_connect().await.reject(401);
    let stream = server.next_connect().await.accept();
    server.next_poll().await.answer("1");
    stream.event("count", "2", "2");
    server.next_poll().await.answer("3");
    let seen = counts.map(|event| (*event.data().0, event.origin()));
    let seen: Vec<_> = seen.take(3).collect().await;
    Ok(format!("{seen:?} after {} renewal", renewals.get()))
}

/// Polls once, with one header and perhaps a body. Gives the status, `Retry-After` and the body.
#[wasm_bindgen]
pub async fn poll(
    url: &str,
    name: &str,
    value: &str,
    body: Option<String>,
) -> Result<String, JsError> {
    let request = match body {
        Some(body) => Request::post(url)?.json(body),
        None => Request::get(url)?,
    };
    let transport = HttpTransport::route(request.header(name, value)?).max_snapshot_size(1000);
    let (head, body) = transport.fetch("").await.map_err(thrown)?;
    let body = String::from_utf8_lossy(&body);
    Ok(format!("{} {:?} {body}", head.status, head.retry_after))
}

/// Reads a stream to its end, and gives the number of its chunks.
#[wasm_bindgen]
pub async fn read_stream(url: &str, token: &str) -> Result<usize, JsError> {
    let transport = HttpTransport::route(Request::get(url)?.bearer(token)?);
    let (_, body) = transport.open(None).await.map_err(thrown)?;
    Ok(body.try_collect::<Vec<_>>().await.map_err(thrown)?.len())
}

/// Resumes a stream, and gives its first chunk.
#[wasm_bindgen]
pub async fn resume(url: &str, last_event_id: &str) -> Result<String, JsError> {
    let transport = HttpTransport::routes(Request::get(url)?, Request::get(url)?);
    let (_, mut body) = transport.open(Some(last_event_id)).await.map_err(thrown)?;
    match body.next().await {
        Some(Ok(Piece::Bytes(chunk))) => Ok(String::from_utf8_lossy(&chunk).into()),
        other => Err(thrown(format!("{other:?}"))),
    }
}
