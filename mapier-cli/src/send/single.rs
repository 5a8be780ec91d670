//! `send` of one command: its verdict, and what to do next.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use mapier_commands::{
    Client, Command, Entry, Error, Outcome, RetryAdvice, Stage, Verdict, fresh_key,
};

use super::checker::LedgerChecker;
use super::{Args, dry_run};
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::sending::STREAM_WAIT;
use crate::settings::{self, LedgerLocation};
use crate::stop::Stop;
use crate::verdicts::{self, VerdictLine};

/// How long a verdict may take before the user is told what it is waiting for.
const EXPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(super) async fn run(
    command: Command,
    args: &Args,
    location: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let key = args.key.clone().unwrap_or_else(fresh_key);
    if args.dry_run {
        let checker = LedgerChecker::for_dry_run(location).await?;
        dry_run::show(&checker, &[(key, command)], output).await?;
        return Ok(Exit::Done);
    }

    let account = settings::account(&args.security)?;
    // This process is short-lived, so it must not become a listener that others rely on.
    let builder = Client::builder(account, location.open().await?)
        .recover(false)
        .listener(false)
        .stream_wait(STREAM_WAIT);
    if args.key.is_none() {
        note::info(format_args!("Sending with --key {key}"));
    }
    let send = async |client: &Client| {
        let handle = if args.retry {
            client.retry(&key, command).await?
        } else {
            client.send(&key, command).await?
        };
        // A verdict that is ready at once came from the ledger. Its closing time cannot show that,
        // since the database's clock may differ from this machine's.
        let known = handle.settled().now_or_never().and_then(Result::ok);
        if known.is_some_and(|it| it.closed_at().is_some() && !verdicts::api_key_was_rejected(&it))
        {
            note::info("The ledger has a verdict for this key, so it is not sent again");
        }
        let settled = tokio::select! {
            settled = handle.settled() => settled,
            never = explain_wait(client, &key) => match never {},
        };
        let outcome = match settled {
            Ok(outcome) => outcome,
            Err(error) => return Ok(verdicts::report_ledger_failure(&error)),
        };
        output.emit(&VerdictLine::from(&outcome)).await;
        output.flush().await;
        print_advice(&outcome, &key);
        Ok(verdicts::exit_status(&outcome))
    };
    args.sending.with_client(builder, stop, send).await
}

fn print_advice(outcome: &Outcome, key: &str) {
    let key = shlex::try_quote(key).unwrap_or(key.into());
    if verdicts::api_key_was_rejected(outcome) {
        note::error(Error::Unauthenticated);
    } else if verdicts::was_stopped(outcome) {
        note::info(format_args!("To finish it, send it again with --key {key}"));
    } else if outcome.retry_advice() == RetryAdvice::Worthwhile {
        note::info(format_args!(
            "To try again, send it with --retry --key {key}"
        ));
    } else if verdicts::was_closed_deliberately(outcome) && outcome.verdict() == Verdict::NotDone {
        note::info(format_args!(
            "To send it after all, use --retry --key {key}"
        ));
    }
}

/// Says where a slow command stands: the wait may last minutes, and must not look like a hang.
async fn explain_wait(client: &Client, key: &str) -> Infallible {
    let mut reported_stage = None;
    loop {
        tokio::time::sleep(EXPLAIN_EVERY).await;
        let entry = client.entry(key).await.ok().flatten();
        let is_adopted = entry.as_ref().is_some_and(Entry::adopted);
        let stage = entry.map(|entry| entry.stage());
        let status = match stage {
            Some(Stage::Recorded) => "It has not left yet, and waits in the ledger for its turn",
            Some(Stage::Attempted) => "Mapier has not accepted it yet, so it is being resent",
            Some(Stage::Queued) if is_adopted => {
                "Mapier knew this key and sent nothing new; if it has settled it already, the \
                 wait will end as unknown"
            }
            Some(Stage::Queued) => "Mapier has queued it, and no settlement has come yet",
            _ => continue,
        };
        if std::mem::replace(&mut reported_stage, stage) != stage {
            note::info(format_args!(
                "{status}. Ctrl-C is safe: the same --key resumes."
            ));
        }
    }
}
