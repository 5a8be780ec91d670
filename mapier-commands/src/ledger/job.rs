//! A piece of work for the ledger's thread.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::txn::Txn;
use crate::store::LedgerError;

/// What a job may do, and what becomes of it while the store fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Writes nothing. Fails when the ledger's patience ends.
    Read,
    /// Fails when the ledger's patience ends.
    Write,
    /// Holds something that must not be lost: it is kept, in order, until it can be written.
    Insist,
}

/// Work that runs inside a transaction, with every other job that is waiting.
///
/// A job runs again when its transaction fails, and a failed commit may have taken effect. So
/// running it twice must come to the same as running it once.
pub(crate) trait Job: Send + 'static {
    type Output: Send + 'static;

    /// Asks for the records that `run` will read. It is only for speed.
    fn want(&self, _txn: &mut Txn<'_>) {}

    fn run(&mut self, txn: &mut Txn<'_>) -> Result<Self::Output, LedgerError>;
}

/// A closure as a job.
pub(crate) fn job<T: Send + 'static>(
    run: impl FnMut(&mut Txn<'_>) -> Result<T, LedgerError> + Send + 'static,
) -> impl Job<Output = T> {
    struct Closure<F>(F);

    impl<T: Send + 'static, F: FnMut(&mut Txn<'_>) -> Result<T, LedgerError> + Send + 'static> Job
        for Closure<F>
    {
        type Output = T;

        fn run(&mut self, txn: &mut Txn<'_>) -> Result<T, LedgerError> {
            self.0(txn)
        }
    }

    Closure(run)
}

/// A job's output, once its transaction has committed.
pub(crate) struct Answer<T>(pub(super) oneshot::Receiver<Result<T, LedgerError>>);

impl<T> Future for Answer<T> {
    type Output = Result<T, LedgerError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0)
            .poll(cx)
            .map(|answer| answer.unwrap_or_else(|_| Err(LedgerError::stopped())))
    }
}

/// A job of any output, with what is to be done with that output after the commit.
pub(super) trait Submitted: Send {
    fn want(&self, txn: &mut Txn<'_>);
    fn run(&mut self, txn: &mut Txn<'_>) -> Result<(), LedgerError>;
    fn finish(self: Box<Self>, committed: Result<(), LedgerError>);
}

pub(super) struct WithSequel<J: Job, F> {
    pub(super) job: J,
    pub(super) output: Option<J::Output>,
    pub(super) sequel: F,
}

impl<J: Job, F: FnOnce(Result<J::Output, LedgerError>) + Send> Submitted for WithSequel<J, F> {
    fn want(&self, txn: &mut Txn<'_>) {
        self.job.want(txn);
    }

    fn run(&mut self, txn: &mut Txn<'_>) -> Result<(), LedgerError> {
        // An earlier run's output may hold claims, which must lapse before this run looks at them.
        self.output = None;
        self.output = Some(self.job.run(txn)?);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<(), LedgerError>) {
        let Self {
            job,
            output,
            sequel,
        } = *self;
        drop(job);
        sequel(committed.and_then(|()| output.ok_or_else(LedgerError::stopped)));
    }
}
