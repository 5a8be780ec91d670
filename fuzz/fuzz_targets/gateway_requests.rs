//! No request makes the gateway fail, every refusal is a problem document, only the token opens a
//! guarded route, and a message that is taken can be read back under its key.
//!
//! An input is a line `METHOD TARGET`, a line with one header, and the body.

#![no_main]

use std::cell::RefCell;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use futures_util::StreamExt;
use mapier_commands::{Account, Client, Ledger};
use mapier_gateway::{Gateway, Settings, Token};
use mapier_sandbox::{API_KEY, Sandbox};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tower_service::Service;

const TOKEN: &str = "the-token-of-the-fuzzer";
/// A ledger is kept for this many inputs, so that they can act on each other's messages.
const INPUTS_PER_LEDGER: usize = 2000;
/// A request with `?wait=` may take minutes.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

thread_local! {
    static FIXTURE: RefCell<Fixture> = RefCell::new(Fixture::new());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(request) = parse(input) else { return };
    FIXTURE.with_borrow_mut(|fixture| {
        fixture.inputs += 1;
        if fixture.inputs == INPUTS_PER_LEDGER {
            *fixture = Fixture::new();
        }
        fixture
            .runtime
            .block_on(check(&mut fixture.router, request));
    });
});

struct Fixture {
    router: Router,
    inputs: usize,
    _sandbox: Sandbox,
    runtime: Runtime,
}

impl Fixture {
    fn new() -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        let (sandbox, router) = runtime.block_on(async {
            let sandbox = Sandbox::start().await.unwrap();
            let account = Account::new(&sandbox.url(), API_KEY).unwrap();
            let settings = Settings::new(Token::new(TOKEN).unwrap());
            let builder = settings.prepare(Client::builder(account, Ledger::memory()));
            let client = builder.connect().await.unwrap();
            client.ready().await.unwrap();
            (
                sandbox,
                Gateway::start(client, settings).await.unwrap().router(),
            )
        });
        Self {
            router,
            inputs: 0,
            _sandbox: sandbox,
            runtime,
        }
    }
}

/// The request has the token, unless its own header replaces that.
fn parse(input: &[u8]) -> Option<Request<Body>> {
    let mut lines = input.splitn(3, |byte| *byte == b'\n');
    let (method, target) = str::from_utf8(lines.next()?).ok()?.split_once(' ')?;
    let mut field = lines.next()?.splitn(2, |byte| *byte == b':');
    let body = Body::from(lines.next()?.to_vec());
    let mut request = authorized(method.parse().ok()?, target.parse().ok()?, body);
    if let (Some(name), Some(value)) = (field.next(), field.next()) {
        let name = HeaderName::from_bytes(name).ok()?;
        let value = HeaderValue::from_bytes(value.trim_ascii()).ok()?;
        request.headers_mut().insert(name, value);
    }
    Some(request)
}

fn authorized(method: Method, target: Uri, body: Body) -> Request<Body> {
    let request = Request::builder().method(method).uri(target);
    let request = request.header(header::AUTHORIZATION, format!("Bearer {TOKEN}"));
    request.body(body).unwrap()
}

async fn check(router: &mut Router, request: Request<Body>) {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let credentials = request.headers()[header::AUTHORIZATION].as_bytes();
    let has_token = credentials.ends_with(TOKEN.as_bytes());
    let is_open = ["/", "/readyz", "/healthz"].contains(&&*path) || path.starts_with("/assets/");
    let Ok(Ok(response)) = timeout(LONGEST_WAIT, router.call(request)).await else {
        return;
    };
    let status = response.status();
    assert!(has_token || is_open || status == StatusCode::UNAUTHORIZED);
    assert!(!status.is_server_error() || path == "/healthz", "{status}");
    if method == Method::HEAD {
        return;
    }

    let media_type = response.headers().get(header::CONTENT_TYPE).cloned();
    let has_type = |name: &str| media_type.as_ref().is_some_and(|it| it == name);
    if !status.is_success() {
        assert!(has_type("application/problem+json"), "{status}");
        let problem = json(response).await;
        assert!(problem["status"] == status.as_u16() && problem["code"].is_string());
    } else if has_type("text/event-stream") {
        let mut body = response.into_body().into_data_stream();
        let opening = body.next().await.unwrap().unwrap();
        assert!(opening.starts_with(b"id: ") && opening.ends_with(b"\n\n"));
    } else if has_type("application/json") {
        let answer = json(response).await;
        if let Some(key) = answer["key"].as_str() {
            let path = format!(
                "/v1/messages/{}",
                utf8_percent_encode(key, NON_ALPHANUMERIC)
            );
            let request = authorized(Method::GET, path.parse().unwrap(), Body::empty());
            assert_eq!(json(router.call(request).await.unwrap()).await["key"], key);
        }
    }
}

async fn json(response: Response<Body>) -> Value {
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    serde_json::from_slice(&body).unwrap()
}
