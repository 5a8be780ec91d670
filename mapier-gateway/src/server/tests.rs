use axum::routing::get;
use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn a_connection_over_the_limit_is_told_so() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let router = Router::new().route("/", get(std::future::pending::<()>));
    let (_open, closed) = watch::channel(false);
    tokio::spawn(serve(listener, router, || 1, closed));
    let request = async || {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        socket
    };
    let (_first, mut second) = (request().await, request().await);
    let mut response = String::new();
    second.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 503") && response.contains("too_many_connections"));
}
