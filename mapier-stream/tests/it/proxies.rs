use mapier_stream::{Client, ConfigError, Connector, EventSource, Request};
use tokio::net::TcpStream;

use super::tls::{serve, trusting};
use crate::peer::{Peer, full_text, read, reran_with};
use crate::secs;

const CREDENTIALS: Option<&str> = Some("Basic bWU6cHc=");

fn port(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn https_proxy_gets_a_connect_with_its_credentials_and_no_proxy_is_heeded() {
    if reran_with(&[
        ("HTTPS_PROXY", "http://me:pw@proxy.test:3128"),
        ("NO_PROXY", "exempt.test"),
    ])
    .await
    {
        return;
    }
    let (mut proxy, (server, _streams)) = (Peer::tcp().await, serve().await);
    let (proxy_port, server_address) = (port(&proxy.url), server.address());
    let connector = Connector::builder()
        .dialer(move |host, _| {
            TcpStream::connect((
                "127.0.0.1",
                if host == "proxy.test" {
                    proxy_port
                } else {
                    server_address.port()
                },
            ))
        })
        .pinned_certificate_pem(server.certificate_pem().unwrap().as_bytes())
        .unwrap()
        .build();
    let source = |url| {
        EventSource::builder(Request::get(url).unwrap().bearer("key").unwrap())
            .connector(connector.clone())
    };

    let mut reader = read(source("https://stream.test"));
    let mut call = proxy.accept().await;
    assert!(call.head.starts_with("CONNECT stream.test:443 "));
    assert_eq!(
        (
            call.header("proxy-authorization"),
            call.header("authorization")
        ),
        (CREDENTIALS, None)
    );
    call.raw("HTTP/1.1 200 OK\r\n\r\n").await;
    let mut upstream = TcpStream::connect(server_address).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut call.io, &mut upstream).await });
    assert_eq!(reader.data().await, "HTTP/2.0 #1");

    for direct in [
        "https://sub.exempt.test",
        "https://localhost",
        "https://127.0.0.1",
        "https://[::1]",
    ] {
        read(source(direct)).data().await;
    }
    assert!(proxy.has_no_caller());
}

#[tokio::test]
async fn a_malformed_proxy_variable_is_an_error_and_not_a_direct_connection() {
    if reran_with(&[
        ("https_proxy", "socks5://me:pw@proxy.test"),
        ("NO_PROXY", "exempt.test"),
    ])
    .await
    {
        return;
    }
    let check = |url| Connector::new().check(&Request::get(url).unwrap());
    assert!(matches!(
        check("https://stream.test"),
        Err(ConfigError::InvalidProxy {
            setting: "https_proxy",
            ..
        })
    ));
    for unaffected in [
        "http://stream.test",
        "https://exempt.test",
        "https://localhost",
    ] {
        assert_eq!(check(unaffected).unwrap(), None);
    }
}

#[tokio::test]
async fn plain_http_is_forwarded_with_its_whole_url_by_streams_and_requests() {
    let mut proxy = Peer::tcp().await;
    let connector = Connector::builder()
        .proxy(Some(&proxy.url.replace("//", "//me:pw@")))
        .unwrap()
        .build();
    let request = Request::get("http://stream.test/a?b").unwrap();
    let _reader = read(EventSource::builder(request.clone()).connector(connector.clone()));
    tokio::spawn(async move { Client::new(connector).send(&request, secs(60)).await });
    for call in [proxy.accept().await, proxy.accept().await] {
        assert!(call.head.starts_with("GET http://stream.test/a?b "));
        assert_eq!(
            (call.header("proxy-authorization"), call.header("host")),
            (CREDENTIALS, Some("stream.test"))
        );
    }
}

#[tokio::test]
async fn a_proxys_refusal_is_blamed_on_the_proxy_without_its_password() {
    let (mut proxy, (server, _streams)) = (Peer::tcp().await, serve().await);
    let connector = Connector::builder()
        .proxy(Some(&proxy.url.replace("//", "//me:SECRET@")))
        .unwrap();
    let mut reader = read(
        EventSource::builder(Request::get("https://stream.test").unwrap())
            .connector(trusting(&server, connector)),
    );
    proxy.accept().await.reply(407, "", "").await;
    let shown = full_text(&reader.disconnect().await.0);
    assert!(
        shown.contains("through the proxy")
            && shown.contains("authorization required")
            && !shown.contains("SECRET")
    );
}

/// The proxy that a plain request would go through, as the environment has it.
fn proxy_of_plain_http() -> Result<Option<String>, ConfigError> {
    let proxy = Connector::new().check(&Request::get("http://stream.test").unwrap())?;
    Ok(proxy.map(|uri| uri.to_string()))
}

#[tokio::test]
async fn an_empty_variable_does_not_hide_its_lower_case_twin() {
    if !reran_with(&[("HTTP_PROXY", ""), ("http_proxy", " proxy.test:3128 ")]).await {
        assert_eq!(
            proxy_of_plain_http().unwrap().unwrap(),
            "http://proxy.test:3128/"
        );
    }
}

#[tokio::test]
async fn under_cgi_the_variables_that_a_request_cannot_set_are_used() {
    let variables = [
        ("REQUEST_METHOD", "GET"),
        ("HTTP_PROXY", "http://from-header.test"),
        ("http_proxy", "http://proxy.test"),
        ("HTTPS_PROXY", "http://secure.test"),
    ];
    if !reran_with(&variables).await {
        assert_eq!(
            proxy_of_plain_http().unwrap().unwrap(),
            "http://proxy.test/"
        );
        let secure = Connector::new().check(&Request::get("https://stream.test").unwrap());
        assert_eq!(secure.unwrap().unwrap(), "http://secure.test/");
    }
}

#[tokio::test]
async fn under_cgi_the_variable_that_a_request_can_set_is_refused() {
    if !reran_with(&[
        ("REQUEST_METHOD", "GET"),
        ("HTTP_PROXY", "http://proxy.test"),
    ])
    .await
    {
        assert!(matches!(
            proxy_of_plain_http(),
            Err(ConfigError::ProxyUnderCgi)
        ));
    }
}

#[tokio::test]
async fn a_proxys_password_may_hold_any_character_encoded_or_not() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut proxy = Peer::tcp().await;
    for (written, meant) in [("p@w", "p@w"), ("12#w/?:", "12#w/?:"), ("p%40w", "p@w")] {
        let url = proxy.url.replace("//", &format!("//me:{written}@"));
        let connector = Connector::builder().proxy(Some(&url)).unwrap().build();
        let request = Request::get("http://stream.test").unwrap();
        let _reader = read(EventSource::builder(request).connector(connector));
        let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("me:{meant}")));
        assert_eq!(
            proxy.accept().await.header("proxy-authorization"),
            Some(&*expected)
        );
    }
    assert!(
        Connector::builder()
            .proxy(Some("http://proxy.test:port"))
            .is_err()
    );
}
