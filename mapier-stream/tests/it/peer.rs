//! A server that a test plays by hand, byte for byte, and a reader of the source under test.

use std::error::Error as StdError;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mapier_stream::{
    Cause, Connector, ConnectorBuilder, Error, Event, EventSource, EventSourceBuilder, Exponential,
    OwnedEvent, Policy, Request,
};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::millis;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}
type Io = Pin<Box<dyn Duplex>>;

pub(crate) struct Peer {
    pub(crate) url: String,
    pub(crate) connector: Connector,
    incoming: mpsc::UnboundedReceiver<Io>,
}

impl Peer {
    /// A real socket on loopback. Dropping a call to it sends a reset if `resets`, else a FIN.
    pub(crate) async fn tcp_closing(resets: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (accepted, incoming) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                if resets {
                    socket.set_zero_linger().unwrap();
                }
                let _ = accepted.send(Box::pin(socket) as Io);
            }
        });
        Self {
            url,
            connector: Connector::new(),
            incoming,
        }
    }

    pub(crate) async fn tcp() -> Self {
        Self::tcp_closing(false).await
    }

    /// An in-memory pipe, for tests on a paused clock.
    pub(crate) fn memory() -> Self {
        let (accepted, incoming) = mpsc::unbounded_channel();
        let connector = Connector::builder().dialer(move |_, _| {
            let (near, far) = tokio::io::duplex(64 * 1024);
            let _ = accepted.send(Box::pin(far) as Io);
            async { Ok(near) }
        });
        Self {
            url: "http://localhost".into(),
            connector: connector.build(),
            incoming,
        }
    }

    pub(crate) fn source(&self, request: Request) -> EventSourceBuilder {
        EventSource::builder(request).connector(self.connector.clone())
    }

    pub(crate) fn get(&self) -> EventSourceBuilder {
        self.source(Request::get(&self.url).unwrap())
    }

    pub(crate) fn post(&self) -> EventSourceBuilder {
        self.source(Request::post(&self.url).unwrap().json("{}"))
    }

    /// Takes the next connection and reads its request.
    pub(crate) async fn accept(&mut self) -> Call {
        let io = BufReader::new(self.incoming.recv().await.unwrap());
        let mut call = Call {
            io,
            head: String::new(),
            body: Vec::new(),
        };
        call.read_request().await;
        call
    }

    /// Takes the next connection and answers with the head of a stream.
    pub(crate) async fn stream(&mut self) -> Call {
        let mut call = self.accept().await;
        call.open().await;
        call
    }

    pub(crate) fn has_no_caller(&self) -> bool {
        self.incoming.is_empty()
    }
}

pub(crate) struct Call {
    pub(crate) io: BufReader<Io>,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Call {
    pub(crate) async fn read_request(&mut self) {
        self.head.clear();
        while !self.head.ends_with("\r\n\r\n") {
            assert_ne!(
                self.io.read_line(&mut self.head).await.unwrap(),
                0,
                "no request came"
            );
        }
        self.body = vec![
            0;
            self.header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        self.io.read_exact(&mut self.body).await.unwrap();
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields
            .find(|(field, _)| field.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    pub(crate) async fn raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.io.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Starts a chunked reply. Each of `headers` ends in CRLF.
    pub(crate) async fn start(&mut self, status: u16, headers: &str) {
        self.raw(format!(
            "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        ))
        .await;
    }

    pub(crate) async fn open(&mut self) {
        self.start(200, "Content-Type: text/event-stream\r\n").await;
    }

    pub(crate) async fn send(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        self.raw([format!("{:x}\r\n", text.len()).as_bytes(), text, b"\r\n"].concat())
            .await;
    }

    /// Sends the text and ends the body in good order.
    pub(crate) async fn finish(mut self, text: impl AsRef<[u8]>) {
        self.send(text).await;
        self.raw("0\r\n\r\n").await;
    }

    pub(crate) async fn reply(&mut self, status: u16, headers: &str, body: &str) {
        self.raw(format!(
            "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        ))
        .await;
    }

    /// Waits until the client has closed the connection.
    pub(crate) async fn closed(mut self) {
        assert_eq!(self.io.read(&mut [0]).await.unwrap_or(0), 0);
    }
}

/// Reads a source on a task of its own, so that the test can play the server meanwhile.
pub(crate) struct Reader {
    events: mpsc::UnboundedReceiver<Result<OwnedEvent, Error>>,
    task: tokio::task::AbortHandle,
}

pub(crate) fn read(source: EventSourceBuilder) -> Reader {
    let mut source = source.build().unwrap();
    let (sender, events) = mpsc::unbounded_channel();
    let task = tokio::spawn(async move {
        while let Some(event) = StreamExt::next(&mut source).await {
            let _ = sender.send(event);
        }
    });
    Reader {
        events,
        task: task.abort_handle(),
    }
}

impl Reader {
    /// The next item that is neither an opening nor a heartbeat.
    pub(crate) async fn next(&mut self) -> Option<Result<OwnedEvent, Error>> {
        loop {
            match self.next_of_any_kind().await {
                Some(Ok(Event::Opened { .. } | Event::Heartbeat)) => {}
                other => return other,
            }
        }
    }

    pub(crate) async fn next_of_any_kind(&mut self) -> Option<Result<OwnedEvent, Error>> {
        self.events.recv().await
    }

    pub(crate) async fn message(&mut self) -> sse_wire::OwnedEvent {
        match self.next().await {
            Some(Ok(Event::Message(message))) => message,
            other => panic!("expected a message, got {other:?}"),
        }
    }

    pub(crate) async fn data(&mut self) -> String {
        self.message().await.into_data()
    }

    pub(crate) async fn disconnect(&mut self) -> (Cause, Duration) {
        match self.next().await {
            Some(Ok(Event::Disconnected { cause, retry_in })) => (*cause, retry_in),
            other => panic!("expected a disconnect, got {other:?}"),
        }
    }

    /// The final error. Checks that nothing follows it.
    pub(crate) async fn error(&mut self) -> Error {
        let error = self
            .next()
            .await
            .expect("the stream ended without an error")
            .unwrap_err();
        self.end().await;
        error
    }

    pub(crate) async fn end(&mut self) {
        assert!(self.next().await.is_none());
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The default policy with a backoff of 5 ms, for tests in real time.
pub(crate) fn hasty() -> Policy {
    let mut policy = Policy::default();
    policy.backoff = Arc::new(Exponential::new(millis(5), millis(5)));
    policy
}

/// A connector on which every host name leads to loopback, so that no test leaves this machine.
pub(crate) fn any_host_is_local() -> ConnectorBuilder {
    Connector::builder().dialer(|_, port| TcpStream::connect(("127.0.0.1", port)))
}

/// A port that refuses connections, and stays ours while the socket lives.
pub(crate) fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// The error and its causes, as `Display` and `Debug` show them.
pub(crate) fn full_text(error: &dyn StdError) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(|error| format!("{error} {error:?}"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Runs the calling test again in a process with these variables, since a test cannot safely set
/// its own. Returns `true` in the first process, once the second has passed.
pub(crate) async fn reran_with(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "MAPIER_STREAM_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return false;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    child
        .env_clear()
        .env(MARK, "1")
        .envs(variables.iter().copied());
    let output = tokio::task::spawn_blocking(move || child.output().unwrap())
        .await
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    true
}
