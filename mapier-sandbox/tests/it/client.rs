//! A bare HTTP client, with a connection for each request.

use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use mapier_sandbox::{API_KEY, Sandbox};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub(crate) async fn request(
    sandbox: &Sandbox,
    line: &str,
    key: &str,
    body: String,
) -> hyper::Result<Response<Incoming>> {
    let (method, path) = line.split_once(' ').unwrap();
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header("authorization", format!("Bearer {API_KEY}"))
        .header("idempotency-key", key)
        .body(Body::from(body))
        .unwrap();
    match sandbox.server().address() {
        address if address.port() == 0 => exchange(sandbox.dialer().connect(), request).await,
        address => exchange(TcpStream::connect(address).await.unwrap(), request).await,
    }
}

async fn exchange(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
    tokio::spawn(connection);
    sender.send_request(request).await
}

pub(crate) async fn answer(response: hyper::Result<Response<Incoming>>) -> (u16, Value) {
    let (head, body) = response.unwrap().into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let json = serde_json::from_slice(&body).unwrap_or_default();
    (head.status.as_u16(), json)
}

pub(crate) async fn post(
    sandbox: &Sandbox,
    key: &str,
    text: &str,
) -> hyper::Result<Response<Incoming>> {
    let target = json!({ "kind": "conversation", "conversationId": "c" });
    let body = json!({ "target": target, "payload": { "text": text } }).to_string();
    request(sandbox, "POST /v1/commands/message.send", key, body).await
}

pub(crate) async fn send(sandbox: &Sandbox, key: &str, text: &str) -> (u16, Value) {
    answer(post(sandbox, key, text).await).await
}

pub(crate) async fn ask_for_stream(sandbox: &Sandbox) -> Response<Incoming> {
    let response = request(sandbox, "GET /v1/response_stream", "", String::new());
    response.await.unwrap()
}

pub(crate) struct Stream {
    body: Incoming,
    unread: String,
}

impl Stream {
    pub(crate) async fn open(sandbox: &Sandbox) -> Self {
        let mut stream = Self {
            body: ask_for_stream(sandbox).await.into_body(),
            unread: String::new(),
        };
        assert_eq!(stream.block().await, Ok(": connected".to_owned()));
        stream
    }

    /// The text up to the next blank line, or how the stream ended.
    pub(crate) async fn block(&mut self) -> Result<String, &'static str> {
        loop {
            if let Some(end) = self.unread.find("\n\n") {
                let block = self.unread[..end].to_owned();
                self.unread.drain(..end + 2);
                return Ok(block);
            }
            let next = tokio::time::timeout(Duration::from_secs(60), self.body.frame());
            let frame = next.await.unwrap().ok_or("ended")?.or(Err("cut"))?;
            self.unread += str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
    }

    pub(crate) async fn data(&mut self) -> Value {
        let block = self.block().await.unwrap();
        serde_json::from_str(block.split_once("data: ").unwrap().1).unwrap()
    }
}
