//! `mapier watch`: follows a route that serves both JSON and an event stream.

mod change;
mod document;
mod heartbeat;
mod until;

use std::cell::Cell;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use mapier_fallback::{
    Binding, Diagnostic, Event, Fallback, HttpTransport, InvalidVersion, Origin, Policy, Version,
};
use mapier_stream::http::HeaderValue;
use mapier_stream::http::header::ACCEPT;
use tokio::sync::Notify;

use self::change::Change;
use self::document::{Document, Pointer, is_json};
use self::until::Until;
use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::{Output, note};
use crate::request::{self, Connection, Headers};

/// The name under which a polled snapshot is shown.
const SNAPSHOT: &str = "snapshot";

const EXAMPLES: &str = "\
Each line has `event` (`snapshot` for a polled one), `data` and `via` (`stream` or `poll`). A snapshot
that repeats the last version, because something before it may have been lost, also has `repair`.
Heartbeats are not shown, and a pipe that is read slowly pauses the stream.

Examples:
  mapier watch http://localhost:3000/jobs/7 --version /version
  mapier watch http://localhost:3000/jobs/7 --version /version --until /status=done --timeout 10m
  mapier watch http://localhost:3000/events --poll-url http://localhost:3000/state --version /seq
  mapier watch https://example.com/order --version /meta/revision --deadman 2s -H @headers.txt";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The route, which serves JSON or an event stream as the Accept header asks
    url: String,
    /// The JSON Pointer of the version, in snapshots and in events whose id is no version
    #[arg(long, value_name = "POINTER")]
    version: Pointer,
    /// End after the event of this name, or once the data has this value; may be repeated
    #[arg(long, value_name = "EVENT|POINTER=VALUE")]
    until: Vec<Until>,
    /// End after this long, with status 4 if --until was not met; a plain number is seconds
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_seconds)]
    timeout: Option<Duration>,
    /// Fetch snapshots from this URL with GET, and only the stream from <URL>
    #[arg(long, value_name = "URL")]
    poll_url: Option<String>,
    /// Open no stream, and poll every --deadman [default: 15s]
    #[arg(long, conflicts_with = "poll_url")]
    poll_only: bool,
    /// POST this body to <URL> with every poll and reconnect, so it must be a query, not an order
    #[arg(short, long, value_name = "BODY|@FILE")]
    data: Option<String>,
    /// Poll after this long without a new version [default: 10s, growing to 1m while idle]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    deadman: Option<Duration>,
    /// Poll at least this often even while events flow [default: 5m, or --deadman if longer]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    ceiling: Option<Duration>,
    /// Versions rise by exactly one, so poll at once when one is skipped
    #[arg(long)]
    dense: bool,
    /// The ids of events count something else, so read every version at the pointer
    #[arg(long)]
    ignore_ids: bool,
    /// Skip events of this name, as those named ping, heartbeat or keepalive are
    #[arg(long, value_name = "NAME")]
    ignore: Vec<String>,
    #[command(flatten)]
    headers: Headers,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    if args.poll_only && args.awaited_names().any(|name| name != SNAPSHOT) {
        let remedy =
            "polls give only `snapshot` events; with --poll-only use --until POINTER=VALUE";
        return Err(Usage(remedy.to_owned()).into());
    }
    let has_shown = Cell::new(false);
    let following = follow(&args, output, &has_shown);
    let Some(limit) = args.timeout else {
        return following.await;
    };
    if let Ok(ended) = tokio::time::timeout(limit, following).await {
        return ended;
    }
    let limit = duration::show(limit);
    if args.has_end() {
        output.flush().await;
        note::error(format_args!("--until was not met within {limit}"));
        return Ok(Exit::Unknown);
    }
    ensure!(has_shown.get(), "no snapshot or event came within {limit}");
    Ok(Exit::Done)
}

/// Shows each change until `--until` is met.
async fn follow(args: &Args, output: &Output, has_shown: &Cell<bool>) -> anyhow::Result<Exit> {
    // An awaited event also counts if it is not shown, because a snapshot came first or it is no JSON.
    let awaited_was_skipped = Arc::new(Notify::new());
    let (signal, is_awaited) = (Arc::clone(&awaited_was_skipped), args.is_awaited());
    let mut subscription = Fallback::new(args.binding(Arc::clone(&signal)), args.transport()?)
        .on_diagnostic(move |_, diagnostic| {
            if matches!(&diagnostic, Diagnostic::Duplicate { name, .. } if is_awaited(name)) {
                signal.notify_one();
            }
            report(diagnostic);
        })
        .subscribe()?;
    let mut pointer_is_checked = false;
    let mut latest: Option<Change> = None;
    loop {
        let event = tokio::select! {
            biased;
            event = subscription.next() => event,
            () = awaited_was_skipped.notified(), if has_shown.get() => return Ok(Exit::Done),
        };
        let Some(event) = event else {
            bail!(subscription.stopped().await);
        };
        if event.origin() != Origin::Stream && !std::mem::replace(&mut pointer_is_checked, true) {
            args.version.check(event.data())?;
        }
        let change = Change(event);
        if latest.as_ref().is_some_and(|latest| change.repeats(latest)) {
            continue;
        }
        has_shown.set(true);
        output.emit(&change).await;
        if args.until.iter().any(|until| until.is_met_by(&change.0)) {
            return Ok(Exit::Done);
        }
        if change.0.version().is_some() {
            latest = Some(change);
        }
    }
}

impl Args {
    /// Whether success means that `--until` was met, so that an interrupt is a failure.
    pub(crate) fn has_end(&self) -> bool {
        !self.until.is_empty()
    }

    fn awaited_names(&self) -> impl Iterator<Item = &str> {
        self.until.iter().filter_map(Until::event_name)
    }

    fn transport(&self) -> anyhow::Result<HttpTransport> {
        let mut headers = self.headers.parse()?;
        let route = request::build(&self.url, None, headers.clone(), self.data.as_deref())?;
        let transport = match &self.poll_url {
            Some(url) => {
                headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
                let snapshot = request::build(url, None, headers, None).context("--poll-url")?;
                HttpTransport::routes(route, snapshot)
            }
            None => HttpTransport::route(route),
        };
        Ok(transport.connector(self.connection.connector()?))
    }

    /// Tells whether `--until` names an event.
    fn is_awaited(&self) -> impl Fn(&str) -> bool + use<> {
        let names: Vec<_> = self.awaited_names().map(str::to_owned).collect();
        move |name| names.iter().any(|awaited| awaited == name)
    }

    /// `signal` is notified of an awaited frame that will not become an event.
    fn binding(&self, signal: Arc<Notify>) -> Binding<Document> {
        let is_awaited = self.is_awaited();
        let (in_snapshots, in_events) = (self.version.clone(), self.version.clone());
        let (ignore_ids, ignored) = (self.ignore_ids, self.ignore.clone());
        let binding = Binding::snapshot_event(SNAPSHOT)
            .version(move |snapshot| in_snapshots.version_in(snapshot))
            .event_version(move |event| version_of(event, &in_events, ignore_ids))
            .repair_leaps()
            .ignore_if(move |frame| {
                let is_ignored = ignored.iter().any(|name| name == frame.name())
                    || heartbeat::is_heartbeat(frame.name(), frame.own_id(), frame.data());
                if is_awaited(frame.name()) && (is_ignored || !is_json(frame.data())) {
                    signal.notify_one();
                }
                is_ignored
            })
            .policy(self.policy());
        if self.dense { binding.dense() } else { binding }
    }

    fn policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.pause_for_reader = None;
        policy.poll_only = self.poll_only;
        policy.connect_timeout = self.connection.connect_timeout.or(policy.connect_timeout);
        if let Some(deadman) = self.deadman {
            policy.deadman_delay = deadman;
            policy.deadman_growth = 1.0;
            policy.degraded_poll_interval = deadman;
            policy.poll_spacing = policy.poll_spacing.min(deadman);
        }
        policy.poll_ceiling = self.ceiling.or(policy.poll_ceiling.max(self.deadman));
        policy
    }
}

fn version_of(
    event: &Event<Document>,
    pointer: &Pointer,
    ignore_ids: bool,
) -> Result<Option<Version>, InvalidVersion> {
    static WARNED: Once = Once::new();
    let stated = pointer.version_in(event.data());
    let Some(id) = event
        .id()
        .filter(|_| !ignore_ids)
        .and_then(Version::from_id)
    else {
        return stated;
    };
    if let Ok(Some(stated)) = stated
        && stated != id
    {
        WARNED.call_once(|| {
            note::warning("an event's id differs from the version in its data, and is taken as its version; if the ids count something else, they hide later changes, so add --ignore-ids");
        });
    }
    Ok(Some(id))
}

fn report(diagnostic: Diagnostic) {
    match diagnostic {
        Diagnostic::Recovered { .. } => note::info(diagnostic),
        _ if diagnostic.is_routine() => tracing::debug!("{diagnostic}"),
        _ => note::warning(format_args!("{:#}", anyhow::Error::new(diagnostic))),
    }
}
