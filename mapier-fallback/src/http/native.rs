//! Requests through `mapier-stream`.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use mapier_stream::http::Response;
use mapier_stream::http::header::{CACHE_CONTROL, CONTENT_TYPE};
pub use mapier_stream::{ConfigError as RequestError, Request};
use mapier_stream::{Connector, CookieJar};

use crate::machine::Head;
use crate::{Body, BoxError, Piece};

/// Streams on a connection of its own, and polls over a pool that its clones share.
#[derive(Clone)]
pub(super) struct Client {
    connector: Connector,
    pool: mapier_stream::Client,
    cookies: CookieJar,
}

impl Default for Client {
    fn default() -> Self {
        Self::new(Connector::global())
    }
}

impl Client {
    pub(super) fn new(connector: Connector) -> Self {
        Self {
            pool: mapier_stream::Client::new(connector.clone()),
            connector,
            cookies: CookieJar::new(),
        }
    }

    pub(super) fn with_cookies(&self, request: Request) -> Request {
        request.default_cookies(&self.cookies)
    }

    pub(super) fn forget_cookies(&mut self) {
        self.cookies = CookieJar::new();
    }

    pub(super) fn check(&self, request: &Request) -> Result<(), RequestError> {
        self.connector.check(request).map(drop)
    }

    pub(super) async fn fetch(
        &self,
        request: Request,
        max_size: usize,
    ) -> Result<(Head, Bytes), BoxError> {
        // A cached snapshot would hide the change that the poll looks for.
        let request = request.header(CACHE_CONTROL, "no-cache")?;
        let pool = self.pool.clone().with_body_limit(max_size);
        let response = pool.fetch(&request, Duration::MAX).await?;
        Ok((head_of(&response), response.into_body()))
    }

    pub(super) async fn open(
        &self,
        request: &Request,
        last_event_id: Option<&str>,
        on_sent: impl Fn() + Sync,
    ) -> Result<(Head, Body), BoxError> {
        let last_event_id = last_event_id.unwrap_or_default();
        let response = self
            .connector
            .open_with(request, last_event_id, on_sent)
            .await?;
        let head = head_of(&response);
        let chunks = response.into_body().into_data_stream();
        Ok((head, chunks.map_ok(Piece::Bytes).err_into().boxed()))
    }
}

fn head_of<B>(response: &Response<B>) -> Head {
    let content_types = response.headers().get_all(CONTENT_TYPE).into_iter();
    Head {
        status: response.status().as_u16(),
        content_type: content_types
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            .reduce(|all, next| format!("{all}, {next}")),
        retry_after: mapier_stream::retry_after(response.headers()),
    }
}
