//! The task of a worker that serves the outbox: it makes commands of the rows that applications insert.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{Message, Shared};
use crate::LedgerError;
use crate::database::{Row, Script, idle_pause};
use crate::ledger::{intake, outbox};

/// Runs until the worker begins to stop. A row that it was moving then is moved by the next worker.
pub(super) async fn serve(shared: Arc<Shared>) {
    let mut task = OutboxTask {
        shared: &shared,
        may_bind: true,
        wants_binding: true,
        problem: None,
    };
    let inserted = Notify::new();
    tokio::select! {
        () = shared.stopping() => {}
        never = task.run(&inserted) => match never {},
        never = shared.database.watch_outbox(&inserted) => match never {},
    }
}

struct OutboxTask<'a> {
    shared: &'a Shared,
    /// Cleared once the outbox has been this worker's, so that it does not undo a rebinding.
    may_bind: bool,
    wants_binding: bool,
    problem: Option<String>,
}

impl OutboxTask<'_> {
    async fn run(&mut self, inserted: &Notify) -> Infallible {
        loop {
            let began = Instant::now();
            // The worker's own rounds report a ledger that fails.
            if self.take_page().await != Ok(true) {
                _ = timeout(idle_pause(began.elapsed()), inserted.notified()).await;
            }
        }
    }

    /// Returns whether there were any rows.
    async fn take_page(&mut self) -> Result<bool, LedgerError> {
        let Shared {
            database, account, ..
        } = self.shared;
        let mut script = Script::default();
        if self.wants_binding {
            script.write(outbox::bind(account.id));
        }
        let binding = script.read(outbox::select_binding());
        let unserved_account = script.read(outbox::select_unserved(account, database.now()));
        let page = script.read(outbox::select_page(account, 0, false));
        let mut results = database.run_once(&script).await?;
        let of_binding = self.handle_binding(results.take(binding).pop())?;
        let unserved_account = results
            .decode(unserved_account, |mut row| row.take::<String>("label"))
            .pop();
        self.report(of_binding.or(unserved_account.as_deref().map(unserved)));
        let wake_worker = || self.shared.send(Message::NewCommands);
        let taken = intake::take_rows(database, account, results.take(page), wake_worker).await?;
        Ok(taken.last_id.is_some())
    }

    /// Returns what is wrong with the binding, if anything.
    fn handle_binding(&mut self, binding: Option<Row>) -> Result<Option<String>, LedgerError> {
        let account = &self.shared.account;
        self.wants_binding = binding.is_none() && self.may_bind;
        Ok(match binding {
            None if self.may_bind => None,
            None => Some(
                "the outbox has been unbound, and goes to the next worker that starts".to_owned(),
            ),
            Some(mut row) => {
                let is_mine = row.take::<i64>("id")? == account.id;
                let (base_url, label): (String, String) =
                    (row.take("base_url")?, row.take("label")?);
                self.may_bind &= !is_mine;
                (!is_mine).then(|| mismatch(base_url == account.base_url, &base_url, &label))
            }
        })
    }

    fn report(&mut self, problem: Option<String>) {
        if problem != self.problem {
            if let Some(problem) = &problem {
                tracing::warn!("{problem}");
            }
            self.shared.set_outbox_problem(problem.clone());
            self.problem = problem;
        }
    }
}

fn unserved(label: &str) -> String {
    format!(
        "commands of the account {label} are waiting, and no worker serves it. If this is that account \
         with a new API key, set MAPIER_ACCOUNT={label}"
    )
}

fn mismatch(is_same_service: bool, base_url: &str, label: &str) -> String {
    if is_same_service {
        format!(
            "the outbox is bound to the account {label}, so this worker takes only rows that name its own. \
             If this is that account with a new API key, set MAPIER_ACCOUNT={label}; to give this account \
             the outbox, run `mapier ledger migrate --rebind-outbox`"
        )
    } else {
        format!(
            "the outbox is bound to {base_url}, so this worker takes none of its rows; to send them here \
             instead, run `mapier ledger migrate --rebind-outbox`"
        )
    }
}
