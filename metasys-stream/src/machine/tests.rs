//! The rules that take minutes on a real clock, or an exact order of events.

mod activities;
mod copies;
mod position;
mod silence;
mod subscribing;

use serde_json::json;

use super::*;
use crate::{Activities, Point};

const SECOND: Duration = Duration::from_secs(1);

/// A connected machine, with a clock and a counter for its frames.
struct Rig {
    machine: Machine,
    now: Moment,
    stream: u32,
    counter: u64,
}

impl Rig {
    fn new() -> Self {
        let mut rig = Self {
            machine: Machine::new(Timeouts::default(), Checkpoint::default(), 7),
            now: Moment::ZERO,
            stream: 0,
            counter: 0,
        };
        rig.open();
        rig
    }

    /// A rig whose points `p0`, `p1`... are live, as the server's subscription `sub`.
    fn with_points(count: usize) -> (Self, Vec<Subscription>) {
        let mut rig = Self::new();
        let handles = rig.subscribe(count);
        rig.accept("sub");
        for point in 0..count {
            rig.update(point, 0);
        }
        (rig, handles)
    }

    /// A rig that follows alarms, as the server's subscription `sub`.
    fn with_alarms() -> (Self, Subscription) {
        let mut rig = Self::new();
        let handle = rig.machine.subscribe(Activities::alarms().into());
        rig.accept("sub");
        (rig, handle)
    }

    fn open(&mut self) -> Vec<Event> {
        self.stream += 1;
        self.machine.handle_connected(self.now, self.time());
        self.frame("hello", &format!("s{}", self.stream))
    }

    fn replace_stream(&mut self) -> Vec<Event> {
        (self.machine.handle_disconnected(self.now, Some(204))).unwrap();
        self.open()
    }

    fn restart(&mut self) {
        let stored = serde_json::to_string(&self.machine.checkpoint()).unwrap();
        let checkpoint = serde_json::from_str(&stored).unwrap();
        self.machine = Machine::new(Timeouts::default(), checkpoint, 7);
        self.machine.handle_connected(self.now, self.time());
    }

    fn subscribe(&mut self, count: usize) -> Vec<Subscription> {
        let point = |n| Point::new(&format!("p{n}"), "presentValue").unwrap().into();
        (0..count)
            .map(|n| self.machine.subscribe(point(n)))
            .collect()
    }

    fn time(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.now.since_origin()
    }

    fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.machine.poll_event()).collect()
    }

    fn frame_with_id(&mut self, id: &str, name: &str, data: &str) -> Vec<Event> {
        (self.machine).handle_frame(Frame { name, id, data });
        self.events()
    }

    fn frame(&mut self, name: &str, data: &str) -> Vec<Event> {
        self.counter += 1;
        self.frame_with_id(&format!("s{}:{}", self.stream, self.counter), name, data)
    }

    fn update(&mut self, point: usize, value: u32) -> Vec<Event> {
        let data = json!({ "item": { "id": format!("p{point}"), "presentValue": value } });
        self.frame("object.values.update", &data.to_string())
    }

    fn update_from(&mut self, subscription: &str, point: usize, value: u32) -> Vec<Event> {
        let item = json!({ "id": format!("p{point}"), "presentValue": value });
        let data = json!({ "item": item, "subscriptionId": subscription });
        self.frame("object.values.update", &data.to_string())
    }

    fn call(&mut self) -> Option<Call> {
        self.machine.poll_call(self.now)
    }

    fn reply(&mut self, id: &str, body: &serde_json::Value) -> Vec<Event> {
        let location = format!("https://site/api/v6/x/subscriptions/{id}");
        self.reply_at(Some(location), body)
    }

    fn reply_at(&mut self, location: Option<String>, body: &serde_json::Value) -> Vec<Event> {
        let reply = Reply {
            location,
            time: self.time(),
            body: body.to_string().into(),
        };
        self.machine.handle_reply(self.now, Ok(reply));
        self.events()
    }

    fn accept(&mut self, id: &str) -> Call {
        let call = self.call().expect("a call is due");
        self.reply(id, &json!({ "items": [] }));
        call
    }

    fn fail(&mut self, status: u16) -> Vec<Event> {
        let failure = Failure::from_status(status, "", None);
        self.machine.handle_reply(self.now, Err(failure));
        self.events()
    }

    /// Lets time pass with a reader who has caught up.
    fn wait(&mut self, seconds: u32) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..seconds {
            self.now += SECOND;
            self.machine.handle_caught_up(self.now, self.time());
            events.extend(self.events());
        }
        events
    }

    /// Jumps to the next call.
    fn next_call(&mut self) -> Option<Call> {
        loop {
            self.now = self.now.max(self.machine.call_due()?);
            if let Some(call) = self.call() {
                return Some(call);
            }
        }
    }
}
