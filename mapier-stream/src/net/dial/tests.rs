use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;

async fn connect_to_first_of(addresses: Vec<SocketAddr>) -> TcpStream {
    let resolver =
        Call(move |_: Name| std::future::ready(io::Result::Ok(addresses.clone().into_iter())));
    let connecting = tcp_connector(resolver).call(Uri::from_static("https://stream.test"));
    tokio::time::timeout(Duration::from_secs(60), connecting)
        .await
        .unwrap()
        .unwrap()
        .into_inner()
}

#[tokio::test]
async fn a_socket_sends_at_once_and_probes_a_silent_peer() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stream = connect_to_first_of(vec![listener.local_addr().unwrap()]).await;
    assert!(stream.nodelay().unwrap());
    assert!(socket2::SockRef::from(&stream).keepalive().unwrap());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_silent_first_address_does_not_stall_the_next() {
    // With its backlog full, a listener leaves further connects unanswered.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let silent = socket.listen(0).unwrap();
    let _filler = TcpStream::connect(silent.local_addr().unwrap())
        .await
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stream = connect_to_first_of(vec![
        silent.local_addr().unwrap(),
        listener.local_addr().unwrap(),
    ])
    .await;
    assert_eq!(stream.peer_addr().unwrap(), listener.local_addr().unwrap());
}

#[tokio::test]
async fn localhost_is_both_loopback_addresses_whatever_the_hosts_file_says() {
    for name in ["localhost", "app.localhost."] {
        let found = resolve(name.parse().unwrap()).await.unwrap();
        let found: Vec<_> = found.map(|address| address.ip().to_string()).collect();
        assert_eq!(found, ["127.0.0.1", "::1"]);
    }
}
