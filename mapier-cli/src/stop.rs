//! The request to stop: SIGINT, SIGTERM, or a standard output that is gone.

use std::io;

use tokio::sync::watch;

use crate::exit::Exit;

/// Clones share one request.
#[derive(Debug, Clone)]
pub(crate) struct Stop(watch::Sender<bool>);

impl Stop {
    /// The first signal requests a stop. A second one ends the process at once.
    pub(crate) fn on_signals() -> io::Result<Self> {
        let stop = Self(watch::Sender::new(false));
        #[cfg(unix)]
        let (mut interrupt, mut terminate) = {
            use tokio::signal::unix::{SignalKind, signal};
            (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            )
        };
        #[cfg(windows)]
        let (mut interrupt, mut terminate) = {
            use tokio::signal::windows::{ctrl_break, ctrl_c};
            (ctrl_c()?, ctrl_break()?)
        };
        let requester = stop.clone();
        tokio::spawn(async move {
            for _ in 0..2 {
                tokio::select! {
                    _ = interrupt.recv() => requester.request(),
                    _ = terminate.recv() => requester.request(),
                }
            }
            std::process::exit(Exit::Unknown as i32);
        });
        Ok(stop)
    }

    pub(crate) fn request(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn requested(&self) {
        // It cannot fail while this sender lives.
        _ = self.0.subscribe().wait_for(|requested| *requested).await;
    }

    /// The result of `work`, or `None` if a stop was requested first.
    pub(crate) async fn or<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.requested() => None,
            result = work => Some(result),
        }
    }

    /// Runs a command for which being stopped is the ordinary end.
    pub(crate) async fn ends(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> anyhow::Result<Exit> {
        self.or(command).await.unwrap_or(Ok(Exit::Done))
    }

    /// Runs a command whose success means that it ran to its end.
    pub(crate) async fn breaks(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> anyhow::Result<Exit> {
        self.or(command).await.unwrap_or(Ok(Exit::Error))
    }
}
