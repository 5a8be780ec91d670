//! Routes a request, applies its scripted fault, answers it and logs it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::header::{CONTENT_TYPE, DATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Router};
use bytes::Bytes;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};

use super::site::Site;
use super::streams::Stream;
use super::{Fault, Metasys, Quirk};
use crate::{Socket, lock};

const MAX_LOGGED_REQUESTS: usize = 10_000;

/// A kind of request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// `POST /login`
    Login,
    /// `GET /refreshToken`
    Refresh,
    /// `GET /stream/keepalive`
    Keepalive,
    /// `GET /stream`
    Stream,
    /// `GET /objects/{id}/attributes/{name}`, to read or to subscribe.
    Attribute,
    /// `POST /objects/batch`, which the stand-in serves only as a subscription.
    Batch,
    /// `GET /activities`, to list or to subscribe.
    Activities,
    /// `DELETE` of a subscription's location.
    Unsubscribe,
    /// Anything else, which gets a 404.
    Unknown,
}

/// A request that the site received.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// Its kind.
    pub route: Route,
    /// Its path and query.
    pub target: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// The status of its reply.
    pub status: u16,
}

/// A reply with a JSON body, or none for `null`.
pub(super) struct Reply {
    status: u16,
    body: Value,
    location: Option<String>,
}

impl Reply {
    pub(super) fn new(status: u16, body: Value) -> Self {
        Self {
            status,
            body,
            location: None,
        }
    }

    pub(super) fn error(status: u16) -> Self {
        Self::new(status, error_body(status))
    }

    /// Adds the location of the subscription that the request made.
    pub(super) fn with_location(mut self, location: String) -> Self {
        self.location = Some(location);
        self
    }
}

pub(super) fn error_body(status: u16) -> Value {
    let name = match status {
        404 => "objectNotFound",
        504 => "deviceOffline",
        _ => "refused",
    };
    json!({ "statusName": name, "message": format!("The sandbox answers {status}.") })
}

pub(super) fn router(site: Arc<Mutex<Site>>) -> Router {
    Router::new().fallback(handle).with_state(site)
}

async fn handle(
    State(site): State<Arc<Mutex<Site>>>,
    Extension(socket): Extension<Socket>,
    Query(query): Query<HashMap<String, String>>,
    head: Parts,
    body: Bytes,
) -> Response {
    let call = Call { head, query, body };
    let (response, fault) = lock(&site).handle(&call);
    match fault {
        Fault::LoseReply => socket.hang_up().await,
        Fault::DelayReply(delay) => tokio::time::sleep(delay).await,
        _ => {}
    }
    response
}

struct Call {
    head: Parts,
    query: HashMap<String, String>,
    body: Bytes,
}

impl Call {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The route, and the segments of the path below the base URL.
    fn route(&self, version: u8) -> (Route, Vec<&str>) {
        let path = self.head.uri.path();
        let below = path.strip_prefix(&format!("/api/v{version}/"));
        let segments: Vec<&str> = below.unwrap_or_default().split('/').collect();
        let route = match (self.head.method.as_str(), &segments[..]) {
            ("POST", ["login"]) => Route::Login,
            ("GET", ["refreshToken"]) => Route::Refresh,
            ("GET", ["stream", "keepalive"]) => Route::Keepalive,
            ("GET", ["stream"]) => Route::Stream,
            ("GET", ["objects", _, "attributes", _]) => Route::Attribute,
            ("POST", ["objects", "batch"]) => Route::Batch,
            ("GET", ["activities"]) => Route::Activities,
            ("DELETE", [_, "streams", _, "subscriptions", _]) => Route::Unsubscribe,
            _ => Route::Unknown,
        };
        (route, segments)
    }

    fn token(&self, route: Route) -> Option<&str> {
        match self.header("authorization") {
            Some(header) => header.strip_prefix("Bearer "),
            None if route == Route::Stream => self.query.get("access_token").map(String::as_str),
            None => None,
        }
    }
}

impl Site {
    fn handle(&mut self, call: &Call) -> (Response, Fault) {
        let (route, segments) = call.route(self.options.version.number());
        let scripted = self.faults.get_mut(&route).and_then(VecDeque::pop_front);
        let fault = scripted.unwrap_or(Fault::Pass);
        let mut stream_id = call.header("metasys-subscribe");
        match fault {
            Fault::Ignore => stream_id = stream_id.and(Some("no-such-stream")),
            Fault::DropConnections => self.streams.iter_mut().for_each(Stream::disconnect),
            Fault::ForgetStreams => self.forget_streams(),
            _ => {}
        }
        let response = match fault {
            Fault::Status(status) => self.respond(Reply::error(status)),
            _ => self.serve(call, route, &segments, stream_id),
        };
        if self.requests.len() == MAX_LOGGED_REQUESTS {
            self.requests.pop_front();
        }
        let target = call.head.uri.path_and_query();
        self.requests.push_back(Request {
            route,
            target: target.map(ToString::to_string).unwrap_or_default(),
            headers: call.head.headers.clone(),
            status: response.status().as_u16(),
        });
        (response, fault)
    }

    fn serve(
        &mut self,
        call: &Call,
        route: Route,
        segments: &[&str],
        stream_id: Option<&str>,
    ) -> Response {
        let session = call.token(route).and_then(|token| self.tokens.check(token));
        let is_json = call.header("content-type") == Some("application/json");
        let mut reply = match (route, session) {
            (Route::Unknown, _) => Reply::error(404),
            (Route::Login | Route::Batch, _) if !is_json => Reply::error(400),
            (Route::Login, _) => self.login(&call.body),
            (_, None) => Reply::error(401),
            (Route::Refresh, Some(session)) => self.issue_token(Some(session.login)),
            (Route::Keepalive, Some(session)) => {
                self.extend_streams(session);
                Reply::new(200, Value::Null)
            }
            (Route::Stream, Some(session)) => {
                return self.open_stream(call.header("last-event-id"), session);
            }
            (Route::Attribute, _) => {
                self.attribute((segments[1].to_owned(), segments[3].to_owned()), stream_id)
            }
            (Route::Batch, _) => self.batch(&call.body, stream_id),
            (Route::Activities, _) => self.list_activities(&call.query, stream_id),
            (Route::Unsubscribe, _) => {
                Reply::new(self.unsubscribe(segments[4]).into(), Value::Null)
            }
        };
        if self.options.has(Quirk::NoLocation) && route != Route::Attribute {
            reply.location = None;
        }
        self.respond(reply)
    }

    fn login(&mut self, body: &[u8]) -> Reply {
        let account = json!({ "username": Metasys::USERNAME, "password": Metasys::PASSWORD });
        match serde_json::from_slice::<Value>(body) {
            Ok(given) if given == account => self.issue_token(None),
            Ok(_) => Reply::error(401),
            Err(_) => Reply::error(400),
        }
    }

    fn issue_token(&mut self, login: Option<u64>) -> Reply {
        if let Some(login) = login.filter(|_| self.options.has(Quirk::RefreshRevokes)) {
            self.tokens.revoke_login(login);
        }
        let lifetime = self.options.token_lifetime;
        let (token, session) = self.tokens.issue(login, self.options.session_lifetime());
        if !self.options.has(Quirk::NeedsKeepalive) {
            self.extend_streams(session);
        }
        let expires = self.clock() + lifetime;
        Reply::new(200, json!({ "accessToken": token, "expires": expires }))
    }

    fn respond(&self, reply: Reply) -> Response {
        let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::BAD_REQUEST);
        let version = self.options.version.number();
        let media_type = format!("application/vnd.metasysapi.v{version}+json");
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&self.clock());
        let headers = [(CONTENT_TYPE, media_type), (DATE, date.unwrap_or_default())];
        let location = reply.location.map(|l| ("metasys-subscription-location", l));
        let body = match reply.body {
            Value::Null => String::new(),
            body => body.to_string(),
        };
        (status, headers, AppendHeaders(location), body).into_response()
    }
}
