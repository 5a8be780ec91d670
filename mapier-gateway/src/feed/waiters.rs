//! The readers that wait for the next entry of the log.

use std::sync::{Arc, Mutex};

use slotmap::{DefaultKey, DenseSlotMap};
use tokio::sync::oneshot;

use super::frames::Chunk;
use crate::lock;
use crate::socket::{DirectWrite, HttpChunk, SharedSocket};

/// Direct writes do not yield to other tasks, so more than this is left to the readers' own tasks.
const MAX_DIRECT_BYTES: usize = 4 << 10;

pub(super) struct Waiters(Mutex<State>);

struct State {
    /// The number of the latest entry that has been published.
    latest: u64,
    waiting: DenseSlotMap<DefaultKey, Waiter>,
}

struct Waiter {
    /// The number of the last entry that it has been given.
    after: u64,
    socket: Option<SharedSocket>,
    /// Wakes it with `after`. It is `None` only while the waiter is being removed.
    wake: Option<oneshot::Sender<u64>>,
}

/// Removes a waiter whose reader is dropped, so that nothing more is written to its socket.
struct Registration<'a>(&'a Waiters, DefaultKey);

impl Waiters {
    pub(super) fn new(latest: u64) -> Self {
        let waiting = DenseSlotMap::new();
        Self(Mutex::new(State { latest, waiting }))
    }

    pub(super) fn latest(&self) -> u64 {
        lock(&self.0).latest
    }

    /// Waits until the latest entry is no longer `latest` and the reader has work to do. Meanwhile
    /// entries may be written to its socket, so this returns the reader's new `after`.
    pub(super) async fn wait(&self, latest: u64, after: u64, socket: Option<SharedSocket>) -> u64 {
        socket.iter().for_each(SharedSocket::require_flush);
        let (wake, woken) = oneshot::channel();
        let _registration = {
            let mut state = lock(&self.0);
            if state.latest != latest {
                return after;
            }
            let wake = Some(wake);
            Registration(
                self,
                state.waiting.insert(Waiter {
                    after,
                    socket,
                    wake,
                }),
            )
        };
        woken.await.unwrap_or(after)
    }

    /// Takes the chunks that lead from the latest entry to `through`. Each waiter either gets them by
    /// a direct write and goes on waiting, or is woken.
    pub(super) fn publish(&self, through: u64, chunks: &[Arc<Chunk>]) {
        let direct = match chunks {
            [only] if only.frames.len() <= MAX_DIRECT_BYTES => Some(HttpChunk::new(&only.frames)),
            _ => None,
        };
        let mut state = lock(&self.0);
        let before = std::mem::replace(&mut state.latest, through);
        state.waiting.retain(|_, waiter| {
            let write = match (&waiter.socket, &direct) {
                (Some(socket), Some(chunk)) if waiter.after == before => {
                    socket.write_directly(chunk)
                }
                _ => DirectWrite::Refused,
            };
            if write != DirectWrite::Refused {
                waiter.after = through;
            }
            if let Some(wake) = waiter.wake.take_if(|_| write != DirectWrite::Done) {
                _ = wake.send(waiter.after);
            }
            waiter.wake.is_some()
        });
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).waiting.remove(self.1);
    }
}
