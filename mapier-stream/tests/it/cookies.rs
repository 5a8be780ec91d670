//! Cookies, as a load balancer uses them.

use mapier_stream::{Client, CookieJar, EventSource, Request};

use crate::peer::{Peer, any_host_is_local, full_text, hasty, read};
use crate::secs;

/// Answers the next request with these cookies and an empty stream. Returns those that it carried.
async fn exchange(peer: &mut Peer, cookies: &[&str]) -> Option<String> {
    let mut call = peer.accept().await;
    let mut headers = "Content-Type: text/event-stream\r\n".to_owned();
    headers.extend(cookies.iter().flat_map(|it| ["Set-Cookie: ", it, "\r\n"]));
    call.reply(200, &headers, "").await;
    call.header("cookie").map(str::to_owned)
}

#[tokio::test]
async fn a_source_returns_its_own_cookies_by_a_browsers_rules() {
    let mut peer = Peer::tcp().await;
    // Not loopback, and not encrypted: a server's own cookie may still go back to it.
    let url = peer.url.replace("127.0.0.1", "balancer.test");
    let source = || {
        EventSource::builder(Request::get(&format!("{url}/api/events")).unwrap())
            .connector(any_host_is_local().proxy(None).unwrap().build())
            .policy(hasty())
    };
    let reader = read(source());
    let first = [
        "node=a; Path=/",
        "near=1; HttpOnly",
        "elsewhere=1; Path=/other",
        "tls=1; Secure",
        "foreign=1; Domain=other.test",
    ];
    assert_eq!(exchange(&mut peer, &first).await, None);
    let second = ["node=b; Path=/", "near=; Max-Age=0"];
    assert_eq!(
        exchange(&mut peer, &second).await.unwrap(),
        "near=1; node=a"
    );
    let call = peer.accept().await;
    assert_eq!(call.header("cookie"), Some("node=b"));

    let _other = read(source());
    assert_eq!(exchange(&mut peer, &[]).await, None);
    drop(reader);
}

#[tokio::test]
async fn the_servers_cookie_replaces_the_callers_of_the_same_name() {
    let mut peer = Peer::tcp().await;
    let request = Request::get(&peer.url).unwrap();
    let request = request.header("cookie", "session=old; theme=dark").unwrap();
    let _reader = read(peer.source(request).policy(hasty()));
    exchange(&mut peer, &["session=new"]).await;
    assert_eq!(
        exchange(&mut peer, &[]).await.unwrap(),
        "theme=dark; session=new"
    );
}

#[tokio::test]
async fn a_cookie_follows_a_redirect_only_within_its_origin() {
    let (mut peer, mut other) = (Peer::tcp().await, Peer::tcp().await);
    let _reader = read(peer.get());
    peer.accept()
        .await
        .reply(307, "Location: /b\r\nSet-Cookie: node=a\r\n", "")
        .await;
    let mut call = peer.accept().await;
    assert_eq!(call.header("cookie"), Some("node=a"));
    call.reply(307, &format!("Location: {}\r\n", other.url), "")
        .await;
    assert_eq!(other.accept().await.header("cookie"), None);
}

#[tokio::test]
async fn cookies_are_secret_and_bounded() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()));
    let mut cookies: Vec<_> = (0..80).map(|number| format!("c{number}=SECRET")).collect();
    cookies.push(format!("large={}", "x".repeat(5000)));
    exchange(
        &mut peer,
        &cookies.iter().map(String::as_str).collect::<Vec<_>>(),
    )
    .await;
    let opened = reader.next_of_any_kind().await;
    assert!(!format!("{opened:?}").contains("SECRET"));
    reader.disconnect().await;

    let mut call = peer.accept().await;
    let sent = call.header("cookie").unwrap();
    assert!(sent.split(';').count() == 50 && sent.ends_with("c79=SECRET"));
    call.reply(404, "", "no session SECRET").await;
    assert!(!full_text(&reader.error().await).contains("SECRET"));
}

#[tokio::test]
async fn a_jar_is_shared_between_plain_requests_and_streams() {
    let mut peer = Peer::tcp().await;
    let request = Request::get(&peer.url).unwrap().cookies(&CookieJar::new());
    let client = Client::new(peer.connector.clone());
    let (reply, _) = tokio::join!(
        client.send(&request, secs(60)),
        exchange(&mut peer, &["node=a"])
    );
    reply.unwrap();
    let _reader = read(peer.source(request));
    assert_eq!(exchange(&mut peer, &[]).await.unwrap(), "node=a");
}

#[tokio::test]
async fn a_cookie_stays_secret_in_the_reply_that_clears_it() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()));
    exchange(&mut peer, &["session=SECRET"]).await;
    reader.disconnect().await;
    let mut call = peer.accept().await;
    call.reply(
        401,
        "Set-Cookie: session=; Max-Age=0\r\n",
        "SECRET has expired",
    )
    .await;
    assert!(!full_text(&reader.error().await).contains("SECRET"));
}
