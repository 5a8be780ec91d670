//! Requests that are wrong, too large or never finished.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{Fixture, Reply, RunningGateway, TIMEOUT, TOKEN, text};

async fn assert_nothing_changed(fixture: &Fixture, gateway: &RunningGateway) {
    assert_eq!(
        gateway.get("/v1/messages").await.expect_json(200)["messages"],
        json!([])
    );
    assert_eq!(fixture.sandbox.stats().posts, 0);
}

/// Writes the bytes, keeps the connection open, and returns all that comes until the gateway ends it.
async fn exchange(gateway: &RunningGateway, request: &str) -> String {
    let mut socket = TcpStream::connect(&gateway.address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    timeout(TIMEOUT, socket.read_to_string(&mut response))
        .await
        .unwrap()
        .unwrap();
    response
}

fn head() -> String {
    format!("POST /v1/messages HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {TOKEN}\r\n")
}

#[tokio::test]
async fn bad_json_and_wrong_fields_are_named_and_change_nothing() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let (twice, deep) = (
        format!("{0}{0}", text("a")),
        format!(r#"{{"body":{{"a":{}"#, "[".repeat(9999)),
    );
    for body in [
        "",
        "key=a",
        r#"{"key":"a""#,
        r#"["a","c","Hi"]"#,
        &twice,
        &deep,
    ] {
        let request = gateway
            .request(Method::POST, "/v1/messages")
            .body(body.to_owned());
        Reply::fetch(request)
            .await
            .expect_problem(400, "invalid_json", "one JSON object");
    }
    for (field, value, words) in [
        ("txet", json!("Hi"), "unknown field `txet`"),
        ("text", json!(7), "`text`"),
        ("text", json!(""), "`text`"),
        ("text", Value::Null, "either"),
        ("key", Value::Null, "`key`"),
        ("key", json!("a\n"), "control character"),
        ("body", json!({}), "either"),
        ("type", json!("group.create"), "either"),
        ("batch", json!(""), "batch's name"),
        ("send_after", json!("tomorrow"), "`send_after`"),
        ("account", json!("other"), "`account`"),
    ] {
        let mut message = text("a");
        message[field] = value;
        gateway
            .post("/v1/messages", &message)
            .await
            .expect_problem(422, "invalid_field", words);
    }
    let escaping = json!({"key": "a", "type": "../keys", "body": {}});
    gateway
        .post("/v1/messages", &escaping)
        .await
        .expect_problem(422, "invalid_field", "type");
    for query in ["wait=10", "wait=1h", "wiat=1s"] {
        let reply = gateway
            .post(&format!("/v1/messages?{query}"), &text("a"))
            .await;
        reply.expect_problem(400, "invalid_parameter", "`wait`");
    }
    for name in ["verdict", "since", "after", "limit", "other"] {
        gateway
            .get(&format!("/v1/messages?{name}=-1"))
            .await
            .expect_problem(400, "invalid_parameter", name);
    }
    gateway
        .get("/v1/messages/%FF")
        .await
        .expect_problem(400, "invalid_parameter", "UTF-8");
    gateway
        .get("/v2")
        .await
        .expect_problem(404, "no_such_route", "/openapi.json");
    let deleted = Reply::fetch(gateway.request(Method::DELETE, "/v1/messages/a")).await;
    deleted.expect_problem(405, "method_not_allowed", "DELETE");
    assert!(deleted.headers.contains_key("allow"));
    assert_nothing_changed(&fixture, &gateway).await;
}

#[tokio::test]
async fn a_request_that_is_too_large_is_refused_before_its_end() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let large = "x".repeat(300 << 10);
    let message = json!({"key": "a", "conversation": "c", "text": large});
    gateway
        .post("/v1/messages", &message)
        .await
        .expect_problem(413, "body_too_large", "262144");
    for (rest, status) in [
        ("content-length: 9999999999\r\n\r\n".to_owned(), "413"),
        (
            format!("transfer-encoding: chunked\r\n\r\nfffffff\r\n{large}"),
            "413",
        ),
        (format!("x-padding: {large}"), "431"),
    ] {
        let response = exchange(&gateway, &(head() + &rest)).await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{response}"
        );
    }
    assert_nothing_changed(&fixture, &gateway).await;
}

#[tokio::test]
async fn a_request_that_never_ends_is_refused_and_an_idle_connection_is_closed() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let (no_end_of_head, no_end_of_body) = (
        head(),
        format!("{}content-length: 999\r\n\r\n{}", head(), text("a")),
    );
    let (in_head, in_body, idle) = tokio::join!(
        exchange(&gateway, &no_end_of_head),
        exchange(&gateway, &no_end_of_body),
        exchange(&gateway, ""),
    );
    for response in [in_head, in_body] {
        assert!(
            response.starts_with("HTTP/1.1 408") && response.contains("request_timeout"),
            "{response}"
        );
    }
    assert_eq!(idle, "");
    assert_nothing_changed(&fixture, &gateway).await;
}

/// It also mounts the router under a path with a variable, as an application may.
#[tokio::test]
async fn one_stream_too_many_is_refused_until_another_ends() {
    use axum::body::Body;
    use tower_service::Service;

    let fixture = Fixture::new().await;
    let settings = crate::support::settings().max_streams(3);
    let client = settings
        .prepare(fixture.client().await)
        .connect()
        .await
        .unwrap();
    let gateway = mapier_gateway::Gateway::start(client, settings)
        .await
        .unwrap();
    let mut app: axum::Router = axum::Router::new().nest("/shops/{shop}", gateway.router());
    let mut call = async |method: &str, path: &str| {
        let request = axum::http::Request::builder().method(method).uri(path);
        let request = request.header("authorization", format!("Bearer {TOKEN}"));
        app.call(request.body(Body::from(text("a").to_string())).unwrap())
            .await
            .unwrap()
    };
    let mut streams = Vec::new();
    for _ in 0..3 {
        streams.push(call("GET", "/shops/1/v1/events").await);
    }
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(call("GET", "/shops/1/v1/events").await.status(), 503);
    assert_eq!(
        call("POST", "/shops/1/v1/messages?wait=80s").await.status(),
        503
    );
    assert_eq!(call("GET", "/shops/1/v1/messages/a").await.status(), 404);
    streams.pop();
    assert_eq!(
        call("POST", "/shops/1/v1/messages?wait=80s").await.status(),
        200
    );
    assert_eq!(call("GET", "/shops/1/v1/messages/a").await.status(), 200);
}
