//! Mapier's response stream, against the sandbox and against a server played by hand.

use std::collections::HashSet;
use std::error::Error;

use futures_util::stream::{FusedStream, StreamExt};
use mapier_sandbox::{API_KEY, CONVERSATION, Ids, Listen, Sandbox, Settings};
use mapier_stream::mapier_types::Frame;
use mapier_stream::{
    Account, Cause, ConfigError, Connector, Delivery, Gap, LaneDown, ResponseError, ResponseEvent,
    ResponseStream,
};
use tokio::time::{Instant, sleep};

use crate::peer::{Call, Peer};
use crate::secs;

fn start(peer: &Peer) -> ResponseStream {
    ResponseStream::start(&account(peer)).unwrap()
}

fn account(peer: &Peer) -> Account {
    Account::new(&peer.url, "the-key")
        .unwrap()
        .with_connector(peer.connector.clone())
}

/// Reads on until `pick` finds what it wants.
async fn find<T>(
    stream: &mut ResponseStream,
    pick: impl Fn(ResponseEvent<Delivery<'_>>) -> Option<T>,
) -> T {
    loop {
        if let Some(found) = pick(stream.next().await.unwrap()) {
            return found;
        }
    }
}

async fn data(stream: &mut ResponseStream) -> String {
    find(stream, |event| match event {
        ResponseEvent::Frame(frame) => Some(frame.data().to_owned()),
        ResponseEvent::Gap(gap) => panic!("{gap}"),
        _ => None,
    })
    .await
}

async fn lane_down(stream: &mut ResponseStream) -> LaneDown {
    find(stream, |event| {
        if let ResponseEvent::LaneDown(down) = event {
            Some(*down)
        } else {
            None
        }
    })
    .await
}

async fn gap(stream: &mut ResponseStream) -> Gap {
    find(stream, |event| {
        if let ResponseEvent::Gap(gap) = event {
            Some(gap)
        } else {
            None
        }
    })
    .await
}

async fn both_up(stream: &mut ResponseStream) {
    find(stream, |event| {
        matches!(event, ResponseEvent::LaneUp { lanes_up: 2, .. }).then_some(())
    })
    .await;
}

async fn error(stream: &mut ResponseStream) -> ResponseError {
    loop {
        if let Err(error) = stream.next().await {
            return error;
        }
    }
}

async fn two_lanes(peer: &mut Peer) -> [Call; 2] {
    let lanes = [peer.stream().await, peer.stream().await];
    sleep(secs(6)).await;
    lanes
}

#[tokio::test]
async fn the_lanes_use_two_tcp_connections_under_http2_and_a_cut_loses_nothing() {
    let mut settings = Settings::default();
    settings.ids = Ids::Some;
    let sandbox = Sandbox::start_with(Listen::default().tls(true), settings)
        .await
        .unwrap();
    let connector = Connector::builder()
        .extra_ca_pem(sandbox.server().ca_pem().unwrap().as_bytes())
        .unwrap()
        .build();
    let account = Account::new(&sandbox.url(), API_KEY)
        .unwrap()
        .with_connector(connector.clone());
    let probe = connector
        .open(&account.request("GET".parse().unwrap(), "/").unwrap(), "")
        .await
        .unwrap();
    assert_eq!(probe.version(), mapier_stream::http::Version::HTTP_2);

    let mut stream = ResponseStream::start(&account).unwrap();
    both_up(&mut stream).await;
    let sockets: HashSet<_> = sandbox
        .stream_requests()
        .iter()
        .map(|request| request.socket)
        .collect();
    assert_eq!(sockets.len(), 2);

    let mut sent = sandbox.inbound_burst(2000).await;
    sandbox.drop_stream();
    sent.extend(sandbox.inbound_burst(2000).await);
    sent.push(sandbox.inbound(CONVERSATION, "last"));
    for id in sent {
        let json = data(&mut stream).await;
        assert!(
            matches!(Frame::decode("message", &json), Ok(Frame::Message(message)) if message.external_id() == Some(&id))
        );
    }
    drop(stream);
    sandbox.wait_until(|stats| stats.streams_open == 0).await;
}

#[tokio::test(start_paused = true)]
async fn bad_unknown_and_oversized_frames_do_not_end_a_lane() {
    let mut peer = Peer::memory();
    let mut stream = ResponseStream::builder(&account(&peer))
        .max_event_size(100)
        .start()
        .unwrap();
    let mut lanes = two_lanes(&mut peer).await;
    assert!(lanes[0].head.starts_with("GET /v1/response_stream "));
    assert_eq!(lanes[0].header("authorization"), Some("Bearer the-key"));
    for lane in &mut lanes {
        lane.send(format!(
            "event: command\ndata: {{\n\ndata: {}\n\nevent: new\ndata: 1\n\n",
            "x".repeat(200)
        ))
        .await;
    }
    lanes[1].send("data: last\n\n").await;
    both_up(&mut stream).await;
    assert!(
        matches!(stream.next().await, Ok(ResponseEvent::Frame(frame)) if frame.decode().is_err())
    );
    assert!(matches!(stream.next().await, Ok(ResponseEvent::Skipped(_))));
    assert!(
        matches!(stream.next().await, Ok(ResponseEvent::Frame(frame)) if frame.name() == "new")
    );
    assert!(
        matches!(stream.next().await, Ok(ResponseEvent::Frame(frame)) if frame.data() == "last")
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_both_lanes_is_a_gap_and_they_come_back_out_of_step() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let mut lanes = two_lanes(&mut peer).await;
    lanes[0].send(": ping\n\n").await;
    let last_byte = Instant::now();
    sleep(secs(10)).await;
    drop(lanes);
    peer.accept().await.reply(503, "", "").await;
    let _first = peer.stream().await;
    let reopened = Instant::now();
    assert_eq!(gap(&mut stream).await.duration(), reopened - last_byte);
    peer.accept().await;
    assert!((secs(2)..=secs(5)).contains(&reopened.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_on_one_lane_holds_back_both() {
    for status in [429, 503] {
        let mut peer = Peer::memory();
        let mut stream = start(&peer);
        let first = peer.stream().await;
        peer.accept()
            .await
            .reply(status, "Retry-After: 50\r\n", "")
            .await;
        let refused = Instant::now();
        assert!(
            lane_down(&mut stream)
                .await
                .to_string()
                .contains("running on one lane")
        );
        sleep(secs(10)).await;
        drop(first);
        peer.accept().await;
        assert_eq!(refused.elapsed().as_secs(), 50);
    }
}

#[tokio::test(start_paused = true)]
async fn a_404_says_that_the_connector_is_away_and_keeps_trying() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    for _ in 0..20 {
        peer.accept()
            .await
            .reply(404, "", r#"{"code":"no_connector"}"#)
            .await;
        assert!(
            lane_down(&mut stream)
                .await
                .to_string()
                .contains("connector is away")
        );
    }
    let mut call = peer.stream().await;
    call.send("data: back\n\n").await;
    assert_eq!(data(&mut stream).await, "back");
}

#[tokio::test(start_paused = true)]
async fn a_401_ends_the_stream_after_what_it_had_and_names_the_remedy() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let mut first = peer.stream().await;
    first.send("data: a\n\n").await;
    peer.accept().await.reply(401, "", "").await;
    first.closed().await;
    assert_eq!(data(&mut stream).await, "a");
    for _ in 0..2 {
        let error = error(&mut stream).await;
        assert!(
            matches!(error, ResponseError::Unauthenticated)
                && error.to_string().contains("MAPIER_API_KEY")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lasting_refusal_ends_a_stream_that_has_never_been_open() {
    for status in [204, 403, 405] {
        let mut peer = Peer::memory();
        let mut stream = start(&peer);
        peer.accept().await.reply(status, "", "").await;
        assert!(
            matches!(stream.next().await, Err(ResponseError::Failed(cause)) if cause.status().unwrap() == status)
        );
    }
}

/// Replies that a wrong setting would also explain, and what is said of each.
const OUTAGES: [(u16, &str, &str); 5] = [
    (204, "", "HTTP 204"),
    (403, "", "HTTP 403"),
    (405, "", "HTTP 405"),
    (200, "Content-Type: text/html\r\n", "not an event stream"),
    (302, "Location: ftp://localhost/\r\n", "redirects"),
];

async fn outlasts_every_outage(peer: &mut Peer, stream: &mut ResponseStream) {
    let began = Instant::now();
    for (status, headers, words) in OUTAGES.repeat(4) {
        peer.accept().await.reply(status, headers, "").await;
        let notice = lane_down(stream).await.to_string();
        assert!(
            notice.contains(words) && notice.contains("no lane is up"),
            "{notice}"
        );
    }
    assert!(began.elapsed() > secs(200), "it did not back off");
    peer.stream().await.finish("data: back\n\n").await;
    find(stream, |event| {
        matches!(event, ResponseEvent::Frame(_)).then_some(())
    })
    .await;
    peer.accept().await.reply(401, "", "").await;
    assert!(matches!(
        error(stream).await,
        ResponseError::Unauthenticated
    ));
}

#[tokio::test(start_paused = true)]
async fn only_a_401_ends_a_stream_that_has_been_open() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    peer.stream().await.finish("data: a\n\n").await;
    lane_down(&mut stream).await;
    outlasts_every_outage(&mut peer, &mut stream).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_401_ends_a_stream_whose_address_is_known_to_be_good() {
    let mut peer = Peer::memory();
    let builder = ResponseStream::builder(&account(&peer)).known_good(true);
    outlasts_every_outage(&mut peer, &mut builder.start().unwrap()).await;
}

#[tokio::test]
async fn an_untrusted_certificate_is_an_outage_only_at_an_address_known_to_be_good() {
    let sandbox = Sandbox::start_with(Listen::default().tls(true), Settings::default());
    let sandbox = sandbox.await.unwrap();
    let builder = ResponseStream::builder(&Account::new(&sandbox.url(), API_KEY).unwrap());
    let mut unproven = builder.clone().start().unwrap();
    assert!(matches!(
        unproven.next().await,
        Err(ResponseError::Failed(_))
    ));
    let mut proven = builder.known_good(true).start().unwrap();
    for _ in 0..2 {
        assert!(
            lane_down(&mut proven)
                .await
                .reason()
                .contains("certificate")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_that_keeps_every_lane_down_is_shown_and_obeyed_for_15_minutes() {
    for (status, refuses_the_spare) in [(429, false), (429, true), (503, false), (503, true)] {
        let mut peer = Peer::memory();
        let mut stream = start(&peer);
        let first = if refuses_the_spare {
            Some(peer.stream().await)
        } else {
            None
        };
        peer.accept()
            .await
            .reply(status, "Retry-After: 86400\r\n", "")
            .await;
        let refused = Instant::now();
        let mut down = lane_down(&mut stream).await;
        if let Some(first) = first {
            drop(first);
            down = lane_down(&mut stream).await;
        }
        assert!(
            down.reason().contains("wait 86400s (Retry-After)"),
            "{down}"
        );
        assert_eq!(
            (down.retry_after, down.retry_in),
            (Some(secs(86_400)), secs(900))
        );
        drop(peer.accept().await);
        assert_eq!(refused.elapsed().as_secs(), 900);
        assert_eq!(lane_down(&mut stream).await.retry_after, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_spares_refusal_does_not_end_the_stream_even_if_the_first_lane_has_just_dropped() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let first = peer.stream().await;
    let mut spare = peer.accept().await;
    drop(first);
    lane_down(&mut stream).await;
    spare.reply(409, "", "").await;
    let _again = peer.stream().await;
    gap(&mut stream).await;
}

#[tokio::test(start_paused = true)]
async fn what_waited_in_the_sockets_of_a_stopped_process_does_not_hide_the_gap() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let mut lanes = two_lanes(&mut peer).await;
    lanes[0].send("data: before\n\n").await;
    data(&mut stream).await;
    for lane in lanes {
        lane.finish("data: a\n\n").await;
    }
    tokio::time::advance(secs(20)).await;
    let _again = peer.stream().await;
    assert!(gap(&mut stream).await.duration() >= secs(20));
}

#[tokio::test(start_paused = true)]
async fn the_lanes_reconnect_and_resume_while_the_caller_is_busy() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let [first, _second] = two_lanes(&mut peer).await;
    first.finish("id: 7\ndata: a\n\n").await;
    let mut again = peer.stream().await;
    assert_eq!(again.header("last-event-id"), Some("7"));
    again.send("data: b\n\n").await;
    assert_eq!(
        [data(&mut stream).await, data(&mut stream).await],
        ["a", "b"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_takes_nothing_pauses_the_reading_and_loses_nothing() {
    let mut peer = Peer::memory();
    let mut stream = ResponseStream::builder(&account(&peer))
        .lanes(1)
        .start()
        .unwrap();
    let mut call = peer.stream().await;
    let server = tokio::spawn(async move {
        for number in 0..40 {
            call.send(format!("data: {number} {}\n\n", "x".repeat(1 << 20)))
                .await;
        }
        call
    });
    sleep(secs(3600)).await;
    assert!(!server.is_finished());
    for number in 0..40 {
        assert!(data(&mut stream).await.starts_with(&format!("{number} ")));
    }
    assert!(peer.has_no_caller());
}

#[test]
fn a_stream_whose_runtime_is_gone_says_so_instead_of_hanging() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let peer = Peer::memory();
    let mut stream = runtime().block_on(async { start(&peer) });
    assert!(matches!(
        runtime().block_on(error(&mut stream)),
        ResponseError::RuntimeGone
    ));
}

#[test]
fn an_account_has_one_spelling_and_refuses_what_could_leak_or_mislead() {
    for url in [
        "HTTPS://Host.test:443/",
        " https://host.test\n",
        "https://host.test//",
    ] {
        assert_eq!(
            Account::new(url, " key\n").unwrap().base_url(),
            "https://host.test"
        );
    }
    for url in [
        "",
        "host.test",
        "localhost:8080",
        "ftp://host.test",
        "https://me:pw@host.test",
        "https://host.test?key=k",
    ] {
        assert!(
            matches!(Account::new(url, "key"), Err(ConfigError::InvalidBaseUrl)),
            "{url}"
        );
    }
    assert!(matches!(
        Account::new("https://host.test", " "),
        Err(ConfigError::MissingApiKey)
    ));
    assert!(matches!(
        Account::new("https://host.test", "Bearer key"),
        Err(ConfigError::InvalidApiKey)
    ));
    let exposed = Account::new("http://host.test", "key").unwrap();
    assert!(matches!(
        ResponseStream::start(&exposed),
        Err(ConfigError::PlainHttp { .. })
    ));
}

#[cfg(feature = "metrics")]
#[tokio::test(start_paused = true)]
async fn connects_drops_copies_and_gap_time_are_counted() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    for lane in two_lanes(&mut peer).await {
        lane.finish("data: a\n\n").await;
    }
    sleep(secs(3)).await;
    let _again = peer.stream().await;
    gap(&mut stream).await;
    let counters = recorder.snapshotter().snapshot().into_vec();
    for (name, count) in [
        ("connects", 3),
        ("drops", 2),
        ("copies_dropped", 1),
        ("gap_milliseconds", 3000),
    ] {
        let counter = counters
            .iter()
            .find(|(key, ..)| key.key().name() == format!("mapier_stream_{name}_total"));
        assert_eq!(counter.unwrap().3, DebugValue::Counter(count), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn as_a_stream_it_gives_owned_frames_once_and_ends_after_its_error() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    let server = async {
        let mut lanes = two_lanes(&mut peer).await;
        for lane in &mut lanes {
            lane.send("event: é\nid: 1\ndata: a\n\ndata: b\n\n").await;
        }
        sleep(secs(1)).await;
        drop(lanes);
        peer.accept().await.reply(401, "", "").await;
    };
    let (mut items, ()) = tokio::join!(stream.by_ref().collect::<Vec<_>>(), server);
    assert!(stream.is_terminated());
    let last = items.pop().unwrap();
    assert!(matches!(last, Err(ResponseError::Unauthenticated)));
    let events = items.into_iter().map(Result::unwrap);
    let frames: Vec<_> = events.filter_map(ResponseEvent::frame).collect();
    let frames: Vec<_> = frames
        .iter()
        .map(|f| (f.name(), f.id(), f.data()))
        .collect();
    assert_eq!(frames, [("é", Some("1"), "a"), ("message", None, "b")]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_has_its_cause_as_its_source_and_does_not_repeat_it() {
    let mut peer = Peer::memory();
    let mut stream = start(&peer);
    peer.accept().await.reply(403, "", "not for you").await;
    let error = error(&mut stream).await;
    let cause: &Cause = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(cause.refusal().unwrap().excerpt(), "not for you");
    assert!(!error.to_string().contains("403"), "{error}");
}
