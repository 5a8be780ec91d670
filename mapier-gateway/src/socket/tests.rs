use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn a_direct_write_waits_for_a_flush_and_its_rest_goes_ahead_of_later_writes() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    let mut socket = SharedSocket::new(listener.accept().await.unwrap().0);
    // More than a socket's buffers take.
    let chunk = HttpChunk::new(&vec![b'x'; 64 << 20]);

    socket.write_all(b"head").await.unwrap();
    assert!(socket.write_directly(&chunk) == DirectWrite::Refused);
    socket.flush().await.unwrap();
    socket.require_flush();
    assert!(socket.write_directly(&chunk) == DirectWrite::Refused);
    socket.flush().await.unwrap();
    assert!(socket.write_directly(&chunk) == DirectWrite::Started);
    assert!(socket.write_directly(&chunk) == DirectWrite::Refused);

    let writing = async {
        socket.write_all(b"tail").await?;
        socket.shutdown().await
    };
    let mut received = Vec::new();
    tokio::try_join!(writing, client.read_to_end(&mut received)).unwrap();
    assert!(received.starts_with(b"head4000000\r\nx") && received.ends_with(b"x\r\ntail"));
    assert_eq!(received.len(), chunk.0.len() + "headtail".len());
}
