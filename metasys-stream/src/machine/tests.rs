//! The rules that take minutes on a real clock, or an exact order of events.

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

    fn call(&mut self) -> Option<Call> {
        self.machine.poll_call(self.now)
    }

    fn reply(&mut self, id: &str, body: &serde_json::Value) -> Vec<Event> {
        let reply = Reply {
            location: Some(format!("https://site/api/v6/x/subscriptions/{id}")),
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

fn entries(call: &Call) -> usize {
    match &call.method {
        Method::Post(body) => body.matches("relativeUrl").count(),
        _ => 1,
    }
}

fn alarm(id: &str, second: i64) -> serde_json::Value {
    json!({ "id": id, "creationTime": Timestamp::from_second(second).unwrap(), "alarm": {} })
}

fn activity_ids(events: &[Event]) -> Vec<&str> {
    let ids = events.iter().filter_map(|event| match event {
        Event::Activity(activity) => Some(&*activity.id),
        _ => None,
    });
    ids.collect()
}

#[test]
fn no_minute_holds_more_than_twenty_batches_however_often_the_stream_is_lost() {
    let mut rig = Rig::new();
    rig.subscribe(1500);
    let mut times = Vec::new();
    for round in 0..30 {
        let (mut asked, before) = (0, times.len());
        while let Some(call) = rig.next_call() {
            asked += entries(&call);
            times.push(rig.now);
            rig.reply("sub", &json!({}));
        }
        assert_eq!(asked, 1500);
        assert!(times.len() - before <= 6);
        assert!(
            round > 3 || rig.now == Moment::ZERO,
            "waited in round {round}"
        );
        rig.replace_stream();
    }
    assert!(times.windows(21).all(|w| w[20] - w[0] >= 60 * SECOND));
}

#[test]
fn throttling_is_outlasted_and_a_lack_of_permission_is_reported() {
    for status in [403, 429] {
        let mut rig = Rig::new();
        rig.subscribe(2);
        let (mut calls, mut events) = (0, Vec::new());
        while rig.next_call().is_some() {
            calls += 1;
            events = rig.fail(status);
        }
        assert_eq!(calls, 8);
        assert!(rig.now.since_origin() > 60 * SECOND);
        assert!(matches!(
            events[..],
            [Event::Refused { .. }, Event::Refused { .. }]
        ));
    }
}

#[test]
fn one_403_after_a_long_outage_ends_no_subscription() {
    let mut rig = Rig::new();
    rig.subscribe(2);
    for status in [503; 50].into_iter().chain([403]) {
        rig.next_call().unwrap();
        assert!(matches!(rig.fail(status)[..], [Event::Delayed { .. }]));
    }
}

#[test]
fn a_refused_stream_is_tried_for_as_long_as_the_refusal_may_pass() {
    let seconds_until_final = |status| {
        let mut machine = Rig::new().machine;
        (0..1000).find(|&s| (machine.handle_disconnected(Moment::new(s * SECOND), status)).is_err())
    };
    assert_eq!(seconds_until_final(Some(400)), Some(0));
    assert_eq!(seconds_until_final(Some(401)), Some(4));
    assert_eq!(seconds_until_final(Some(403)), Some(70));
    assert_eq!(seconds_until_final(Some(429)), Some(70));
    for status in [None, Some(204), Some(404), Some(503)] {
        assert_eq!(seconds_until_final(status), None);
    }
}

#[test]
fn the_idle_timeout_follows_the_heartbeat_of_what_is_subscribed() {
    let (mut rig, handles) = Rig::with_points(1);
    rig.machine.subscribe(Activities::all().into());
    rig.accept("feed");
    assert_eq!(rig.machine.idle_timeout(), 75 * SECOND);
    rig.machine.unsubscribe(handles[0]);
    assert_eq!(rig.machine.idle_timeout(), 300 * SECOND);
}

#[test]
fn only_the_silent_point_of_a_batch_is_asked_for_again_and_its_copies_are_dropped() {
    let mut rig = Rig::new();
    let handles = rig.subscribe(2);
    rig.accept("sub");
    rig.update(0, 0);
    assert!(rig.wait(11).is_empty());
    assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == handles[1..]));
    assert_eq!(
        rig.accept("again").target,
        "objects/p1/attributes/presentValue"
    );
    let delivered = [1, 1, 2, 2, 1, 1].map(|value| rig.update(1, value).len());
    assert_eq!(delivered, [1, 0, 1, 0, 1, 0]);
    assert_eq!([0, 0].map(|value| rig.update(0, value).len()), [1, 1]);
}

#[test]
fn the_time_that_a_reader_spends_elsewhere_is_no_silence() {
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.accept("sub");
    rig.now += 3600 * SECOND;
    assert!(rig.wait(1).is_empty());
}

#[test]
fn a_gap_is_dated_from_when_the_last_event_came_and_not_from_when_it_was_read() {
    let (mut rig, _) = Rig::with_points(1);
    rig.wait(5);
    let caught_up = rig.time();
    rig.now += 600 * SECOND;
    rig.update(0, 1);
    rig.wait(20);
    let gap = rig.replace_stream().remove(0);
    assert!(
        matches!(gap, Event::Gap { since, until } if (since, until) == (caught_up, rig.time()))
    );
}

#[test]
fn a_stream_without_hello_is_replaced_and_not_resumed() {
    let mut machine = Machine::new(Timeouts::default(), Checkpoint::default(), 7);
    machine.handle_connected(Moment::ZERO, Timestamp::UNIX_EPOCH);
    let replaced = (1..60).find(|&s| {
        let (name, id, data) = ("heartbeat", &*format!("s:{s}"), "");
        machine.handle_frame(Frame { name, id, data });
        machine
            .handle_caught_up(Moment::new(s * SECOND), Timestamp::UNIX_EPOCH)
            .is_some()
    });
    assert_eq!((replaced, machine.resume_id()), (Some(10), None));
}

#[test]
fn a_heartbeat_that_omits_a_subscription_counts_only_after_its_first_value() {
    let heartbeat = |rig: &mut Rig, id: &str| {
        let data = json!({ "activeSubscriptions": [id] }).to_string();
        let events = rig.frame("object.values.heartbeatImproved", &data);
        events.iter().any(|event| matches!(event, Event::Silent(_)))
    };
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.accept("sub");
    assert!(!heartbeat(&mut rig, "other"));
    rig.update(0, 0);
    assert!(!heartbeat(&mut rig, "SUB"));
    assert!(heartbeat(&mut rig, "other"));
    assert_eq!(rig.accept("").method, Method::Delete);
    assert_eq!(rig.accept("again").subscribe.as_deref(), Some("s1"));
}

#[test]
fn values_whose_heartbeat_stops_on_a_live_stream_are_asked_for_again() {
    let (mut rig, handles) = Rig::with_points(2);
    rig.frame("object.values.heartbeat", "");
    assert!(rig.wait(89).is_empty());
    assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == handles));
}

#[test]
fn either_form_of_activity_heartbeat_keeps_a_feed_and_its_absence_renews_it() {
    let (mut rig, handle) = Rig::with_alarms();
    for data in [
        r#""1970-01-01T00:02:00Z""#,
        r#"{"subscriptionIds":["sub"]}"#,
    ] {
        assert!(rig.wait(359).is_empty());
        rig.frame("activity.heartbeat", data);
    }
    assert!(rig.wait(359).is_empty());
    rig.frame("activity.heartbeat", r#"{"subscriptionIds":["other"]}"#);
    assert!(matches!(&rig.wait(1)[..], [Event::Silent(silent)] if *silent == [handle]));
    assert_eq!(rig.accept("").method, Method::Delete);
    assert!(rig.accept("again").subscribe.is_some());
    assert!(rig.call().unwrap().target.contains("startTime"));
}

#[test]
fn a_refill_reaches_back_before_the_last_heartbeat_and_repeats_nothing() {
    let (mut rig, _) = Rig::with_alarms();
    let live = |rig: &mut Rig, id, second| {
        let data = json!({ "subscriptionIds": ["not-known"], "activity": alarm(id, second) });
        rig.frame("activity.alarm.new", &data.to_string()).len()
    };
    assert_eq!(
        (live(&mut rig, "old", 60), live(&mut rig, "seen", 3590)),
        (1, 1)
    );
    rig.frame("activity.heartbeat", r#""1970-01-01T01:00:00Z""#);
    rig.replace_stream();
    rig.restart();
    assert!(!rig.accept("again").target.contains("startTime"));
    assert!(rig.call().unwrap().target.contains("T00%3A50%3A00Z"));
    assert_eq!(live(&mut rig, "both", 3700), 1);

    let items = [
        ("both", 3700),
        ("racing", 3650),
        ("seen", 3590),
        ("late", 3500),
        ("old", 60),
    ];
    let items = items.map(|(id, second)| alarm(id, second));
    let events = rig.reply("", &json!({ "items": items }));
    assert_eq!(activity_ids(&events), ["late", "racing"]);
    assert_eq!(live(&mut rig, "racing", 3650), 0);
}

#[test]
fn a_refill_that_never_ends_or_is_refused_is_reported_as_incomplete() {
    for refused in [false, true] {
        let (mut rig, handle) = Rig::with_alarms();
        rig.replace_stream();
        rig.accept("again");
        let mut events = Vec::new();
        while rig.next_call().is_some() {
            let page = json!({ "items": [], "next": "activities?again" });
            events = if refused {
                rig.fail(400)
            } else {
                rig.reply("", &page)
            };
        }
        assert!(matches!(events[..], [Event::Incomplete { .. }]));
        assert!(rig.machine.is_live(handle));
    }
}

#[test]
fn a_reply_for_a_stream_that_is_gone_counts_for_nothing() {
    let mut rig = Rig::new();
    rig.subscribe(1);
    rig.call().unwrap();
    assert!(matches!(
        rig.open()[..],
        [Event::Gap { .. }, Event::Hello { .. }]
    ));
    assert!(rig.reply("stale", &json!({})).is_empty());
    assert_eq!(rig.call().unwrap().subscribe.as_deref(), Some("s2"));
}

#[test]
fn a_subscription_that_is_dropped_during_its_call_is_deleted() {
    for subject in [
        "p".parse::<Point>().unwrap().into(),
        Activities::all().into(),
    ] {
        let mut rig = Rig::new();
        let handle = rig.machine.subscribe(subject);
        rig.call().unwrap();
        rig.machine.unsubscribe(handle);
        assert!(rig.reply("sub", &json!({})).is_empty());
        assert_eq!(rig.call().unwrap().method, Method::Delete);
    }
}

#[test]
fn only_an_id_that_was_delivered_is_a_repeat() {
    let mut rig = Rig::new();
    let mut delivered = |id, data| rig.frame_with_id(id, "other", data).len();
    let counted = ["s1:5", "s1:9", "s1:5", "s1:7", "s1:7", "s1:10", "s1:9"];
    assert_eq!(counted.map(|id| delivered(id, "")), [1, 1, 0, 1, 0, 1, 0]);
    let opaque = [("x", "a"), ("x", "a"), ("x", "b"), ("", "a"), ("", "a")];
    assert_eq!(
        opaque.map(|(id, data)| delivered(id, data)),
        [1, 0, 1, 1, 1]
    );
}

#[test]
fn a_checkpoint_inside_an_array_neither_loses_nor_repeats_an_update() {
    let (mut rig, _) = Rig::with_points(3);
    let before = rig.machine.resume_id().unwrap().to_owned();
    let item = |n| json!({ "item": { "id": format!("p{n}"), "presentValue": 1 } });
    let data = json!([item(0), item(1), item(2)]).to_string();
    let (name, id, data) = ("object.values.update", "s1:99", &*data);
    for point in ["p0", "p1", "p2"] {
        assert_eq!(rig.machine.resume_id(), Some(&*before));
        (rig.machine).handle_frame(Frame { name, id, data });
        let event = rig.machine.poll_event();
        assert!(matches!(event, Some(Event::Update(update)) if update.object_id() == point));
        rig.restart();
        rig.restart();
        assert_eq!(rig.call(), None);
    }
    assert_eq!(rig.machine.resume_id(), Some(id));
    assert!(rig.frame_with_id(id, name, data).is_empty());
}
