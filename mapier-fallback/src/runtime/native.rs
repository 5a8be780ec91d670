//! The Tokio runtime.

use std::task::{Context, Poll};

pub(crate) use futures_util::future::BoxFuture;
pub(crate) use futures_util::stream::BoxStream;
pub(crate) use mapier_stream::Clock;
pub(crate) use tokio::task::coop::consume_budget as yield_if_busy;
pub(crate) use tokio::time::sleep;

/// [`Send`], except in a browser, where every type has it.
pub trait MaybeSend: Send {}
impl<T: Send + ?Sized> MaybeSend for T {}

/// [`Sync`], except in a browser, where every type has it.
pub trait MaybeSync: Sync {}
impl<T: Sync + ?Sized> MaybeSync for T {}

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task);
}

pub(crate) fn random_seed() -> u64 {
    fastrand::u64(..)
}

/// Signs that updates may have been missed. Only a browser gives any.
pub(crate) struct Wakeups;

impl Wakeups {
    pub(crate) fn listen() -> Self {
        Self
    }

    #[expect(clippy::unused_self, reason = "it has the browser's signature")]
    pub(crate) fn poll_next(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }
}
