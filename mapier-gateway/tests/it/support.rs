use std::collections::VecDeque;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::Request;
use mapier_commands::{Account, Client, ClientBuilder, Ledger};
use mapier_gateway::{Gateway, Settings, Token};
use mapier_sandbox::{API_KEY, Sandbox};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tower_service::Service;

pub(crate) const TOKEN: &str = "the-token-of-the-tests";
/// Generous, because the machine may be loaded. A test that passes never waits this long.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
    /// PostgreSQL through a pooler in transaction mode.
    PgBouncer,
}

/// Runs each `async fn(Fixture)` on every database.
macro_rules! on_every_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::{Backend, Fixture};

            #[tokio::test]
            async fn sqlite() {
                super::$test(Fixture::on(Backend::Sqlite).await).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: cargo xtask test"]
            async fn postgres() {
                super::$test(Fixture::on(Backend::Postgres).await).await;
            }

            #[tokio::test]
            #[ignore = "needs PgBouncer: cargo xtask test"]
            async fn pgbouncer() {
                super::$test(Fixture::on(Backend::PgBouncer).await).await;
            }
        }
    )*};
}
pub(crate) use on_every_database;

/// A sandbox and an empty ledger.
pub(crate) struct Fixture {
    pub(crate) sandbox: Sandbox,
    location: String,
    _directory: TempDir,
}

impl Fixture {
    pub(crate) async fn new() -> Self {
        Self::on(Backend::Sqlite).await
    }

    pub(crate) async fn on(backend: Backend) -> Self {
        let directory = TempDir::new().unwrap();
        let location = match backend {
            Backend::Sqlite => directory.path().join("ledger.db").display().to_string(),
            Backend::Postgres => new_schema("MAPIER_TEST_POSTGRES_URL").await,
            Backend::PgBouncer => new_schema("MAPIER_TEST_PGBOUNCER_URL").await,
        };
        Self {
            sandbox: Sandbox::start().await.unwrap(),
            location,
            _directory: directory,
        }
    }

    /// A client with its own connections to the ledger, as another process would have.
    pub(crate) async fn client(&self) -> ClientBuilder {
        let account = Account::new(&self.sandbox.url(), API_KEY).unwrap();
        Client::builder(account, Ledger::open(&self.location).await.unwrap())
    }

    /// Runs SQL in a ledger on PostgreSQL.
    pub(crate) async fn sql(&self, sql: &str) {
        execute(&self.location, sql).await;
    }

    pub(crate) async fn gateway(&self) -> RunningGateway {
        self.gateway_with(settings()).await
    }

    /// Returns once it has a lane.
    pub(crate) async fn gateway_with(&self, settings: Settings) -> RunningGateway {
        let client = settings
            .prepare(self.client().await)
            .connect()
            .await
            .unwrap();
        let gateway = Gateway::start(client.clone(), settings).await.unwrap();
        client.ready().await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        RunningGateway {
            address: listener.local_addr().unwrap().to_string(),
            http: reqwest::Client::builder()
                .no_proxy()
                .pool_max_idle_per_host(0)
                .build()
                .unwrap(),
            gateway: gateway.clone(),
            server: tokio::spawn(async move { gateway.serve(listener).await }),
            client,
        }
    }
}

pub(crate) fn settings() -> Settings {
    Settings::new(Token::new(TOKEN).unwrap())
}

async fn new_schema(variable: &str) -> String {
    let url = std::env::var(variable).expect("run this through `cargo xtask test`");
    let schema = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
    execute(&url, &format!("CREATE SCHEMA {schema}")).await;
    format!("{url}?options=-csearch_path%3D{schema}")
}

async fn execute(url: &str, sql: &str) {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
}

/// A gateway that is being served.
pub(crate) struct RunningGateway {
    pub(crate) client: Client,
    pub(crate) address: String,
    http: reqwest::Client,
    gateway: Gateway,
    server: JoinHandle<()>,
}

impl RunningGateway {
    pub(crate) fn without_token(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("http://{}{path}", self.address))
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.without_token(method, path).bearer_auth(TOKEN)
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        Reply::fetch(self.request(Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::fetch(self.request(Method::POST, path).body(body.to_string())).await
    }

    /// Sends a text under this key, and waits for its verdict.
    pub(crate) async fn send(&self, key: &str) -> Value {
        self.post("/v1/messages?wait=80s", &text(key))
            .await
            .expect_json(200)
    }

    /// Returns once the stream's first bytes have come.
    pub(crate) async fn stream(&self, path: &str, last_id: Option<&str>) -> Stream {
        let mut request = self
            .request(Method::GET, path)
            .header("accept", "text/event-stream");
        if let Some(id) = last_id {
            request = request.header("last-event-id", id);
        }
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut stream = Stream {
            response,
            framer: sse_wire::Framer::new(),
            events: VecDeque::new(),
        };
        stream.read().await.unwrap();
        stream
    }

    /// Serves on a second address, whose sockets take few bytes before they are full.
    pub(crate) fn use_small_socket_buffers(&mut self) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_send_buffer_size(4096).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        self.address = socket.local_addr().unwrap().to_string();
        let (gateway, listener) = (self.gateway.clone(), socket.listen(16).unwrap());
        tokio::spawn(async move { gateway.serve(listener).await });
    }

    /// A response's body straight from the router, with no socket that would read ahead.
    pub(crate) async fn body(&self, path: &str) -> BodyDataStream {
        let request = Request::get(path).header("authorization", format!("Bearer {TOKEN}"));
        let response = self
            .gateway
            .router()
            .call(request.body(Body::empty()).unwrap());
        response.await.unwrap().into_body().into_data_stream()
    }

    /// The value of a series in `/metrics`.
    pub(crate) async fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").await.text;
        (text.lines()).find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub(crate) async fn stop(self) {
        self.client.interrupt(TIMEOUT).await.unwrap();
        timeout(TIMEOUT, self.server).await.unwrap().unwrap();
    }
}

pub(crate) fn text(key: &str) -> Value {
    json!({"key": key, "conversation": "c", "text": format!("About {key}")})
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Reply {
    pub(crate) async fn fetch(request: RequestBuilder) -> Self {
        let response = request.timeout(TIMEOUT).send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    /// Checks the status, and returns the JSON.
    #[track_caller]
    pub(crate) fn expect_json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// Checks that it is this problem, and that its detail holds `words`.
    #[track_caller]
    pub(crate) fn expect_problem(&self, status: u16, code: &str, words: &str) {
        let problem = self.expect_json(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(
            (&problem["status"], &problem["code"]),
            (&json!(status), &json!(code))
        );
        assert!(
            problem["detail"].as_str().unwrap().contains(words),
            "{problem}"
        );
    }
}

pub(crate) struct Stream {
    response: reqwest::Response,
    framer: sse_wire::Framer,
    events: VecDeque<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) data: Value,
}

impl Stream {
    /// `None` once it has ended.
    pub(crate) async fn try_next(&mut self) -> Option<Event> {
        let reading = async {
            while self.events.is_empty() {
                self.read().await?;
            }
            self.events.pop_front()
        };
        timeout(TIMEOUT, reading).await.expect("no event came")
    }

    pub(crate) async fn next(&mut self) -> Event {
        self.try_next().await.expect("the stream has ended")
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<Event> {
        let mut events = Vec::new();
        while events.len() < count {
            events.push(self.next().await);
        }
        events
    }

    /// Skips to the next event with this name.
    pub(crate) async fn next_named(&mut self, name: &str) -> Event {
        loop {
            let event = self.next().await;
            if event.name == name {
                return event;
            }
        }
    }

    /// The id with which a client would resume, if it has taken every event.
    pub(crate) fn last_id(&self) -> String {
        self.framer.last_event_id().to_owned()
    }

    async fn read(&mut self) -> Option<()> {
        let chunk = self.response.chunk().await.unwrap()?;
        let mut events = self.framer.feed(&chunk);
        while let Some(event) = events.next_event().unwrap() {
            self.events.push_back(Event {
                id: event.id().to_owned(),
                name: event.name().to_owned(),
                data: serde_json::from_str(event.data()).unwrap_or_else(|_| event.data().into()),
            });
        }
        Some(())
    }
}

pub(crate) async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            sleep(Duration::from_millis(25)).await;
        }
    };
    timeout(TIMEOUT, waiting)
        .await
        .expect("the condition was never met");
}
