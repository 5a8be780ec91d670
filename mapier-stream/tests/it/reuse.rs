//! One-shot streams that reuse connections.

use mapier_stream::{Client, Connector, Error, EventSource, Request};
use tokio::time::{sleep, timeout};

use super::tls::{serve, trusting};
use super::tls_server::{Identity, TlsServer};
use crate::peer::{Call, Peer, hasty, read};
use crate::{millis, secs};

const KEPT_ALIVE: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

async fn answer(call: &mut Call) {
    call.raw(format!("{KEPT_ALIVE}9\r\ndata: a\n\n\r\n0\r\n\r\n"))
        .await;
}

/// Completes one POST, and returns the server's end of its connection.
async fn leave_idle_connection(peer: &mut Peer) -> Call {
    let mut reader = read(peer.post());
    let mut call = peer.accept().await;
    answer(&mut call).await;
    assert_eq!(reader.data().await, "a");
    reader.end().await;
    call
}

#[tokio::test]
async fn posts_in_turn_share_a_connection_with_the_default_connector() {
    let mut peer = Peer::tcp().await;
    let request = Request::post(&peer.url).unwrap();
    let client = async {
        for _ in 0..5 {
            let mut source = EventSource::new(request.clone()).unwrap();
            // Like a caller that stops at `[DONE]`, this never asks for the end.
            while source.next().await.unwrap().unwrap().message().is_none() {}
        }
    };
    tokio::join!(client, async {
        let mut call = peer.accept().await;
        for _ in 0..4 {
            answer(&mut call).await;
            call.read_request().await;
        }
        answer(&mut call).await;
    });
    assert!(peer.has_no_caller());
}

#[tokio::test]
async fn over_tls_posts_share_a_connection_and_reconnecting_sources_do_not() {
    for (http2, version) in [(true, "HTTP/2.0"), (false, "HTTP/1.1")] {
        let (server, mut streams) = serve().await;
        let connector = trusting(&server, Connector::builder().http2(http2));
        let request = Request::get(&server.url()).unwrap();
        for (one_shot, socket) in [(true, 1), (true, 1), (false, 2), (false, 3), (true, 1)] {
            let source = EventSource::builder(request.clone()).connector(connector.clone());
            let mut reader = read(source.one_shot(one_shot));
            assert_eq!(reader.data().await, format!("{version} #{socket}"));
            streams.recv().await.unwrap().end();
            assert_eq!(reader.next().await.is_none(), one_shot);
        }
    }
}

#[tokio::test]
async fn a_request_that_a_reused_connection_may_have_carried_is_not_repeated() {
    let mut peer = Peer::tcp().await;
    let mut call = leave_idle_connection(&mut peer).await;
    let mut reader = read(peer.post().policy(hasty()));
    call.read_request().await;
    drop(call);
    assert!(matches!(reader.error().await, Error::Failed(_)));
    assert!(peer.has_no_caller());
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_the_server_closed_is_replaced_without_a_failed_attempt() {
    let mut peer = Peer::memory();
    for pause in [None, Some(secs(1))] {
        drop(leave_idle_connection(&mut peer).await);
        if let Some(pause) = pause {
            sleep(pause).await;
        }
    }
    leave_idle_connection(&mut peer).await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_closed_before_the_usual_servers_close_it() {
    let mut peer = Peer::memory();
    let call = leave_idle_connection(&mut peer).await;
    timeout(millis(4500), call.closed()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_dropped_answer_is_closed_at_once_unless_it_just_ends() {
    let mut peer = Peer::memory();
    for ends in [false, true] {
        let mut reader = read(peer.post());
        let mut call = peer.accept().await;
        call.raw(KEPT_ALIVE).await;
        call.send("data: a\n\n").await;
        reader.data().await;
        drop(reader);
        sleep(millis(10)).await;
        if ends {
            call.raw("0\r\n\r\n").await;
            sleep(millis(10)).await;
            let _reader = read(peer.post());
            call.read_request().await;
        } else {
            timeout(millis(200), call.closed()).await.unwrap();
        }
    }
}

#[test]
fn a_connection_is_not_reused_on_another_runtime() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let servers = tokio::runtime::Runtime::new().unwrap();
    let server = servers
        .block_on(mapier_sandbox::Server::replaying("data: a\n\n"))
        .unwrap();
    let runtimes = [runtime(), runtime()];
    for runtime in [0, 1, 0, 1].map(|index| &runtimes[index]) {
        runtime.block_on(async {
            let mut reader = read(EventSource::builder(Request::post(&server.url()).unwrap()));
            assert_eq!(reader.data().await, "a");
            reader.end().await;
        });
    }
    assert_eq!(server.sockets_accepted(), 2);
}

#[tokio::test]
async fn only_a_refused_http2_stream_proves_that_a_request_was_not_processed() {
    for (reason, is_unsent) in [
        (h2::Reason::REFUSED_STREAM, true),
        (h2::Reason::INTERNAL_ERROR, false),
    ] {
        let identity = Identity::self_signed();
        let server = TlsServer::start(identity.server_config(&["h2"])).await;
        let request = Request::post(&server.url).unwrap().json("{}");
        let connector = identity.pinned();
        tokio::spawn(async move {
            loop {
                let mut connection = h2::server::handshake(server.accept().await.unwrap())
                    .await
                    .unwrap();
                tokio::spawn(async move {
                    while let Some(Ok((_, mut respond))) = connection.accept().await {
                        respond.send_reset(reason);
                    }
                });
            }
        });
        let reply = Client::new(connector.clone())
            .send(&request, secs(60))
            .await;
        assert_eq!(reply.unwrap_err().is_unsent(), is_unsent);
        let mut reader = read(EventSource::builder(request).connector(connector));
        assert_eq!(reader.next().await.unwrap().is_ok(), is_unsent);
    }
}

#[test]
fn a_connection_expires_while_its_runtime_is_not_running() {
    let servers = tokio::runtime::Runtime::new().unwrap();
    let server = servers
        .block_on(mapier_sandbox::Server::replaying("data: a\n\n"))
        .unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let connector = Connector::new();
    for pause in [secs(0), millis(4100)] {
        std::thread::sleep(pause);
        let source = EventSource::builder(Request::post(&server.url()).unwrap());
        let mut source = source.connector(connector.clone()).build().unwrap();
        runtime.block_on(async { while source.next().await.unwrap().is_some() {} });
        server.cut_sockets();
    }
    assert_eq!(server.sockets_accepted(), 2);
}
