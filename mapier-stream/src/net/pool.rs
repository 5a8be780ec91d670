//! The connections that one-shot streams have finished with, kept for the next.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::runtime::{self, Handle};
use tokio::task::{self, AbortHandle};
use tokio::time::{Instant, timeout, timeout_at};

use super::BoxError;
use super::connection::{BusyConnection, Connection};

const MAX_IDLE_CONNECTIONS: usize = 64;
/// A request that crosses an HTTP/1.1 server's close fails and may not be repeated. So this is below
/// the 5 s after which Node.js, Apache and uvicorn close an idle connection.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Below the 60 s of many load balancers. An HTTP/2 server says which requests its close missed.
pub(super) const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// Callers stop at a last event such as `[DONE]`, just before the body ends. A dropped body has this
/// long, and this many bytes, to end. Otherwise its connection is closed, which stops the server.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
const DRAIN_BYTES: usize = 16 * 1024;

/// Idle connections, oldest first.
#[derive(Default)]
pub(super) struct Pool(Arc<Mutex<Vec<Idle>>>);

struct Idle {
    key: Key,
    connection: Connection,
    expires: Instant,
    watcher: Watcher,
}

/// A socket works only on the runtime that made it.
#[derive(Clone, PartialEq)]
struct Key {
    origin: String,
    runtime: runtime::Id,
}

/// The task that removes an idle connection once it has closed or timed out.
struct Watcher(AbortHandle);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Where a connection goes once its response has ended.
pub(super) struct Slot {
    pool: Weak<Mutex<Vec<Idle>>>,
    key: Key,
    runtime: Handle,
}

impl Pool {
    pub(super) fn slot(&self, origin: String) -> Slot {
        let runtime = Handle::current();
        Slot {
            pool: Arc::downgrade(&self.0),
            key: Key {
                origin,
                runtime: runtime.id(),
            },
            runtime,
        }
    }
}

fn lock(pool: &Mutex<Vec<Idle>>) -> MutexGuard<'_, Vec<Idle>> {
    pool.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Slot {
    /// The idle connection to this origin that was used last.
    pub(super) fn take(&self) -> Option<Connection> {
        let pool = self.pool.upgrade()?;
        let mut all = lock(&pool);
        // A watcher cannot do this while its runtime is not running, or after it is gone.
        all.retain(|idle| idle.expires > Instant::now());
        let index = all.iter().rposition(|idle| idle.key == self.key)?;
        Some(all.remove(index).connection)
    }

    fn put(self, connection: Connection) {
        let Some(pool) = self.pool.upgrade() else {
            return;
        };
        let limit = match connection {
            Connection::Http1(_) => HTTP1_IDLE_TIMEOUT,
            Connection::Http2(_) => HTTP2_IDLE_TIMEOUT,
        };
        let expires = Instant::now() + limit;
        // Locked first, so that the watcher finds its connection.
        let mut all = lock(&pool);
        let watcher = self.runtime.spawn(watch(self.pool, expires));
        if all.len() == MAX_IDLE_CONNECTIONS {
            all.remove(0);
        }
        all.push(Idle {
            key: self.key,
            connection,
            expires,
            watcher: Watcher(watcher.abort_handle()),
        });
    }
}

async fn watch(pool: Weak<Mutex<Vec<Idle>>>, expires: Instant) {
    let entry = WatchedEntry {
        pool,
        watcher: task::id(),
    };
    let _ = timeout_at(expires, poll_fn(|cx| entry.poll_closed(cx))).await;
}

/// Removes its connection when dropped, so also when the runtime shuts down.
struct WatchedEntry {
    pool: Weak<Mutex<Vec<Idle>>>,
    watcher: task::Id,
}

impl WatchedEntry {
    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(pool) = self.pool.upgrade() else {
            return Poll::Ready(());
        };
        let mut all = lock(&pool);
        let Some(index) = all.iter().position(|idle| self.is(idle)) else {
            return Poll::Ready(());
        };
        ready!(all[index].connection.poll_closed(cx));
        all.remove(index);
        Poll::Ready(())
    }

    fn is(&self, idle: &Idle) -> bool {
        idle.watcher.0.id() == self.watcher
    }
}

impl Drop for WatchedEntry {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).retain(|idle| !self.is(idle));
        }
    }
}

/// A body that owns its connection. With a slot, it leaves the connection there when it has ended.
pub(super) struct ConnectionBody {
    busy: Option<BusyConnection>,
    slot: Option<Box<Slot>>,
}

impl ConnectionBody {
    pub(super) fn new(busy: BusyConnection, slot: Option<Slot>) -> Self {
        Self {
            busy: Some(busy),
            slot: slot.map(Box::new),
        }
    }
}

impl Body for ConnectionBody {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(busy) = &mut self.busy else {
            return Poll::Ready(None);
        };
        Poll::Ready(match ready!(busy.poll_data(cx)) {
            Some(Ok(data)) => Some(Ok(Frame::data(data))),
            Some(Err(error)) => {
                self.slot = None;
                Some(Err(error))
            }
            None => {
                if let (Some(ended), Some(slot)) = (self.busy.take(), self.slot.take()) {
                    release(ended, *slot);
                }
                None
            }
        })
    }
}

impl Drop for ConnectionBody {
    fn drop(&mut self) {
        let (Some(busy), Some(slot)) = (self.busy.take(), self.slot.take()) else {
            return;
        };
        let runtime = slot.runtime.clone();
        let mut draining = Box::pin(drain(busy, *slot));
        // If the end has come already, the caller's next request can have this connection.
        let unwatched = &mut Context::from_waker(Waker::noop());
        if draining.as_mut().poll(unwatched).is_pending() {
            runtime.spawn(async { timeout(DRAIN_TIMEOUT, draining).await });
        }
    }
}

async fn drain(mut busy: BusyConnection, slot: Slot) {
    let mut drained = 0;
    while drained <= DRAIN_BYTES {
        match poll_fn(|cx| busy.poll_data(cx)).await {
            Some(Ok(data)) => drained += data.len(),
            Some(Err(_)) => return,
            None => return release(busy, slot),
        }
    }
}

fn release(ended: BusyConnection, slot: Slot) {
    if let Some(connection) = ended.into_connection() {
        slot.put(connection);
    }
}
