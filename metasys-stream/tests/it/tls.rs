//! Whom the client trusts.

use std::io;

use mapier_sandbox::Listen;
use mapier_sandbox::metasys::Metasys;
use metasys_stream::{Connector, Error, Event, MetasysStream};

use crate::support::{builder, point, v6};

async fn private_site() -> Metasys {
    let listen = Listen::default().tls(true);
    v6().listen(listen).start().await.unwrap()
}

fn pinning(site: &Metasys) -> Connector {
    let pem = site.server().certificate_pem().unwrap().as_bytes();
    Connector::builder()
        .pinned_certificate_pem(pem)
        .unwrap()
        .build()
}

#[tokio::test]
async fn an_unknown_or_wrongly_pinned_certificate_gets_no_password() {
    let (site, other) = (private_site().await, private_site().await);
    for builder in [builder(&site), builder(&site).connector(pinning(&other))] {
        let error = builder.connect().await.unwrap_err();
        assert!(
            matches!(&error, Error::Login(failure) if failure.is_certificate()),
            "{error:?}"
        );
    }
    assert_eq!(
        (site.requests().len(), site.server().sockets_accepted()),
        (0, 2)
    );
}

#[tokio::test]
async fn an_extra_ca_or_a_pinned_certificate_serves_the_login_the_stream_and_the_calls() {
    let site = private_site().await;
    let ca = site.server().ca_pem().unwrap().as_bytes();
    for connector in [
        Connector::builder().extra_ca_pem(ca).unwrap().build(),
        pinning(&site),
    ] {
        let mut stream = builder(&site).connector(connector).connect().await.unwrap();
        stream.subscribe(point(0));
        while !matches!(stream.next().await.unwrap(), Event::Update(_)) {}
    }
}

#[tokio::test]
async fn a_password_does_not_go_over_plain_http_beyond_loopback() {
    // This connector can reach nothing, whatever the client does.
    let unplugged = Connector::builder()
        .dialer(|_, _| async { Err::<tokio::io::Empty, _>(io::ErrorKind::NetworkDown.into()) });
    let builder = MetasysStream::builder("http://site.invalid/api/v6", "user", "password");
    let error = builder.connector(unplugged.build()).connect().await;
    assert!(matches!(error, Err(Error::Config(_))), "{error:?}");
}
