//! Every client doing the same job: hand over each event's name, id and data.

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::pin::pin;

use bytes::Bytes;
use eventsource_client::Client as _;
use futures_util::{StreamExt, future};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mapier_stream::{Account, Event, EventSource, ResponseEvent, ResponseStream};
use tokio::net::TcpStream;

pub(crate) trait Sink: FnMut(&str, &str, &str) -> ControlFlow<()> {}
impl<F: FnMut(&str, &str, &str) -> ControlFlow<()>> Sink for F {}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Client {
    EventSource,
    EventSourceOwned,
    ResponseStream,
    /// As hyper's guide has it: the connection runs on a task of its own.
    SseStream,
    SseStreamOneTask,
    LaunchDarkly,
    ReqwestEventsource,
}

impl Client {
    pub(crate) const ALL: [Self; 7] = [
        Self::EventSource,
        Self::EventSourceOwned,
        Self::ResponseStream,
        Self::SseStream,
        Self::SseStreamOneTask,
        Self::LaunchDarkly,
        Self::ReqwestEventsource,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::EventSource => "EventSource",
            Self::EventSourceOwned => "EventSource as a Stream",
            Self::ResponseStream => "ResponseStream, one lane",
            Self::SseStream => "hyper with sse-stream",
            Self::SseStreamOneTask => "hyper with sse-stream, in one task",
            Self::LaunchDarkly => "eventsource-client",
            Self::ReqwestEventsource => "reqwest-eventsource",
        }
    }

    /// Reads from `address` until `sink` breaks.
    pub(crate) async fn read(self, address: SocketAddr, sink: impl Sink) {
        let url = format!("http://{address}");
        let _: ControlFlow<()> = match self {
            Self::EventSource => event_source(&url, sink).await,
            Self::EventSourceOwned => event_source_owned(&url, sink).await,
            Self::ResponseStream => response_stream(&url, sink).await,
            Self::SseStream => sse_stream(address, true, sink).await,
            Self::SseStreamOneTask => sse_stream(address, false, sink).await,
            Self::LaunchDarkly => eventsource_client(&url, sink).await,
            Self::ReqwestEventsource => reqwest_eventsource(&url, sink).await,
        };
    }
}

async fn event_source(url: &str, mut sink: impl Sink) -> ControlFlow<()> {
    let mut source = EventSource::get(url).unwrap();
    loop {
        match source.next().await.unwrap().unwrap() {
            Event::Message(event) => sink(event.name(), event.id(), event.data())?,
            other => assert!(matches!(other, Event::Opened { .. }), "{other:?}"),
        }
    }
}

async fn event_source_owned(url: &str, mut sink: impl Sink) -> ControlFlow<()> {
    let mut source = EventSource::get(url).unwrap();
    loop {
        match StreamExt::next(&mut source).await.unwrap().unwrap() {
            Event::Message(event) => sink(event.name(), event.id(), event.data())?,
            other => assert!(matches!(other, Event::Opened { .. }), "{other:?}"),
        }
    }
}

async fn response_stream(url: &str, mut sink: impl Sink) -> ControlFlow<()> {
    let account = Account::new(url, "benchmark").unwrap();
    let mut stream = ResponseStream::builder(&account).lanes(1).start().unwrap();
    loop {
        match stream.next().await.unwrap() {
            ResponseEvent::Frame(frame) => {
                sink(frame.name(), frame.id().unwrap_or(""), frame.data())?;
            }
            other => assert!(matches!(other, ResponseEvent::LaneUp { .. }), "{other:?}"),
        }
    }
}

async fn sse_stream(address: SocketAddr, spawn: bool, mut sink: impl Sink) -> ControlFlow<()> {
    let socket = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let (mut sender, connection) = http1::handshake(socket).await.unwrap();
    let reading = async {
        let response = sender
            .send_request(http::Request::new(Empty::<Bytes>::new()))
            .await;
        let mut events = sse_stream::SseStream::new(response.unwrap().into_body());
        loop {
            let event = events.next().await.unwrap().unwrap();
            let [name, id, data] =
                [&event.event, &event.id, &event.data].map(|field| field.as_deref().unwrap_or(""));
            sink(name, id, data)?;
        }
    };
    if spawn {
        tokio::spawn(connection);
        return reading.await;
    }
    match future::select(connection, pin!(reading)).await {
        future::Either::Left((_, reading)) => reading.await,
        future::Either::Right((done, _)) => done,
    }
}

async fn eventsource_client(url: &str, mut sink: impl Sink) -> ControlFlow<()> {
    let transport = launchdarkly_sdk_transport::HyperTransport::builder().disable_proxy();
    let builder = eventsource_client::ClientBuilder::for_url(url).unwrap();
    let mut events = builder
        .build_with_transport(transport.build_http().unwrap())
        .stream();
    loop {
        if let eventsource_client::SSE::Event(event) = events.next().await.unwrap().unwrap() {
            sink(
                &event.event_type,
                event.id.as_deref().unwrap_or(""),
                &event.data,
            )?;
        }
    }
}

async fn reqwest_eventsource(url: &str, mut sink: impl Sink) -> ControlFlow<()> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut events = reqwest_eventsource::EventSource::new(client.get(url)).unwrap();
    loop {
        if let reqwest_eventsource::Event::Message(event) = events.next().await.unwrap().unwrap() {
            sink(&event.event, &event.id, &event.data)?;
        }
    }
}
