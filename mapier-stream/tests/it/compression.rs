//! Bodies that the server compressed although it was asked not to.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use mapier_stream::{Client, Error, Request, TransportErrorKind};

use crate::peer::{Peer, full_text, read};
use crate::secs;

const STREAM: &str = "Content-Type: text/event-stream\r\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_coding_that_is_no_compression_is_passed_over() {
    let mut peer = Peer::tcp().await;
    for coding in ["none", "identity", "UTF-8", ""] {
        let mut reader = read(peer.get());
        let headers = format!("{STREAM}Content-Encoding: {coding}\r\n");
        peer.accept()
            .await
            .reply(200, &headers, "data: a\n\n")
            .await;
        assert_eq!(reader.data().await, "a");
    }
}

#[tokio::test]
async fn each_gzipped_event_arrives_as_it_is_flushed_however_it_is_cut() {
    let mut peer = Peer::tcp().await;
    for (coding, size) in [("gzip", 1), ("identity, X-Gzip", 1000)] {
        let mut reader = read(peer.get().one_shot(true));
        let mut call = peer.accept().await;
        call.start(200, &format!("{STREAM}Content-Encoding: {coding}\r\n"))
            .await;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        for data in ["a", &"b".repeat(200_000), "c"] {
            write!(encoder, "data: {data}\n\n").unwrap();
            encoder.flush().unwrap();
            for piece in std::mem::take(encoder.get_mut()).chunks(size) {
                call.send(piece).await;
            }
            assert_eq!(reader.data().await, data);
        }
        // Some servers start a new gzip member for each event.
        call.send(encoder.finish().unwrap()).await;
        call.finish(gzip(b"data: d\n\n")).await;
        assert_eq!(reader.data().await, "d");
        reader.end().await;
    }
}

#[tokio::test]
async fn deflate_is_inflated_also_as_a_transfer_coding() {
    let mut peer = Peer::tcp().await;
    for header in ["Content-Encoding", "Transfer-Encoding"] {
        let mut reader = read(peer.get());
        let mut call = peer.accept().await;
        call.start(200, &format!("{STREAM}{header}: deflate\r\n"))
            .await;
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(b"data: a\n\n").unwrap();
        call.send(encoder.finish().unwrap()).await;
        assert_eq!(reader.data().await, "a");
    }
}

#[tokio::test]
async fn the_size_limits_apply_to_the_inflated_bytes() {
    let bomb = gzip(&vec![b'x'; 1 << 20]).repeat(10_000);
    let head = format!("{STREAM}Content-Encoding: gzip\r\n");
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().max_event_size(1 << 20));
    let mut call = peer.accept().await;
    call.start(200, &head).await;
    call.send(&bomb[..60_000]).await;
    assert!(matches!(reader.error().await, Error::EventTooLarge(_)));

    let client = Client::new(peer.connector.clone()).with_body_limit(1 << 20);
    let request = Request::get(&peer.url).unwrap();
    for (body, expected) in [
        (gzip(b"small"), Ok("small".into())),
        (
            bomb[..60_000].to_vec(),
            Err(TransportErrorKind::BodyTooLarge),
        ),
    ] {
        let (reply, ()) = tokio::join!(client.send(&request, secs(60)), async {
            let mut call = peer.accept().await;
            call.start(200, &head).await;
            call.finish(body).await;
        });
        assert_eq!(
            reply.map(http::Response::into_body).map_err(|it| it.kind()),
            expected
        );
    }
}

#[tokio::test]
async fn a_gzipped_refusal_is_readable() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get());
    let mut call = peer.accept().await;
    call.start(403, "Content-Encoding: gzip\r\n").await;
    call.finish(gzip(b"no entry")).await;
    assert!(reader.error().await.to_string().ends_with("no entry"));
}

#[tokio::test]
async fn compressed_bytes_never_reach_the_framer() {
    let mut peer = Peer::tcp().await;
    for (coding, named) in [
        ("br", "with br"),
        ("zstd", "with zstd"),
        ("gzip, gzip", "gzip and gzip"),
        ("gzip", "invalid gzip header"),
    ] {
        let mut reader = read(peer.get().one_shot(true));
        let headers = format!("{STREAM}Content-Encoding: {coding}\r\n");
        peer.accept()
            .await
            .reply(200, &headers, "data: plain\n\n")
            .await;
        assert!(full_text(&reader.error().await).contains(named));
    }
}

#[tokio::test]
async fn cut_gzip_passes_only_as_an_event_stream() {
    let whole = gzip(b"data: a\n\n");
    let mut peer = Peer::tcp().await;
    let (client, request) = (
        Client::new(peer.connector.clone()),
        Request::get(&peer.url).unwrap(),
    );
    for (content_type, passes) in [(STREAM, true), ("", false)] {
        let (reply, ()) = tokio::join!(client.send(&request, secs(60)), async {
            let mut call = peer.accept().await;
            call.start(200, &format!("{content_type}Content-Encoding: gzip\r\n"))
                .await;
            call.finish(&whole[..whole.len() - 8]).await;
        });
        assert_eq!(reply.is_ok(), passes);
    }
}
