//! `mapier doctor`: checks each thing that a send or a listener depends on. It sends no message.

use std::time::Duration;

use anyhow::anyhow;
use clap::ValueEnum;
use mapier_stream::http::Method;
use mapier_stream::{Account, Cause, Error, Event, EventSource, Policy, Request, Timeout};
use serde::Serialize;

use crate::exit::Exit;
use crate::output::text::{BAD, DIM, GOOD};
use crate::output::{Line, Object, Output, Text};
use crate::request::{self, Security};
use crate::settings::{self, LedgerLocation};

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Mapier writes `: connected` at once, so a longer silence means that a proxy is buffering.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  mapier doctor\n  mapier doctor key ledger")]
pub(crate) struct Args {
    /// Only these checks [default: all]
    #[arg(value_name = "CHECK")]
    checks: Vec<Check>,
    #[command(flatten)]
    security: Security,
}

/// Each check depends on the one before it, except `Ledger`, which depends on none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Check {
    Settings,
    Proxy,
    Connection,
    Tls,
    Key,
    Connector,
    Buffering,
    Ledger,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Failed,
    Skipped,
}

struct CheckResult {
    check: Check,
    status: Status,
    detail: String,
}

/// The first check that failed, and why.
type Failure = (Check, anyhow::Error);

pub(crate) async fn run(
    args: Args,
    ledger: &LedgerLocation,
    output: &Output,
) -> anyhow::Result<Exit> {
    let is_wanted = |check| args.checks.is_empty() || args.checks.contains(&check);
    let all = Check::value_variants().iter().copied();
    let mut results = Vec::new();
    if let Some(last) = all.clone().rfind(|c| *c != Check::Ledger && is_wanted(*c)) {
        let mut passed = Vec::new();
        let failure = check_server(&args.security, last, &mut passed).await.err();
        for check in all.filter(|check| *check <= last) {
            let detail = passed.iter().find(|(passed, _)| *passed == check);
            let (status, detail) = match (&failure, detail) {
                (Some((failed, cause)), _) if *failed == check => (Status::Failed, describe(cause)),
                (_, Some((_, detail))) => (Status::Ok, detail.clone()),
                _ => (Status::Skipped, "not reached".to_owned()),
            };
            // Show a failed check even if it was not asked for: it explains the skipped ones.
            if is_wanted(check) || status == Status::Failed {
                results.push(CheckResult {
                    check,
                    status,
                    detail,
                });
            }
        }
    }
    for result in &results {
        output.emit(result).await;
    }
    let mut has_failed = results.iter().any(|f| f.status == Status::Failed);
    if is_wanted(Check::Ledger) {
        let (status, detail) = match check_ledger(ledger).await {
            Ok(detail) => (Status::Ok, detail),
            Err(cause) => (Status::Failed, describe(&cause)),
        };
        has_failed |= status == Status::Failed;
        let check = Check::Ledger;
        output
            .emit(&CheckResult {
                check,
                status,
                detail,
            })
            .await;
    }
    Ok(if has_failed { Exit::Error } else { Exit::Done })
}

fn describe(cause: &anyhow::Error) -> String {
    format!("{cause:#}{}", request::remedy(cause))
}

async fn check_ledger(location: &LedgerLocation) -> anyhow::Result<String> {
    let ledger = location.open().await?;
    ledger.probe().await?;
    Ok(format!("{ledger} can be written"))
}

/// Runs the checks up to `last`, with at most one request, and adds those that pass to `passed`.
async fn check_server(
    security: &Security,
    last: Check,
    passed: &mut Vec<(Check, String)>,
) -> Result<(), Failure> {
    let account = settings::account(security).map_err(|cause| (Check::Settings, cause))?;
    let url = account.base_url();
    let name = account
        .name()
        .map(|name| format!(", as the account {name}"));
    let settings = format!("{url}, with an API key{}", name.unwrap_or_default());
    passed.push((Check::Settings, settings));

    let proxy = Request::get(url).and_then(|bare| account.connector().check(&bare));
    let proxy = proxy.map_err(|cause| (Check::Proxy, cause.into()))?;
    let proxy = proxy.as_ref().and_then(|uri| uri.host());
    let route = proxy.map_or("none is used".into(), |host| format!("through {host}"));
    passed.push((Check::Proxy, route));
    let source = response_stream(&account).map_err(|cause| (Check::Settings, cause))?;
    if last <= Check::Proxy {
        return Ok(());
    }

    let failure = first_byte(source).await.err();
    let failure = failure.map(|cause| diagnose(cause, proxy.is_some()));
    let tls = if url.starts_with("https:") {
        "the certificate is trusted"
    } else {
        "not used: the URL is plain HTTP"
    };
    let steps = [
        (Check::Connection, "the server can be reached"),
        (Check::Tls, tls),
        (Check::Key, "Mapier accepts the API key"),
        (Check::Connector, "the account's Mac is there"),
        (Check::Buffering, "the stream's first bytes came at once"),
    ];
    let is_reached = |check| failure.as_ref().is_none_or(|(failed, _)| check < *failed);
    let reached = steps.into_iter().filter(|(check, _)| is_reached(*check));
    passed.extend(reached.map(|(check, detail)| (check, detail.to_owned())));
    failure.map_or(Ok(()), Err)
}

fn response_stream(account: &Account) -> anyhow::Result<EventSource> {
    let mut policy = Policy::default();
    policy.connect_timeout = Some(HEAD_TIMEOUT);
    policy.idle_timeout = Some(FIRST_BYTE_TIMEOUT);
    let request = account.request(Method::GET, "/v1/response_stream")?;
    let builder = EventSource::builder(request).connector(account.connector().clone());
    // So that every refusal, a 204 too, comes as a disconnect with its cause.
    Ok(builder.policy(policy).retry_if(|_| true).build()?)
}

async fn first_byte(mut source: EventSource) -> Result<(), Cause> {
    loop {
        return match source.next().await {
            Ok(Some(Event::Opened { .. })) => continue,
            Ok(Some(Event::Disconnected { cause, .. })) | Err(Error::Failed(cause)) => Err(*cause),
            Ok(None) => Err(Cause::Ended),
            Ok(Some(_)) | Err(_) => Ok(()),
        };
    }
}

fn diagnose(cause: Cause, has_proxy: bool) -> Failure {
    use mapier_stream::TransportErrorKind as Kind;
    let is_away = |refusal: &mapier_stream::Refusal| refusal.excerpt().contains("no_connector");
    let (check, advice) = match &cause {
        Cause::Transport(error) => match error.kind() {
            Kind::Proxy => (Check::Proxy, None),
            Kind::Certificate | Kind::Tls => (Check::Tls, None),
            _ => (Check::Connection, None),
        },
        Cause::TimedOut(Timeout::Connect(_)) if has_proxy => (
            Check::Connection,
            Some("the proxy may hold streams back; try the host in NO_PROXY"),
        ),
        Cause::TimedOut(Timeout::Connect(_)) => (
            Check::Connection,
            Some("check MAPIER_BASE_URL and the network"),
        ),
        Cause::TimedOut(_) | Cause::Ended => (
            Check::Buffering,
            Some("turn off buffering for this host in the proxy, or go round it"),
        ),
        Cause::Refused(refusal) => match refusal.status().as_u16() {
            401 | 403 => (
                Check::Key,
                Some("the API key was rejected; check MAPIER_API_KEY"),
            ),
            404 if is_away(refusal) => (
                Check::Connector,
                Some("the account's Mac is away; bring it back online"),
            ),
            429 => (
                Check::Key,
                Some("too many connections to tell; close a listener, and retry"),
            ),
            500.. => (
                Check::Key,
                Some("the server is in trouble, so it cannot tell; retry later"),
            ),
            _ => (
                Check::Connection,
                Some("this is not Mapier's answer; check MAPIER_BASE_URL"),
            ),
        },
        _ => (Check::Connection, None),
    };
    let cause = anyhow!(cause);
    match advice {
        Some(advice) => (check, anyhow!("{advice} ({cause:#})")),
        None => (check, cause),
    }
}

impl Line for CheckResult {
    fn json(&self, object: &mut Object<'_>) {
        object
            .value("check", &self.check)
            .value("status", &self.status)
            .string("detail", &self.detail);
    }

    fn text(&self, text: &mut Text<'_>) {
        match self.status {
            Status::Ok => text.styled(GOOD, "ok     "),
            Status::Failed => text.styled(BAD, "failed "),
            Status::Skipped => text.styled(DIM, "skipped"),
        };
        let name = format!("{:?}", self.check).to_lowercase();
        text.plain(format_args!("  {name:10}  {}", self.detail));
    }
}
