//! The state of the site, and its timers.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::Value;

use super::activities::Activity;
use super::streams::{Point, Stream, Subject, Subscription};
use super::tokens::{Session, Tokens};
use super::{Builder, Fault, Quirk, Request, Route};
use crate::uuid;

#[derive(Debug)]
pub(super) struct Site {
    pub(super) options: Builder,
    pub(super) origin: String,
    pub(super) tokens: Tokens,
    pub(super) streams: Vec<Stream>,
    pub(super) values: HashMap<Point, Value>,
    pub(super) refused_objects: HashMap<String, u16>,
    pub(super) recent_batches: VecDeque<Instant>,
    pub(super) activities: VecDeque<Activity>,
    pub(super) faults: HashMap<Route, VecDeque<Fault>>,
    pub(super) requests: VecDeque<Request>,
    last_value_heartbeat: Instant,
    last_activity_heartbeat: Instant,
}

impl Site {
    pub(super) fn new(options: Builder) -> Self {
        Self {
            options,
            origin: String::new(),
            tokens: Tokens::default(),
            streams: Vec::new(),
            values: HashMap::new(),
            refused_objects: HashMap::new(),
            recent_batches: VecDeque::new(),
            activities: VecDeque::new(),
            faults: HashMap::new(),
            requests: VecDeque::new(),
            last_value_heartbeat: Instant::now(),
            last_activity_heartbeat: Instant::now(),
        }
    }

    pub(super) fn base_url(&self) -> String {
        format!("{}/api/v{}", self.origin, self.options.version.number())
    }

    /// The absolute URL by which a reply refers to `path`.
    pub(super) fn link(&self, path: &str) -> String {
        let origin = self.options.link_origin.as_ref().unwrap_or(&self.origin);
        format!("{origin}/api/v{}/{path}", self.options.version.number())
    }

    pub(super) fn clock(&self) -> Timestamp {
        Timestamp::now() + self.options.clock_offset
    }

    pub(super) fn handle_tick(&mut self) {
        let now = Instant::now();
        let buffer_time = self.options.buffer_time;
        self.streams.retain_mut(|s| s.handle_tick(now, buffer_time));
        if now >= self.last_value_heartbeat + self.options.value_heartbeat {
            self.last_value_heartbeat = now;
            self.send_value_heartbeats();
        }
        if now >= self.last_activity_heartbeat + self.options.activity_heartbeat {
            self.last_activity_heartbeat = now;
            self.send_activity_heartbeats();
        }
    }

    pub(super) fn open_stream(&mut self, last_id: Option<&str>, session: Session) -> Response {
        if let Some(last_id) = last_id {
            let mut streams = self.streams.iter_mut();
            if let Some(resumed) = streams.find_map(|s| s.resume(last_id, session)) {
                return resumed;
            }
            if !self.options.has(Quirk::NewStreamInsteadOf204) {
                return StatusCode::NO_CONTENT.into_response();
            }
        }
        let (stream, response) = Stream::open(&self.options, session);
        self.streams.push(stream);
        response
    }

    /// Moves the expiry of a login's streams to that of its newest token.
    pub(super) fn extend_streams(&mut self, session: Session) {
        for stream in &mut self.streams {
            if stream.session.login == session.login {
                stream.session = session;
            }
        }
    }

    pub(super) fn forget_streams(&mut self) {
        for mut stream in self.streams.drain(..) {
            stream.disconnect();
        }
    }

    /// Adds a subscription and returns its location. A wrong stream id is no error.
    pub(super) fn subscribe(&mut self, stream_id: &str, subject: Subject) -> String {
        let id = uuid();
        let group = match &subject {
            Subject::Values(_) => "objects",
            Subject::Activities(_) => "activities",
        };
        let location = self.link(&format!("{group}/streams/{stream_id}/subscriptions/{id}"));
        if let Some(stream) = self.streams.iter_mut().find(|s| s.id == stream_id) {
            stream.subscriptions.push(Subscription { id, subject });
        }
        location
    }

    pub(super) fn unsubscribe(&mut self, id: &str) -> StatusCode {
        for stream in &mut self.streams {
            if let Some(index) = stream.subscriptions.iter().position(|s| s.id == id) {
                stream.subscriptions.remove(index);
                return StatusCode::OK;
            }
        }
        StatusCode::NOT_FOUND
    }
}
