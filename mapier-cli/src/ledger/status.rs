//! `ledger status`: the counts, and each account's workers.

use mapier_commands::{AccountStatus, Ledger, LedgerStatus};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::output::text::{BOLD, DIM};
use crate::output::{Line, Object, Output, Text};

pub(super) async fn run(ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    output.emit(&ledger.status().await?).await;
    Ok(Exit::Done)
}

impl Line for LedgerStatus {
    fn json(&self, object: &mut Object<'_>) {
        for (field, _, count) in counts(self) {
            object.value(field, &count);
        }
        let accounts: Vec<_> = self.accounts.iter().map(account_json).collect();
        object.value("accounts", &accounts);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(BOLD, "Commands");
        for (_, label, count) in counts(self) {
            row(text, label).plain(count);
        }
        for account in &self.accounts {
            account_text(account, text);
        }
    }
}

/// Each count, after its JSON field and its label.
fn counts(status: &LedgerStatus) -> [(&'static str, &'static str, u64); 7] {
    [
        ("waiting", "waiting", status.waiting),
        ("underWay", "under way", status.under_way),
        ("done", "done", status.done),
        ("notDone", "not done", status.not_done),
        ("unknown", "unknown", status.unknown),
        ("inOutbox", "in the outbox", status.in_outbox),
        (
            "refusedInOutbox",
            "outbox refused",
            status.refused_in_outbox,
        ),
    ]
}

fn account_json(account: &AccountStatus) -> Value {
    let listeners = (account.listeners.iter())
        .map(|listener| json!({ "since": listener.since, "hasLane": listener.has_lane }));
    json!({
        "baseUrl": account.base_url,
        "account": account.account,
        "workers": account.workers,
        "serving": account.serving,
        "hasOutbox": account.has_outbox,
        "listeners": listeners.collect::<Vec<_>>(),
        "paused": account.paused,
        "lastGap": account.last_gap,
    })
}

fn account_text(account: &AccountStatus, text: &mut Text<'_>) {
    let title = format_args!("{} at {}", account.account, account.base_url);
    text.newline().styled(BOLD, title);
    let (workers, serving) = (account.workers, account.serving);
    row(text, "workers").plain(format_args!("{workers}, of which {serving} serving"));
    if account.has_outbox {
        row(text, "outbox").plain("bound to this account");
    }
    for listener in &account.listeners {
        let lane = if listener.has_lane { "a" } else { "no" };
        let since = listener.since;
        row(text, "listener").plain(format_args!("since {since:.0}, with {lane} lane up"));
    }
    if let Some(cause) = &account.paused {
        row(text, "paused").plain(cause);
    }
    if let Some(gap) = &account.last_gap {
        row(text, "last gap").plain(gap);
    }
}

fn row<'a, 'b>(text: &'a mut Text<'b>, label: &str) -> &'a mut Text<'b> {
    text.newline().styled(DIM, format_args!("  {label:15}"))
}
