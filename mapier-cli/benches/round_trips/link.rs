//! A TCP relay on loopback that delays each way, and counts what crosses it.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

const CHUNK: usize = 64 << 10;
/// Each way, which bounds the bytes on the link far above what a ledger sends.
const CHUNKS_IN_FLIGHT: usize = 1024;

/// The sum over all connections, also over those that wait side by side.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    /// One for each TCP handshake, and one each time that a client sends after it has been answered.
    pub(crate) round_trips: u32,
    pub(crate) connections: u32,
    pub(crate) bytes: usize,
}

pub(crate) struct Link {
    pub(crate) address: SocketAddr,
    traffic: Arc<Mutex<Traffic>>,
    accepting: JoinHandle<()>,
}

impl Link {
    pub(crate) async fn start(server: SocketAddr, delay: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let traffic = Arc::<Mutex<Traffic>>::default();
        Ok(Self {
            address: listener.local_addr()?,
            traffic: Arc::clone(&traffic),
            accepting: tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, server, delay, Arc::clone(&traffic)));
                }
            }),
        })
    }

    /// The traffic since the last call.
    pub(crate) fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock().unwrap())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    delay: Duration,
    traffic: Arc<Mutex<Traffic>>,
) -> io::Result<()> {
    let count = |is_round_trip: bool, bytes| {
        let mut traffic = traffic.lock().unwrap();
        traffic.round_trips += u32::from(is_round_trip);
        traffic.bytes += bytes;
    };
    traffic.lock().unwrap().connections += 1;
    count(true, 0);
    // The kernel has answered the handshake at once.
    sleep(2 * delay).await;
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;

    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let is_answered = AtomicBool::new(true);
    let sent = |bytes| count(is_answered.swap(false, Ordering::Relaxed), bytes);
    let answered = |bytes| {
        is_answered.store(true, Ordering::Relaxed);
        count(false, bytes);
    };
    tokio::try_join!(
        carry(from_client, to_server, delay, sent, |_| {}),
        carry(from_server, to_client, delay, |_| {}, answered),
    )
    .map(drop)
}

/// Calls `on_entry` and `on_exit` with each chunk's length, as it enters and leaves the link.
async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    delay: Duration,
    on_entry: impl Fn(usize),
    on_exit: impl Fn(usize),
) -> io::Result<()> {
    let (entrance, mut exit) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut buffer = vec![0; CHUNK];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            on_entry(length);
            let chunk = (Instant::now() + delay, buffer[..length].to_vec());
            entrance.send(chunk).await.map_err(io::Error::other)?;
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = exit.recv().await {
            sleep_until(due).await;
            on_exit(chunk.len());
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
