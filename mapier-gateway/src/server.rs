//! Runs a router on a listener, with the limits on connections that a router cannot enforce.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::limits::{HEAD_TIMEOUT, MAX_BUFFER_BYTES};
use crate::problem::Problem;
use crate::socket::SharedSocket;

/// How long the last responses may take once the gateway has closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a closing connection reads and discards what the client still sends.
const LINGER: Duration = Duration::from_secs(1);
/// How many connections over the limit may be getting their refusal. Further ones are just dropped.
const MAX_REFUSALS: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

/// Returns once `closed` is set and the connections have ended.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    max_connections: impl Fn() -> usize,
    mut closed: watch::Receiver<bool>,
) {
    let (mut connections, mut refusals) = (JoinSet::new(), JoinSet::new());
    let for_connections = closed.clone();
    loop {
        let accepted = tokio::select! {
            biased;
            _ = closed.wait_for(|is_closed| *is_closed) => break,
            Some(_) = connections.join_next() => continue,
            Some(_) = refusals.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((socket, _)) if connections.len() < max_connections() => {
                connections.spawn(run_connection(
                    socket,
                    router.clone(),
                    for_connections.clone(),
                ));
            }
            Ok((socket, _)) if refusals.len() < MAX_REFUSALS => {
                let detail = format!(
                    "this gateway has {} connections open; reuse connections, or add a gateway",
                    connections.len()
                );
                refusals.spawn(close_gracefully(
                    socket,
                    Some(Problem::unavailable("too_many_connections", detail)),
                ));
            }
            Ok(_) => {}
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "a connection cannot be accepted; if there are too many open files, raise `ulimit -n`");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    _ = timeout(SHUTDOWN_TIMEOUT, async {
        while connections.join_next().await.is_some() {}
    })
    .await;
}

async fn run_connection(socket: TcpStream, router: Router, mut closed: watch::Receiver<bool>) {
    _ = socket.set_nodelay(true);
    // Ends the connection of a client that has vanished without closing it, or has stopped reading.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(Duration::from_secs(300)));
    let socket = SharedSocket::new(socket);
    let (for_requests, router) = (socket.clone(), TowerToHyperService::new(router));
    let service = service_fn(move |mut request: Request<Incoming>| {
        // Direct writes are chunked, which HTTP/1.0 does not know.
        if request.version() == Version::HTTP_11 {
            request.extensions_mut().insert(for_requests.clone());
        }
        router.call(request)
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut closing = pin!(async { drop(closed.wait_for(|is_closed| *is_closed).await) });
    let mut is_closing = false;
    let ended = poll_fn(|cx| {
        if !is_closing && closing.as_mut().poll(cx).is_ready() {
            is_closing = true;
            Pin::new(&mut connection).graceful_shutdown();
        }
        Pin::new(&mut connection).poll(cx)
    })
    .await;
    let parts = connection.into_parts();
    // Hyper sends no response when it times out. With no bytes read, the connection was only idle.
    let is_unfinished = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
    let problem = is_unfinished.then(|| {
        let detail = format_args!(
            "the request's headers did not arrive within {HEAD_TIMEOUT:?}; send it again"
        );
        Problem::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", detail)
    });
    close_gracefully(parts.io.into_inner(), problem).await;
}

/// Sends the problem, if any, and then drains the socket.
///
/// Dropping a socket with unread bytes resets it, and the client may then never see its answer.
async fn close_gracefully(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    problem: Option<Problem>,
) {
    let ending = async {
        if let Some(problem) = problem {
            socket
                .write_all(problem.to_http1_response().as_bytes())
                .await?;
        }
        _ = socket.shutdown().await;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, ending).await;
}

#[cfg(test)]
mod tests;
