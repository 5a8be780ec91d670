//! One stream: its connection, its replay buffer and its subscriptions.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::Response;

use super::filter::Filter;
use super::tokens::Session;
use super::{Builder, Quirk};
use crate::{Frame, SseStream, uuid};

/// A client that is further behind than this gets a 204.
const MAX_BUFFERED_EVENTS: usize = 200_000;

/// An object id and an attribute name.
pub(super) type Point = (String, String);

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) id: String,
    pub(super) session: Session,
    pub(super) subscriptions: Vec<Subscription>,
    options: Builder,
    counter: u64,
    /// Each event's id and its text on the wire.
    sent: VecDeque<(String, String)>,
    connection: Option<SseStream>,
    last_connected: Instant,
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) id: String,
    pub(super) subject: Subject,
}

#[derive(Debug)]
pub(super) enum Subject {
    Values(HashSet<Point>),
    Activities(Filter),
}

impl Stream {
    pub(super) fn open(options: &Builder, session: Session) -> (Self, Response) {
        let mut stream = Self {
            id: uuid(),
            session,
            subscriptions: Vec::new(),
            options: options.clone(),
            counter: 0,
            sent: VecDeque::new(),
            connection: None,
            last_connected: Instant::now(),
        };
        let (_, response) = stream.connect(session);
        let hello = stream.hello();
        if options.has(Quirk::HelloIdWithoutCounter) {
            stream.send_as(format!("{}:", stream.id), "hello", &hello);
        } else {
            stream.send("hello", &hello);
        }
        (stream, response)
    }

    /// Replays what followed `last_id`, if this stream sent it.
    pub(super) fn resume(&mut self, last_id: &str, session: Session) -> Option<Response> {
        let mut next = self.sent.iter().rposition(|(id, _)| id == last_id)? + 1;
        if self.options.has(Quirk::RepeatsOnResume) {
            next = next.saturating_sub(3);
        }
        let (connection, response) = self.connect(session);
        if self.options.has(Quirk::HelloOnResume) {
            connection.send(Frame::new(&self.hello()).name("hello"));
        }
        for (_, text) in self.sent.range(next..) {
            connection.send_raw(text);
        }
        Some(response)
    }

    pub(super) fn send(&mut self, name: &str, data: &str) {
        let skips = self.options.has(Quirk::SkippingCounter);
        self.counter += if skips { 3 } else { 1 };
        self.send_as(format!("{}:{}", self.id, self.counter), name, data);
    }

    pub(super) fn disconnect(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.cut();
        }
    }

    pub(super) fn stall(&self) {
        if let Some(connection) = &self.connection {
            connection.stall();
        }
    }

    /// Ends or stalls the connection if its token has expired. Returns whether the stream can still
    /// be resumed.
    pub(super) fn handle_tick(&mut self, now: Instant, buffer_time: Duration) -> bool {
        if let Some(connection) = self.connection.as_ref().filter(|c| c.is_open()) {
            self.last_connected = now;
            if now >= self.session.expires {
                if self.options.has(Quirk::SilentAtExpiry) {
                    connection.stall();
                } else {
                    connection.end();
                }
            }
        }
        now.saturating_duration_since(self.last_connected) <= buffer_time
    }

    /// The ids of the subscriptions whose subject passes the test.
    pub(super) fn subscription_ids(&self, test: impl Fn(&Subject) -> bool) -> Vec<String> {
        let matching = self.subscriptions.iter().filter(|s| test(&s.subject));
        matching.map(|s| s.id.clone()).collect()
    }

    fn connect(&mut self, session: Session) -> (SseStream, Response) {
        self.disconnect();
        let (connection, mut response) = SseStream::open();
        if self.options.has(Quirk::NoContentType) {
            response.headers_mut().remove(CONTENT_TYPE);
        }
        self.connection = Some(connection.clone());
        self.session = session;
        (connection, response)
    }

    fn hello(&self) -> String {
        if self.options.has(Quirk::BareHello) {
            self.id.clone()
        } else {
            format!("\"{}\"", self.id)
        }
    }

    fn send_as(&mut self, id: String, name: &str, data: &str) {
        let text = if name.is_empty() {
            Frame::new(data).id(&*id).to_string()
        } else if self.options.has(Quirk::CompactFrames) {
            let data = data.replace('\n', "\ndata:");
            format!("event:{name}\ndata:{data}\nid:{id}\n\n")
        } else {
            Frame::new(data).name(name).id(&*id).to_string()
        };
        if let Some(connection) = &self.connection {
            connection.send_raw(&text);
        }
        if self.sent.len() == MAX_BUFFERED_EVENTS {
            self.sent.pop_front();
        }
        self.sent.push_back((id, text));
    }
}
