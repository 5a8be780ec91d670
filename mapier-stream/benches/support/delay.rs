//! A TCP relay on loopback that makes a server seem distant.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Delays each direction, and each new connection by the round trip of a TCP handshake.
pub(crate) fn relay(server: SocketAddr, delay: Duration) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    spawn(move || {
        for client in listener.incoming().flatten() {
            sleep(2 * delay);
            let server = TcpStream::connect(server).unwrap();
            forward(
                client.try_clone().unwrap(),
                server.try_clone().unwrap(),
                delay,
            );
            forward(server, client, delay);
        }
    });
    address
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (sender, in_flight) = mpsc::channel();
    spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in in_flight {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        to.shutdown(Shutdown::Write)
    });
}
