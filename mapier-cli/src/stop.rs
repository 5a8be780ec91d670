//! The request to stop: SIGINT, SIGTERM, or a closed standard output.

use std::io;
use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::exit::Exit;

/// Wrappers such as `timeout` deliver one signal twice: to the process, and to its group.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(250);

/// The first signal requests a stop, and a second one ends the process at once. Clones share one
/// request.
#[derive(Debug, Clone)]
pub(crate) struct Stop {
    requested: watch::Sender<bool>,
    handlers_installed: Arc<Once>,
}

impl Stop {
    pub(crate) fn new() -> Self {
        Self {
            requested: watch::Sender::new(false),
            handlers_installed: Arc::new(Once::new()),
        }
    }

    pub(crate) fn request(&self) {
        self.requested.send_replace(true);
    }

    pub(crate) async fn requested(&self) {
        // It cannot fail while this sender lives.
        _ = self.requested.subscribe().wait_for(|is| *is).await;
    }

    /// The result of `work`, or `None` if a stop was requested first.
    pub(crate) async fn unless_requested<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        // Install the handlers only once `work` has yielded. Before that it may block on standard
        // input (`-d @-`), where only a signal's default action can end the process. If installing
        // fails, the default action stays.
        let catch_signals = async {
            self.handlers_installed
                .call_once(|| _ = self.catch_signals());
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = self.requested() => None,
            result = work => Some(result),
            () = catch_signals => None,
        }
    }

    /// Runs a command that normally ends by being stopped, which gives status 0.
    pub(crate) fn ok_if_stopped(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> impl Future<Output = anyhow::Result<Exit>> {
        self.exit_if_stopped(Exit::Done, command)
    }

    /// Runs a command that must run to its end, so that being stopped gives status 1.
    pub(crate) fn fail_if_stopped(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> impl Future<Output = anyhow::Result<Exit>> {
        self.exit_if_stopped(Exit::Error, command)
    }

    fn exit_if_stopped(
        &self,
        exit: Exit,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> impl Future<Output = anyhow::Result<Exit>> {
        // Boxed, or each layer around a large future would hold a copy of it.
        let ended = self.unless_requested(Box::pin(command));
        async move { ended.await.unwrap_or(Ok(exit)) }
    }

    fn catch_signals(&self) -> io::Result<()> {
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
        let stop = self.clone();
        tokio::spawn(async move {
            let mut first = None;
            loop {
                tokio::select! {
                    _ = interrupt.recv() => stop.request(),
                    _ = terminate.recv() => stop.request(),
                }
                if first.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL_WITHIN {
                    std::process::exit(Exit::Unknown as i32);
                }
            }
        });
        Ok(())
    }
}
