//! `mapier watch`: follows a route that serves both JSON and an event stream.

mod document;
mod heartbeat;

use std::sync::Once;
use std::time::Duration;

use anyhow::bail;
use mapier_fallback::{
    Binding, Diagnostic, Event, Fallback, HttpTransport, InvalidVersion, Origin, Policy, Request,
    Version,
};

use self::document::{Document, Pointer};
use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::text::{DIM, NAME};
use crate::output::{Line, Object, Output, Text, note};
use crate::request::{Headers, Security};

const EXAMPLES: &str = "\
Each line has `event` (`snapshot` for a polled one), `data` and `via` (`stream` or `poll`). A snapshot
that repeats the last version, because something before it may have been lost, also has `repair`.
Heartbeats are not shown, and a pipe that is read slowly pauses the stream.

Examples:
  mapier watch http://localhost:3000/jobs/7 --version /version
  mapier watch https://example.com/order --version /meta/revision --deadman 2s -H @headers.txt";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The route, which serves JSON or an event stream as the Accept header asks
    url: String,
    /// The JSON Pointer of the version, in snapshots and in events whose id is no version
    #[arg(long, value_name = "POINTER")]
    version: Pointer,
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
    security: Security,
}

pub(crate) async fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let request = Request::get(&args.url).map_err(|error| Usage(error.to_string()))?;
    let request = request.headers(args.headers.parse()?);
    let transport = HttpTransport::route(request).connector(args.security.connector()?);
    let mut subscription = Fallback::new(args.binding(), transport)
        .on_diagnostic(|_, diagnostic| report(diagnostic))
        .subscribe()?;
    let mut pointer_is_proven = false;
    let mut latest: Option<Change> = None;
    while let Some(event) = subscription.next().await {
        if event.origin() != Origin::Stream && !std::mem::replace(&mut pointer_is_proven, true) {
            args.version.check(event.data())?;
        }
        let change = Change(event);
        if latest.as_ref().is_some_and(|latest| change.repeats(latest)) {
            continue;
        }
        output.emit(&change).await;
        if change.0.version().is_some() {
            latest = Some(change);
        }
    }
    bail!(subscription.stopped().await)
}

impl Args {
    fn binding(&self) -> Binding<Document> {
        let (in_snapshots, in_events) = (self.version.clone(), self.version.clone());
        let ignore_ids = self.ignore_ids;
        let binding = Binding::snapshot_event("snapshot")
            .version(move |snapshot| in_snapshots.version_in(snapshot))
            .event_version(move |event| version_of(event, &in_events, ignore_ids))
            .repair_leaps()
            .ignore(&self.ignore)
            .ignore_if(|frame| heartbeat::is_one(frame.name(), frame.own_id(), frame.data()))
            .policy(self.policy());
        if self.dense { binding.dense() } else { binding }
    }

    fn policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.pause_for_reader = None;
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

struct Change(Event<Document>);

impl Change {
    /// Where events carry the whole resource, a repair has nothing to add.
    fn repeats(&self, earlier: &Self) -> bool {
        self.0.origin() == Origin::Repair && self.0.data().says_the_same_as(earlier.0.data())
    }

    fn via(&self) -> &'static str {
        match self.0.origin() {
            Origin::Stream => "stream",
            Origin::Poll | Origin::Repair => "poll",
        }
    }
}

impl Line for Change {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("event", self.0.name())
            .json("data", self.0.data().text())
            .string("via", self.via());
        if self.0.origin() == Origin::Repair {
            object.value("repair", &true);
        }
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(NAME, self.0.name())
            .plain(" ")
            .lines(self.0.data().text())
            .styled(DIM, format_args!("  via {}", self.via()));
        if self.0.origin() == Origin::Repair {
            text.styled(DIM, ", as a repair");
        }
    }
}
