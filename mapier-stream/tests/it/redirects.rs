use mapier_stream::Request;

use crate::peer::{Call, Peer, any_host_is_local, hasty, read};

fn with_secrets(request: Request) -> Request {
    request
        .bearer("token")
        .unwrap()
        .header("cookie", "a=b")
        .unwrap()
        .header("x-api-key", "key")
        .unwrap()
}

fn secrets_in(call: &Call) -> usize {
    ["authorization", "cookie", "x-api-key"]
        .iter()
        .filter(|name| call.header(name).is_some())
        .count()
}

#[tokio::test]
async fn headers_follow_within_the_origin_and_a_reconnect_starts_from_the_first_url() {
    for status in [301, 302, 303, 307, 308] {
        let mut peer = Peer::tcp().await;
        let request = Request::get(&format!("{}/a/first", peer.url)).unwrap();
        let _reader = read(peer.source(with_secrets(request)).policy(hasty()));
        peer.accept()
            .await
            .reply(status, "Location: ../b?c\r\n", "")
            .await;
        let call = peer.stream().await;
        assert!(call.head.starts_with("GET /b?c "));
        assert_eq!(secrets_in(&call), 3);
        drop(call);
        assert!(peer.accept().await.head.starts_with("GET /a/first "));
    }
}

#[tokio::test]
async fn no_header_follows_to_another_port_or_host_even_on_the_way_back() {
    let (mut peer, mut other_port) = (Peer::tcp().await, Peer::tcp().await);
    let source = peer.source(with_secrets(Request::get(&peer.url).unwrap()));
    let _reader = read(
        source
            .connector(any_host_is_local().proxy(None).unwrap().build())
            .last_event_id("4"),
    );

    let other_host = peer.url.replace("127.0.0.1", "user:password@other.test");
    peer.accept()
        .await
        .reply(307, &format!("Location: {other_host}\r\n"), "")
        .await;
    let mut call = peer.accept().await;
    assert_eq!(secrets_in(&call), 0);
    call.reply(307, &format!("Location: {}\r\n", other_port.url), "")
        .await;
    let mut call = other_port.accept().await;
    assert_eq!(
        (secrets_in(&call), call.header("last-event-id")),
        (0, Some("4"))
    );
    call.reply(307, &format!("Location: {}\r\n", peer.url), "")
        .await;
    assert_eq!(secrets_in(&peer.accept().await), 0);
}

#[tokio::test]
async fn a_body_follows_only_a_307_or_308_within_the_origin() {
    let mut peer = Peer::tcp().await;
    for (status, method, body) in [
        (307, "POST", "{}"),
        (308, "POST", "{}"),
        (301, "GET", ""),
        (303, "GET", ""),
    ] {
        let _reader = read(peer.post());
        peer.accept()
            .await
            .reply(status, "Location: /b\r\n", "")
            .await;
        let call = peer.accept().await;
        assert!(call.head.starts_with(method));
        assert_eq!(call.body, body.as_bytes());
    }
    let other = Peer::tcp().await;
    let mut reader = read(peer.post());
    peer.accept()
        .await
        .reply(307, &format!("Location: {}\r\n", other.url), "")
        .await;
    assert!(reader.error().await.to_string().contains("another origin"));
    assert!(other.has_no_caller());
}

#[tokio::test]
async fn a_loop_or_a_foreign_scheme_stops_the_source() {
    let mut peer = Peer::tcp().await;
    for (location, hops, named) in [
        ("/again", 11, "more than 10"),
        ("file:///x", 1, "not an HTTP URL"),
    ] {
        let mut reader = read(peer.get());
        for _ in 0..hops {
            peer.accept()
                .await
                .reply(302, &format!("Location: {location}\r\n"), "")
                .await;
        }
        assert!(reader.error().await.to_string().contains(named));
    }
}

#[tokio::test]
async fn a_fetch_follows_redirects_by_the_same_rules() {
    let (mut peer, mut other) = (Peer::tcp().await, Peer::tcp().await);
    let request = with_secrets(Request::get(&peer.url).unwrap())
        .header("accept", "application/json")
        .unwrap();
    let client = mapier_stream::Client::new(peer.connector.clone());
    let (reply, ()) = tokio::join!(client.fetch(&request, crate::secs(60)), async {
        peer.accept()
            .await
            .reply(307, &format!("Location: {}\r\n", other.url), "")
            .await;
        let mut call = other.accept().await;
        assert_eq!(
            (secrets_in(&call), call.header("accept")),
            (0, Some("application/json"))
        );
        call.reply(200, "", "{}").await;
    });
    assert_eq!(reply.unwrap().body(), "{}");
}
