//! A server whose responses the test writes, one for each request.

use axum::Router;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use mapier_sandbox::{Listen, Server, SseStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::run::LIMIT;

pub(crate) struct Endpoint {
    pub(crate) server: Server,
    calls: mpsc::UnboundedReceiver<Call>,
}

/// A request that waits for its answer.
pub(crate) struct Call {
    pub(crate) head: Parts,
    pub(crate) body: String,
    reply: oneshot::Sender<Response>,
}

impl Endpoint {
    pub(crate) async fn start() -> Self {
        Self::on(Listen::default()).await
    }

    pub(crate) async fn on(listen: Listen) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let handler = async move |head: Parts, body: String| {
            let (reply, answer) = oneshot::channel();
            _ = sender.send(Call { head, body, reply });
            match answer.await {
                Ok(response) => response,
                Err(_) => std::future::pending().await,
            }
        };
        let server = Server::start(Router::new().fallback(handler), listen);
        let server = server.await.unwrap();
        Self { server, calls }
    }

    pub(crate) async fn next(&mut self) -> Call {
        let call = timeout(LIMIT, self.calls.recv()).await;
        call.expect("no request came").unwrap()
    }
}

impl Call {
    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    pub(crate) fn answer(self, response: impl IntoResponse) {
        _ = self.reply.send(response.into_response());
    }

    pub(crate) fn stream(self) -> SseStream {
        let (stream, response) = SseStream::open();
        self.answer(response);
        stream
    }
}
