//! A source's settings.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};
use hyper::body::Body;
use sse_wire::BytesFramer;
use tower_service::Service;

use super::retry::Retries;
use super::{Attempt, EventSource, HeaderHook};
use crate::net::{Carrier, HttpService, LAST_EVENT_ID, Link};
use crate::{
    BoxError, Clock, ConfigError, Connector, Moment, Policy, Reconnector, Refusal, Request,
};

/// The settings of an [`EventSource`].
#[must_use]
pub struct EventSourceBuilder {
    request: Request,
    policy: Policy,
    connector: Option<Connector>,
    service: Option<HttpService>,
    framer: BytesFramer,
    fresh_headers: Option<HeaderHook>,
    retries: Retries,
    any_content_type: bool,
    skip_oversized: bool,
}

impl EventSourceBuilder {
    pub(super) fn new(mut request: Request) -> Self {
        let is_get = request.method == Method::GET;
        let mut framer = BytesFramer::new();
        // Left as a header, it would send every reconnect back to the same place.
        if let Some(id) = request.headers.remove(LAST_EVENT_ID) {
            framer.set_last_event_id(&String::from_utf8_lossy(id.as_bytes()));
        }
        let builder = Self {
            request,
            policy: if is_get {
                Policy::default()
            } else {
                Policy::patient()
            },
            connector: None,
            service: None,
            framer,
            fresh_headers: None,
            retries: Retries::default(),
            any_content_type: false,
            skip_oversized: false,
        };
        builder.one_shot(!is_get)
    }

    /// Sets whether the stream is finite. By default a `GET` reconnects and any other method is
    /// one-shot, because repeating it can repeat its effect and its bill.
    ///
    /// A one-shot source makes up to 4 attempts, but only after a 429 or when the request provably
    /// was not sent. Once open, it ends with the response, and any break is an error.
    ///
    /// It reuses the connection of an earlier one-shot source with the same connector. It also
    /// takes a 202, or JSON that the request's `Accept` names, as a stream of at most one message.
    pub fn one_shot(mut self, one_shot: bool) -> Self {
        self.retries.one_shot = one_shot;
        self
    }

    /// Sets the timeouts and the backoff. The default is [`Policy::default`] for a `GET`, and
    /// [`Policy::patient`] for any other method.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets only the idle timeout of the policy.
    pub fn idle_timeout(mut self, timeout: Option<std::time::Duration>) -> Self {
        self.policy.idle_timeout = timeout;
        self
    }

    /// Sets how the server is reached: CAs, proxy, HTTP version.
    pub fn connector(self, connector: Connector) -> Self {
        Self {
            connector: Some(connector),
            ..self
        }
    }

    /// Sends the requests through a tower service, such as hyper-util's client or a stack of
    /// middleware. Reconnects, the idle timeout, cookies and the checks on the response stay as they are.
    ///
    /// The service decides TLS, proxies and the connect timeout. Give it no total timeout, which would end a healthy
    /// stream. None of its errors proves that a request was not sent, so a one-shot source stops at
    /// the first.
    pub fn service<S, RequestBody, ResponseBody>(mut self, service: S) -> Self
    where
        S: Service<
                http::Request<RequestBody>,
                Response = Response<ResponseBody>,
                Error: Into<BoxError>,
                Future: Send,
            >,
        S: Clone + Send + Sync + 'static,
        RequestBody: From<Bytes> + Send + 'static,
        ResponseBody: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let convert = |request: http::Request<Bytes>| Ok(request.map(RequestBody::from));
        self.service = Some(HttpService::new(service, convert));
        self
    }

    /// As [`service`](Self::service), for a `reqwest::Client` of version 0.12 or later. It also fits
    /// any other service whose own request and response types convert from and to those of `http`.
    ///
    /// reqwest follows redirects by its own rules, which pass custom headers on to other hosts.
    /// Build it with `Policy::none()` to have this crate's stricter rules apply.
    ///
    /// ```
    /// # use mapier_stream::{EventSource, Request};
    /// let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    /// let source = EventSource::builder(Request::get("https://example.com/events")?)
    ///     .reqwest(client)
    ///     .build()?;
    /// # Ok::<(), mapier_stream::BoxError>(())
    /// ```
    pub fn reqwest<C, ClientRequest, ResponseBody>(mut self, client: C) -> Self
    where
        C: Service<
                ClientRequest,
                Response: Into<Response<ResponseBody>>,
                Error: Into<BoxError>,
                Future: Send,
            >,
        C: Clone + Send + Sync + 'static,
        ClientRequest: TryFrom<http::Request<Bytes>, Error: Into<BoxError>> + Send + 'static,
        ResponseBody: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let convert = |request| ClientRequest::try_from(request).map_err(Into::into);
        self.service = Some(HttpService::new(client, convert));
        self
    }

    /// Resumes after the event with this id.
    pub fn last_event_id(mut self, id: &str) -> Self {
        self.framer.set_last_event_id(id);
        self
    }

    /// Sets the limit on one event, which is 16 MiB by default.
    pub fn max_event_size(self, limit: usize) -> Self {
        Self {
            framer: self.framer.with_max_event_size(limit),
            ..self
        }
    }

    /// Reports an event over the limit as [`Event::Skipped`](crate::Event::Skipped), instead of stopping.
    pub fn skip_oversized(self, skip_oversized: bool) -> Self {
        Self {
            skip_oversized,
            ..self
        }
    }

    /// Accepts a stream whatever its `Content-Type`, for a server that does not set it.
    pub fn any_content_type(self, any_content_type: bool) -> Self {
        Self {
            any_content_type,
            ..self
        }
    }

    /// Makes headers afresh for each attempt, such as a token that expires.
    ///
    /// They replace the request's headers of the same names. The hook runs under the connect
    /// timeout, and its failure counts as a failed attempt. With a hook, a 401 is retried once.
    ///
    /// ```
    /// # use mapier_stream::{BoxError, EventSource, Request, http::HeaderMap};
    /// # async fn token(renew: bool) -> Result<String, BoxError> { Ok(String::new()) }
    /// let source = EventSource::builder(Request::get("https://example.com/events")?)
    ///     .fresh_headers(|attempt| async move {
    ///         let token = token(attempt.last_refusal.is_some_and(|status| status == 401)).await?;
    ///         let mut headers = HeaderMap::new();
    ///         headers.insert("authorization", format!("Bearer {token}").parse()?);
    ///         Ok(headers)
    ///     })
    ///     .build()?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn fresh_headers<F, Fut>(mut self, hook: F) -> Self
    where
        F: Fn(Attempt) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<HeaderMap, BoxError>> + Send + 'static,
    {
        self.fresh_headers = Some(Box::new(move |attempt| Box::pin(hook(attempt))));
        self.retries.renews_credentials = true;
        self
    }

    /// Decides which refusals are retried, in place of [`Refusal::is_transient`].
    ///
    /// The policy also sees a 204, which otherwise ends the stream.
    pub fn retry_if(mut self, policy: impl Fn(&Refusal) -> bool + Send + Sync + 'static) -> Self {
        self.retries.refusal_policy = Some(Arc::new(policy));
        self
    }

    /// Makes the source. It connects when it is first read.
    ///
    /// # Errors
    /// Fails if the request does not pass [`Connector::check`], or the last event id cannot be a header.
    pub fn build(self) -> Result<EventSource, ConfigError> {
        let connector = self.connector.unwrap_or_else(Connector::global);
        let first = (self.request.clone()).header(LAST_EVENT_ID, self.framer.last_event_id())?;
        match self.service {
            Some(_) => connector.check_encryption(&first)?,
            None => drop(connector.check(&first)?),
        }
        let mut link = Link::new(connector, self.framer, self.any_content_type);
        link.accepts.single_message = self.retries.one_shot;
        link.carrier = match self.service {
            Some(service) => Carrier::Service(service),
            None if self.retries.one_shot => Carrier::PooledConnection,
            None => Carrier::NewConnection,
        };
        Ok(EventSource {
            link,
            machine: Reconnector::new(self.policy, Moment::ZERO, fastrand::u64(..)),
            clock: Clock::new(),
            request: self.request,
            fresh_headers: self.fresh_headers,
            retries: self.retries,
            skip_oversized: self.skip_oversized,
            has_new_bytes: false,
            delivered: 0,
            item: None,
            is_stopped: false,
        })
    }
}

impl fmt::Debug for EventSourceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSourceBuilder")
            .field("request", &self.request)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
