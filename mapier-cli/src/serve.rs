//! `mapier serve`: the long-running worker, and the gateway on it.

mod access;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use mapier_commands::{Account, AccountStatus, Client, Error, Event, Events, Ledger};
use mapier_gateway::{Gateway, Origin, Settings, Webhooks};
use mapier_sandbox::Sandbox;

use self::access::ServeToken;
use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text, note};
use crate::request::Security;
use crate::sending::SendOptions;
use crate::settings::{self, LedgerLocation};
use crate::stop::Stop;
use crate::{duration, forward, logging};

const EXAMPLES: &str = "\
Examples:
  mapier serve --sandbox
  mapier serve --ledger postgres://app@db/app --rate 30/m

It takes messages over HTTP, serves an event stream that replays, sends the rows of the table
mapier_outbox and of detached batches, and finishes what other processes left open.

Callers present MAPIER_SERVE_TOKEN as a bearer token. On a terminal, one is made up if it is unset.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The address to listen on; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", env = "MAPIER_SERVE_LISTEN", default_value = "127.0.0.1:8788", value_parser = access::parse_address)]
    listen: SocketAddr,
    /// Run against a stand-in for Mapier, with a ledger in memory; needs no account
    #[arg(long)]
    sandbox: bool,
    /// How long the event log keeps each event
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration::parse)]
    retain: Duration,
    /// Let web pages of this origin call the gateway; they still need the token
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<Origin>,
    /// How standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: logging::Format,
    #[command(flatten)]
    forward: forward::Args,
    #[command(flatten)]
    sending: SendOptions,
    #[command(flatten)]
    security: Security,
}

pub(crate) async fn run(
    args: Args,
    place: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let sandbox = if args.sandbox {
        Some(Sandbox::start().await?)
    } else {
        None
    };
    let account = match &sandbox {
        Some(sandbox) => Account::new(&sandbox.url(), mapier_sandbox::API_KEY)?,
        None => settings::account(&args.security)?,
    };
    let token = ServeToken::from_env()?;
    let target = args.forward.target(&args.security)?;
    let listener = access::listen(args.listen).with_context(|| {
        format!(
            "cannot listen on {} (--listen takes another address)",
            args.listen
        )
    })?;
    let address = listener.local_addr()?;
    let Some(ledger) = stop
        .unless_requested(open_ledger(place, args.sandbox))
        .await
        .transpose()?
    else {
        return Ok(Exit::Done);
    };
    let ready = format!(
        "Ready: sending through {}, from the ledger at {ledger}",
        account.base_url()
    );
    let settings = Settings::new(token.token())
        .retain(args.retain)
        .max_streams(max_streams())
        .allow_origins(args.allow_origin);
    let mut builder = settings.prepare(Client::builder(account, ledger));
    if let Some(target) = &target {
        builder = builder.subscribe(&Webhooks::activity(&target.queue));
    }
    let events = builder.lane_events();
    let work = async |client: &Client| {
        let gateway = Gateway::start(client.clone(), settings).await?;
        let listening = Listening {
            url: access::url(address),
            sandbox_url: sandbox.as_ref().map(Sandbox::url),
        };
        output.emit(&listening).await;
        output.flush().await;
        token.announce(address);
        let serving = async {
            let ((), (), ended) = tokio::join!(
                gateway.serve(listener),
                announce_when_ready(client, &ready),
                report_losses(events)
            );
            ended
        };
        tokio::select! {
            ended = serving => ended,
            never = forward_webhooks(client, target.as_ref()) => match never? {},
        }
    };
    args.sending.with_client(builder, stop, work).await
}

/// Raises the limit on open files, which is often 1,024, as far as the system allows. Streams may
/// take three quarters of it, so that they leave files for the ledger and for other requests.
fn max_streams() -> usize {
    let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(u64::MAX);
    let streams = usize::try_from(files / 4 * 3).unwrap_or(usize::MAX);
    streams.min(Settings::DEFAULT_MAX_STREAMS)
}

/// Returns only on an error of the ledger. A 410 from the receiver ends forwarding, but not the gateway.
async fn forward_webhooks(
    client: &Client,
    target: Option<&forward::Target>,
) -> anyhow::Result<Infallible> {
    if let Some(target) = target {
        let queue = client.subscribe(&Webhooks::activity(&target.queue)).await?;
        target.announce();
        if let Err(gone) = target
            .webhooks
            .forward_activity(queue, forward::report)
            .await
        {
            note::error(format_args!("{gone}, until `mapier serve` is restarted"));
        }
    }
    std::future::pending().await
}

/// A sandbox never gets the user's ledger, or real messages in the outbox would go to the sandbox.
async fn open_ledger(place: &LedgerLocation, is_sandbox: bool) -> anyhow::Result<Ledger> {
    if !is_sandbox {
        return place.open().await;
    }
    if place.is_named() {
        note::warning("--sandbox has a ledger of its own, so the one that is named is not used");
    }
    Ok(Ledger::memory())
}

/// The line that is printed at the start: `url`, and `sandboxUrl` if there is a sandbox.
struct Listening {
    url: String,
    sandbox_url: Option<String>,
}

impl Line for Listening {
    fn json(&self, object: &mut Object<'_>) {
        object.string("url", &self.url);
        if let Some(url) = &self.sandbox_url {
            object.string("sandboxUrl", url);
        }
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain("Listening on ").plain(&self.url);
        if let Some(url) = &self.sandbox_url {
            text.plain(", with a sandbox at ").plain(url);
        }
    }
}

async fn announce_when_ready(client: &Client, message: &str) {
    loop {
        match client.ready().await {
            Ok(()) => return note::info(message),
            Err(Error::StreamDown { .. }) => {}
            Err(_) => return,
        }
    }
}

/// Warns of gaps and skipped events, until the client stops. The library logs the outbox's problems.
async fn report_losses(mut events: Events) -> anyhow::Result<Exit> {
    while let Some(event) = events.next().await {
        match event {
            Event::Gap(gap) => {
                let length = duration::show(gap.to.duration_since(gap.from).unsigned_abs());
                note::warning(format_args!(
                    "a gap of {length}: {gap}, so events may be lost"
                ));
            }
            Event::Skipped { cause, .. } => {
                note::warning(format_args!("an event was skipped: {cause}"));
            }
            Event::Ended(error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(Exit::Done)
}

/// For a command that has left messages in the ledger for `mapier serve` to send.
pub(crate) fn warn_if_none_runs(account: &AccountStatus) {
    if account.serving == 0 {
        note::warning(
            "no worker of this account is running, so nothing is sent yet; start `mapier serve` \
             with the same ledger, MAPIER_BASE_URL and API key",
        );
    }
}
