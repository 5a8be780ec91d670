use mapier_sandbox::{Listen, Server};
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
async fn a_signature_may_go_unencrypted_to_another_host_but_a_header_of_the_users_may_not() {
    let server = Server::start(axum::Router::new().fallback("ok"), Listen::default());
    let server = server.await.unwrap();
    let address = server.address();
    let connector = Connector::builder().proxy(None).unwrap();
    let connector = connector
        .dialer(move |_, _| TcpStream::connect(address))
        .build();
    let secret = WebhookSecret::new(&"A".repeat(32)).unwrap();
    let request = Request::post("http://app.test/hook").unwrap();

    let receiver = Receiver::new(request.clone(), secret.clone(), &connector).unwrap();
    let result = receiver.send(&receiver.signed("evt_1", b"").unwrap()).await;
    assert_eq!(result.status, Ok(StatusCode::OK));
    let refused = Receiver::new(request.bearer("token").unwrap(), secret, &connector);
    assert!(matches!(refused, Err(ConfigError::PlainHttp { .. })));
}
