//! Calls a tool of a Model Context Protocol server, over the streamable HTTP transport.
//!
//! ```sh
//! cargo run -p mapier-stream --example mcp -- http://localhost:3000/mcp add '{"a":1,"b":2}'
//! ```
//!
//! The server may answer a `POST` with JSON, with an event stream, or with an empty 202; a source
//! reads all three alike. If it ends a stream before the result, a `GET` resumes that stream.

use mapier_stream::http::{HeaderMap, Method};
use mapier_stream::{BoxError, Error, Event, EventSource, Request};
use serde_json::{Value, json};

const SESSION_ID: &str = "mcp-session-id";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let args: Vec<String> = std::env::args().collect();
    let [_, url, tool, arguments] = args
        .try_into()
        .map_err(|_| "give the server's URL, a tool's name, and its arguments as JSON")?;
    let arguments: Value = serde_json::from_str(&arguments)?;
    let mut session = Session::start(url).await?;
    let call = json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": 1 } });
    println!("{}", session.call("tools/call", call).await?);
    Ok(())
}

struct Session {
    url: String,
    /// The session's id and the protocol's version, once the server has given them.
    headers: HeaderMap,
    last_id: u64,
}

impl Session {
    async fn start(url: String) -> Result<Self, BoxError> {
        let mut session = Self {
            url,
            headers: HeaderMap::new(),
            last_id: 0,
        };
        let client = json!({ "name": "example", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        let server = session.call("initialize", hello).await?;
        let version = server["protocolVersion"].as_str().unwrap_or_default();
        (session.headers).insert("mcp-protocol-version", version.parse()?);

        let mut accepted =
            session.post(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        while accepted.next().await?.is_some() {}
        Ok(session)
    }

    /// Sends one request, prints the notifications that come with it, and returns its result.
    async fn call(&mut self, method: &str, params: Value) -> Result<Value, BoxError> {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        let mut post = self.post(&request)?;
        if let Some(result) = self.read_result(&mut post).await? {
            return Ok(result);
        }
        // The POST is never repeated, since that would run the tool again.
        if post.last_event_id().is_empty() {
            return Err("the answer ended early, and cannot be resumed".into());
        }
        eprintln!("resuming after event {}", post.last_event_id());
        tokio::time::sleep(post.retry_hint().unwrap_or_default()).await;
        let get = EventSource::builder(self.request(Method::GET)?);
        let mut get = get.last_event_id(post.last_event_id()).build()?;
        let result = self.read_result(&mut get).await?;
        Ok(result.ok_or("the server ended the stream with no result")?)
    }

    /// `None` if the stream ends or breaks before the result.
    async fn read_result(&mut self, source: &mut EventSource) -> Result<Option<Value>, BoxError> {
        loop {
            match source.next().await {
                Ok(Some(Event::Opened { headers })) => {
                    if let Some(id) = headers.get(SESSION_ID) {
                        self.headers.insert(SESSION_ID, id.clone());
                    }
                }
                // A stream starts with an empty message, which only sets the id to resume from.
                Ok(Some(Event::Message(message))) if !message.data().is_empty() => {
                    let mut message: Value = message.json()?;
                    if message["method"].is_string() {
                        println!("{message}");
                    } else if message["result"].is_null() {
                        return Err(format!("the call failed: {}", message["error"]).into());
                    } else {
                        return Ok(Some(message["result"].take()));
                    }
                }
                Ok(Some(_)) => {}
                Ok(None) | Err(Error::Cut(_) | Error::HalfFrame) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn post(&self, message: &Value) -> Result<EventSource, BoxError> {
        let request = self.request(Method::POST)?.json_from(message)?;
        let request = request.header("accept", "application/json, text/event-stream")?;
        Ok(EventSource::new(request)?)
    }

    fn request(&self, method: Method) -> Result<Request, BoxError> {
        Ok(Request::new(method, &self.url)?.headers(self.headers.clone()))
    }
}
