//! The HTTP transport, on loopback sockets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use mapier_fallback::{
    Binding, ConfigError, Connector, Event, Fallback, HttpTransport, Origin, Request, Status,
    Subscription, Transport,
};
use mapier_sandbox::dual::{Delivery, DualSandbox};
use mapier_sandbox::{Frame, Listen, Server, SseStream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::harness::ms;

const LIMIT: Duration = Duration::from_secs(60);

fn resource() -> Binding<Value> {
    Binding::<Value>::snapshot_event("snapshot").version(|value| value["version"].clone())
}

async fn next(subscription: &mut Subscription<Value>) -> Event<Value> {
    let event = tokio::time::timeout(LIMIT, subscription.next()).await;
    event.unwrap().unwrap()
}

async fn next_version(subscription: &mut Subscription<Value>) -> (String, Origin) {
    let event = next(subscription).await;
    (event.version().unwrap().to_string(), event.origin())
}

#[tokio::test]
async fn one_route_over_tls_gives_pushed_changes_and_polls_for_a_lost_one() {
    let sandbox = DualSandbox::start(Listen::default().tls(true))
        .await
        .unwrap();
    let ca = sandbox.server().ca_pem().unwrap().as_bytes();
    let connector = Connector::builder().extra_ca_pem(ca).unwrap().build();
    let transport = HttpTransport::route(Request::get(&sandbox.url()).unwrap());
    let binding = resource().tune(|policy| policy.deadman_delay = LIMIT * 2);
    let fallback = Fallback::new(binding, transport.connector(connector));
    let mut subscription = fallback.subscribe().unwrap();

    assert_eq!(
        next_version(&mut subscription).await,
        ("0".into(), Origin::Poll)
    );
    sandbox.change("n", 1, Delivery::Late);
    sandbox.change("n", 2, Delivery::Repeated);
    assert_eq!(
        next_version(&mut subscription).await,
        ("2".into(), Origin::Stream)
    );
    assert_eq!(subscription.status(), Status::Live);
    sandbox.change("n", 3, Delivery::Lost);
    subscription.nudge();
    assert_eq!(
        next_version(&mut subscription).await,
        ("3".into(), Origin::Poll)
    );

    subscription.stop();
    let closed = async {
        for stream in sandbox.streams() {
            stream.closed().await;
        }
    };
    tokio::time::timeout(LIMIT, closed).await.unwrap();
}

#[tokio::test]
async fn a_shared_stream_polls_by_key_resumes_and_renews_its_token() {
    let is_authorized = |headers: &HeaderMap| headers["authorization"] == "Bearer new";
    let (opened, mut streams) = mpsc::unbounded_channel();
    let events = move |headers: HeaderMap| async move {
        if !is_authorized(&headers) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let (stream, response) = SseStream::open();
        let last_event_id = headers.get("last-event-id").cloned();
        opened.send((stream, last_event_id)).unwrap();
        response
    };
    let job = move |Path(key): Path<String>, headers: HeaderMap| async move {
        assert!(is_authorized(&headers) && headers["cache-control"] == "no-cache");
        json!({ "key": key, "version": 1 }).to_string()
    };
    let router = Router::new()
        .route("/events", get(events))
        .route("/jobs/{key}", get(job));
    let server = Server::start(router, Listen::default()).await.unwrap();

    let url = server.url();
    let token = Arc::new(Mutex::new("old"));
    let current = Arc::clone(&token);
    let stream_request = Request::get(&format!("{url}/events")).unwrap();
    let transport = HttpTransport::keyed(stream_request, move |key| {
        Request::get(&format!("{url}/jobs/{key}"))
    })
    .prepare(move |request| {
        let token = *current.lock().unwrap();
        async move { Ok(request.bearer(token)?) }
    });
    assert!(transport.fetch("..").await.is_err());
    let binding = resource()
        .key(|event| event.data()["key"].as_str().unwrap_or_default().into())
        .tune(|policy| policy.retry_hint_bounds = ms(1)..=ms(1));
    let jobs = Fallback::new(binding, transport)
        .on_auth_challenge(move |_, _| {
            *token.lock().unwrap() = "new";
            async { true }
        })
        .share()
        .unwrap();

    let odd_key = "../a b?c#é";
    let (mut plain, mut odd) = (jobs.subscribe("plain"), jobs.subscribe(odd_key));
    assert_eq!(next(&mut plain).await.data()["key"], "plain");
    assert_eq!(next(&mut odd).await.data()["key"], odd_key);
    let (stream, _) = streams.recv().await.unwrap();
    stream.send_raw("retry: 1\n\n");
    stream.send(Frame::new(r#"{"key":"plain"}"#).id("2"));
    stream.end();
    assert_eq!(next_version(&mut plain).await, ("2".into(), Origin::Stream));
    let (_, last_event_id) = streams.recv().await.unwrap();
    assert_eq!(last_event_id.unwrap(), "2");
}

#[tokio::test]
async fn retry_after_reaches_the_machine_and_a_huge_snapshot_does_not() {
    let sandbox = DualSandbox::start(Listen::default()).await.unwrap();
    let transport = HttpTransport::route(Request::get(&sandbox.url()).unwrap());
    assert!(
        transport
            .clone()
            .max_snapshot_size(5)
            .fetch("")
            .await
            .is_err()
    );
    sandbox.set_faults(|faults| {
        (faults.poll_status, faults.stream_status) = (Some(429), Some(503));
        faults.retry_after = Some("120".into());
    });
    let (poll, _) = transport.fetch("").await.unwrap();
    let (stream, _) = transport.open(None).await.unwrap();
    assert_eq!((poll.status, poll.retry_after), (429, Some(ms(120_000))));
    assert_eq!(
        (stream.status, stream.retry_after),
        (503, Some(ms(120_000)))
    );
}

#[tokio::test]
async fn a_credential_over_plain_http_is_refused_before_any_request() {
    let nowhere = |_, _| async { Err::<tokio::io::DuplexStream, _>(std::io::Error::other("no")) };
    let connector = Connector::builder().dialer(nowhere).build();
    let request = Request::get("http://jobs.invalid/7")
        .unwrap()
        .bearer("hunter22");
    let transport = HttpTransport::route(request.unwrap()).connector(connector);
    assert!(!format!("{transport:?}").contains("hunter22"));
    let error = Fallback::new(resource(), transport)
        .subscribe()
        .unwrap_err();
    assert!(
        matches!(error, ConfigError::Transport(cause) if cause.to_string().contains("unencrypted"))
    );
}

#[tokio::test]
async fn the_sandbox_takes_changes_and_faults_over_http() {
    let sandbox = DualSandbox::start(Listen::default()).await.unwrap();
    let order = async |method, path: &str, body: &'static str| {
        let request = Request::new(method, &format!("{}{path}", sandbox.server().url()));
        let client = mapier_stream::Client::new(Connector::new());
        let response = client.send(&request.unwrap().json(body), LIMIT).await;
        assert!(response.unwrap().status().is_success());
    };
    let transport = HttpTransport::route(Request::get(&sandbox.url()).unwrap());
    let mut subscription = Fallback::new(resource(), transport).subscribe().unwrap();
    next(&mut subscription).await;
    order(Method::PATCH, "/resource?delivery=lost", r#"{"a":1}"#).await;
    order(
        Method::PUT,
        "/faults",
        r#"{"omit_ids":true,"poll_status":500}"#,
    )
    .await;
    order(Method::PATCH, "/resource", r#"{"b":2}"#).await;
    let event = next(&mut subscription).await;
    assert_eq!(event.id(), None);
    assert_eq!(*event.data(), json!({ "a": 1, "b": 2, "version": 2 }));
}
