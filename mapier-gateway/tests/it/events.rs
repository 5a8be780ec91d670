//! The event log: one order, resuming, and gaps.

use std::time::Duration;

use futures_util::StreamExt;
use mapier_commands::{Activity, Command, Subscription};
use mapier_sandbox::{Plan, Refusal};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Event, Fixture, TOKEN, on_every_database, settings, wait_until};

on_every_database!(
    a_reader_that_changes_gateways_gets_each_event_once_in_one_order,
    every_verdict_is_logged_whoever_reaches_it,
    a_gap_that_two_gateways_see_is_logged_once,
    a_listener_logs_while_no_gateway_runs,
    an_id_that_is_too_old_gives_a_gap_and_then_what_is_left,
    a_log_that_has_lapsed_reports_a_gap,
);

fn external_ids(events: &[Event]) -> Vec<&str> {
    (events
        .iter()
        .map(|event| event.data["externalId"].as_str().unwrap()))
    .collect()
}

async fn a_reader_that_changes_gateways_gets_each_event_once_in_one_order(fixture: Fixture) {
    let gateways = [fixture.gateway().await, fixture.gateway().await];
    // This reader has had no event yet, and can still resume.
    let start = gateways[0].stream("/v1/events", None).await.last_id();
    let reading = async {
        let mut events: Vec<Event> = Vec::new();
        for gateway in gateways.iter().cycle().take(10) {
            let id = events.last().map_or(&start, |event| &event.id);
            // The header takes precedence over the query.
            let more = gateway
                .stream("/v1/events?after=0", Some(id))
                .await
                .take(300)
                .await;
            events.extend(more);
        }
        events
    };
    let (sent, events) = tokio::join!(fixture.sandbox.inbound_burst(3000), reading);
    assert_eq!(external_ids(&events), sent);

    let path = format!("/v1/events?after={start}");
    assert_eq!(
        gateways[1].stream(&path, None).await.take(3000).await,
        events
    );
    let mut from_now = gateways[1].stream("/v1/events", None).await;
    let latest = fixture.sandbox.inbound("c", "Hello");
    assert_eq!(from_now.next().await.data["externalId"], latest);
}

async fn every_verdict_is_logged_whoever_reaches_it(fixture: Fixture) {
    let gateway = fixture.gateway().await;
    let mut stream = gateway.stream("/v1/events", None).await;
    let done = gateway.send("done").await;
    assert_eq!(stream.next_named("verdict").await.data, done);

    fixture
        .sandbox
        .script([Plan::refuse(Refusal::new(422)), Plan::succeed().hold()]);
    let other = fixture
        .client()
        .await
        .timeout(Duration::from_secs(2))
        .connect()
        .await
        .unwrap();
    for (key, verdict) in [("refused", "not_done"), ("timed-out", "unknown")] {
        other.send(key, Command::text("c", key)).await.unwrap();
        let logged = stream.next_named("verdict").await.data;
        assert_eq!(
            (&logged["key"], &logged["verdict"]),
            (&json!(key), &json!(verdict))
        );
    }
    fixture.sandbox.settle("timed-out", &Plan::succeed());
    assert_eq!(stream.next_named("verdict").await.data["verdict"], "done");
}

async fn a_gap_that_two_gateways_see_is_logged_once(fixture: Fixture) {
    let gateways = [fixture.gateway().await, fixture.gateway().await];
    let mut queue = gateways[0]
        .client
        .subscribe(&Subscription::activity("test"))
        .await
        .unwrap();
    // A lane counts as up only until its last bytes, so both must hear some, or there are two gaps.
    let heard = gateways.each_ref().map(|it| it.client.events());
    fixture.sandbox.inbound("c", "Before");
    for mut events in heard {
        while !matches!(
            events.next().await.unwrap(),
            mapier_commands::Event::Frame { .. }
        ) {}
    }
    let mut reports = gateways.each_ref().map(|it| it.client.lane_events());
    let mut stream = gateways[0].stream("/v1/events", Some("0")).await;
    assert_eq!(stream.next().await.data["text"], "Before");
    fixture
        .sandbox
        .configure(|it| it.refuse_streams = Some(Refusal::new(503)));
    fixture.sandbox.drop_streams();
    wait_until(async || gateways.iter().all(|it| !it.client.health().is_heard)).await;
    fixture.sandbox.configure(|it| it.refuse_streams = None);
    for events in &mut reports {
        while !matches!(events.next().await.unwrap(), mapier_commands::Event::Gap(_)) {}
    }
    // Each gateway stores this after its report of the gap.
    fixture.sandbox.inbound("c", "After");

    let events = stream.take(2).await;
    assert_eq!([&*events[0].name, &*events[1].name], ["gap", "message"]);
    let gap = &events[0].data;
    assert!(gap["cause"] == "not_logged" && gap["from"].is_string() && gap["to"].is_string());
    let mut gaps = Vec::new();
    while gaps.len() < 3 {
        let item = queue.next().await.unwrap();
        gaps.push(matches!(*item, Activity::Gap(_)));
        item.ack().await.unwrap();
    }
    assert_eq!(gaps, [false, true, false]);
    gateways[1].send("a").await;
    for event in stream.take(2).await {
        assert_ne!(event.name, "gap");
    }
}

async fn a_listener_logs_while_no_gateway_runs(fixture: Fixture) {
    let gateway = fixture.gateway().await;
    let mut builder = fixture.client().await;
    let _own_lanes = builder.events();
    let listener = builder.connect().await.unwrap();
    listener.ready().await.unwrap();
    let id = gateway.stream("/v1/events", None).await.last_id();
    gateway.stop().await;

    let unseen = fixture.sandbox.inbound("c", "Anybody there?");
    let sent = listener.send("a", Command::text("c", "Hi")).await.unwrap();
    drop(sent.settled().await.unwrap());
    let gateway = fixture.gateway().await;
    let events = gateway.stream("/v1/events", Some(&id)).await.take(3).await;
    let mut names: Vec<_> = events.iter().map(|event| &*event.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["command", "message", "verdict"]);
    assert!(
        events
            .iter()
            .any(|event| event.data["externalId"] == unseen)
    );
}

async fn an_id_that_is_too_old_gives_a_gap_and_then_what_is_left(fixture: Fixture) {
    let gateway = fixture
        .gateway_with(settings().retain(Duration::from_secs(4)))
        .await;
    let mut stream = gateway.stream("/v1/events", None).await;
    let start = stream.last_id();
    fixture.sandbox.inbound("c", "Old");
    let old = stream.next().await;
    wait_until(async || {
        gateway
            .stream("/v1/events", Some(&start))
            .await
            .next()
            .await
            != old
    })
    .await;

    let new = fixture.sandbox.inbound("c", "New");
    let events = gateway
        .stream("/v1/events", Some(&start))
        .await
        .take(2)
        .await;
    assert_eq!(
        (&events[0].data["cause"], &events[0].id),
        (&json!("expired"), &old.id)
    );
    assert_eq!(events[1].data["externalId"], new);
    // A reader that has had the erased event has missed nothing.
    assert_eq!(
        gateway
            .stream("/v1/events", Some(&old.id))
            .await
            .next()
            .await,
        events[1]
    );
}

async fn a_log_that_has_lapsed_reports_a_gap(fixture: Fixture) {
    let retain = Duration::from_secs(1);
    let gateway = fixture.gateway_with(settings().retain(retain)).await;
    let mut builder = fixture.client().await;
    let _own_lanes = builder.events();
    let listener = builder.connect().await.unwrap();
    let mut inbox = listener.inbox().await.unwrap();
    listener.ready().await.unwrap();
    let id = gateway.stream("/v1/events", None).await.last_id();
    gateway.stop().await;
    fixture
        .sandbox
        .inbound("c", "Stored, and erased at the lapse");
    inbox.next().await.unwrap().ack().await.unwrap();
    tokio::time::sleep(2 * retain).await;
    // A worker tidies when it starts.
    let _tidying = fixture.client().await.connect().await.unwrap();
    fixture.sandbox.inbound("c", "Not logged");
    inbox.next().await.unwrap().ack().await.unwrap();

    let gateway = fixture.gateway().await;
    let mut stream = gateway.stream("/v1/events", Some(&id)).await;
    assert_eq!(stream.next().await.data["cause"], "not_logged");
    fixture.sandbox.inbound("c", "Logged");
    assert_eq!(stream.next().await.data["text"], "Logged");
}

#[tokio::test]
async fn an_id_of_another_ledger_or_of_none_gives_a_gap_and_then_what_is_new() {
    let (fixture, elsewhere) = (Fixture::new().await, Fixture::new().await);
    let (gateway, other) = (fixture.gateway().await, elsewhere.gateway().await);
    let own = gateway.stream("/v1/events", None).await.last_id();
    let foreign = other.stream("/v1/events", None).await.last_id();
    for id in [
        &foreign,
        "nonsense",
        &format!("{own}99"),
        &format!("{own}{}", "9".repeat(30)),
    ] {
        let mut stream = gateway.stream("/v1/events", Some(id)).await;
        let gap = stream.next().await;
        assert_eq!(
            (&*gap.name, &gap.data["cause"]),
            ("gap", &json!("unknown_id")),
            "{id}"
        );
        fixture.sandbox.inbound("c", id);
        assert_eq!(stream.next().await.data["text"], id);
    }
}

#[tokio::test]
async fn any_event_is_passed_on_but_is_renamed_if_it_has_one_of_the_gateways_names() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let mut stream = gateway.stream("/v1/events", None).await;
    fixture.sandbox.emit("verdict", "{}");
    fixture
        .sandbox
        .emit_raw("event: new\ndata: not\ndata: JSON\n\n");
    let events = stream.take(2).await;
    assert_eq!(
        (&*events[0].name, &events[0].data),
        ("mapier.verdict", &json!({}))
    );
    assert_eq!(
        (&*events[1].name, &events[1].data),
        ("new", &Value::from("not\nJSON"))
    );
}

#[tokio::test]
async fn a_reader_that_stops_reading_holds_up_nobody_and_misses_nothing() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let mut stopped = gateway.stream("/v1/events", None).await;
    let mut reading = gateway.stream("/v1/events", None).await;
    // Several times what the sockets' buffers and the shared frames hold together.
    let (text, mut sent) = ("x".repeat(256 << 10), Vec::new());
    for _ in 0..96 {
        sent.push(fixture.sandbox.inbound("c", &text));
        assert_eq!(
            reading.next().await.data["externalId"],
            sent[sent.len() - 1]
        );
    }
    assert_eq!(gateway.send("a").await["verdict"], "done");
    assert_eq!(external_ids(&stopped.take(sent.len()).await), sent);
}

/// The body's pieces are what a connection holds for a client that stops reading.
#[tokio::test]
async fn readers_at_different_large_events_hold_little_and_get_each_event_whole() {
    const EVENTS: usize = 5;
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let mut live = gateway.stream("/v1/events", None).await;
    let (mut ids, mut texts) = (vec![live.last_id()], Vec::new());
    // Together they are more than the cache holds.
    for number in 0..EVENTS {
        texts.push(number.to_string().repeat(7 << 20));
        fixture
            .sandbox
            .emit("large", &format!("x{}", texts[number]));
        ids.push(live.next().await.id);
    }

    let mut readers = Vec::new();
    for id in &ids[..EVENTS] {
        let mut body = gateway.body(&format!("/v1/events?after={id}")).await;
        let _first_frame = body.next().await;
        let first_piece = body.next().await.unwrap().unwrap();
        readers.push((body, first_piece));
    }
    for (number, (mut body, mut piece)) in readers.into_iter().enumerate() {
        let mut frame = Vec::new();
        loop {
            assert!(piece.len() <= 128 << 10 && piece.is_unique());
            frame.extend_from_slice(&piece);
            if piece.ends_with(b"\n\n") {
                break;
            }
            piece = body.next().await.unwrap().unwrap();
        }
        let (id, text) = (&ids[number + 1], &texts[number]);
        assert!(frame == format!("id: {id}\nevent: large\ndata: x{text}\n\n").as_bytes());
    }
}

#[tokio::test]
async fn a_stream_ends_if_the_event_that_it_has_half_sent_is_erased() {
    let fixture = Fixture::new().await;
    let retain = Duration::from_secs(5);
    let gateway = fixture.gateway_with(settings().retain(retain)).await;
    let mut body = gateway.body("/v1/events").await;
    let _first_frame = body.next().await;
    fixture.sandbox.emit("large", &"x".repeat(1 << 20));
    assert!(body.next().await.unwrap().unwrap().ends_with(b"x"));
    wait_until(async || {
        gateway
            .stream("/v1/events", Some("0"))
            .await
            .next()
            .await
            .name
            == "gap"
    })
    .await;
    assert!(body.next().await.is_none());
}

/// Small events that come one at a time are written to the socket directly, until it is full.
#[tokio::test(flavor = "multi_thread")]
async fn a_reader_whose_socket_fills_with_small_events_gets_each_once_and_in_order() {
    let fixture = Fixture::new().await;
    let mut gateway = fixture.gateway().await;
    let mut reading = gateway.stream("/v1/events", None).await;
    gateway.use_small_socket_buffers();
    let mut pausing = gateway.stream("/v1/events", None).await;
    for _ in 0..2 {
        let mut events = Vec::new();
        for number in 0..150 {
            fixture.sandbox.inbound("c", &"x".repeat(3000 + number));
            events.push(reading.next().await);
        }
        assert!(pausing.take(events.len()).await == events);
    }
}

/// As nginx does by default.
#[tokio::test]
async fn a_reader_that_speaks_http_1_0_gets_no_chunk_headers() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let mut socket = TcpStream::connect(&gateway.address).await.unwrap();
    let request = format!("GET /v1/events HTTP/1.0\r\nauthorization: Bearer {TOKEN}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    for end in ["retry: 1000\n\n", "data: 0\n\n", "data: 1\n\n"] {
        if let Some(data) = end.strip_prefix("data: ") {
            fixture.sandbox.emit("count", data.trim());
        }
        while !response.contains(end) {
            response.push(socket.read_u8().await.unwrap().into());
        }
    }
    let (_head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(!body.contains('\r'), "{body:?}");
}

#[tokio::test]
async fn a_reader_that_leaves_frees_its_permit() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let mut stream = gateway.stream("/v1/events", None).await;
    fixture.sandbox.inbound("c", "Hello");
    stream.next().await;
    assert_eq!(gateway.metric("mapier_streams").await, Some(1.));
    drop(stream);
    wait_until(async || gateway.metric("mapier_streams").await == Some(0.)).await;
}
