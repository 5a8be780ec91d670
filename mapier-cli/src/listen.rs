//! `mapier listen`: the account's events, merged from its lanes.

mod forward;

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use mapier_stream::{Account, ResponseEvent, ResponseStream};
use tokio::time::{Instant, timeout};

use crate::duration;
use crate::exit::Exit;
use crate::output::{EventLine, Output, note};
use crate::request::Security;
use crate::settings::{self, LedgerLocation};
use crate::stop::Stop;

const EXAMPLES: &str = "\
Examples:
  mapier listen --events message | jq .data

  export MAPIER_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)
  mapier listen --forward-to localhost:3000/hook";

const DOCUMENTED_EVENTS: [&str; 3] = ["command", "message", "receipt"];

/// The longest time without a warning while no lane is up, as in a long `Retry-After`.
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// How many connections to hold. With one, every reconnect loses events
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=8))]
    lanes: u8,
    /// Only the events with these names, such as message,command,receipt
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = event_name)]
    events: Vec<String>,
    #[command(flatten)]
    forward: crate::forward::Args,
    #[command(flatten)]
    security: Security,
}

fn event_name(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("a name cannot be empty"),
        name => Ok(name.to_owned()),
    }
}

pub(crate) async fn run(
    args: Args,
    ledger: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let account = settings::account(&args.security)?;
    for name in args
        .events
        .iter()
        .filter(|name| !DOCUMENTED_EVENTS.contains(&name.as_str()))
    {
        let known = DOCUMENTED_EVENTS.join(", ");
        note::warning(format_args!(
            "Mapier documents no event named {name:?}, only {known}"
        ));
    }
    let printer = Printer {
        output,
        events: args.events,
        base_url: account.base_url().to_owned(),
        lanes: args.lanes.into(),
        reported_lanes_up: 0,
        down_since: None,
    };
    match args.forward.target(&args.security)? {
        Some(target) => forward::run(account, ledger, &target, printer, stop).await,
        None => stop.ok_if_stopped(listen(&account, printer)).await,
    }
}

async fn listen(account: &Account, mut printer: Printer<'_>) -> anyhow::Result<Exit> {
    let mut stream = ResponseStream::builder(account)
        .lanes(printer.lanes)
        .start()?;
    loop {
        match printer.wait_with_reminders(stream.next()).await? {
            ResponseEvent::Frame(frame) => {
                printer.frame(frame.name(), frame.id(), frame.data()).await;
            }
            ResponseEvent::LaneUp { lanes_up, .. } => printer.lane_up(lanes_up),
            ResponseEvent::LaneDown(down) => printer.lane_down(down.was_up, down.lanes_up, &down),
            ResponseEvent::Gap(gap) => note::warning(format_args!(
                "a gap of {:.1?}: {gap}, so events may be lost",
                gap.duration()
            )),
            ResponseEvent::Skipped(cause) => warn_skipped(cause),
            _ => {}
        }
    }
}

fn warn_skipped(cause: impl Display) {
    note::warning(format_args!("an event was skipped: {cause}"));
}

/// Prints the events on standard output, and outages and recoveries on standard error.
struct Printer<'a> {
    output: &'a Output,
    events: Vec<String>,
    base_url: String,
    lanes: usize,
    /// The number of open lanes that was last reported.
    reported_lanes_up: usize,
    /// Set while no lane is up.
    down_since: Option<Instant>,
}

impl Printer<'_> {
    /// Waits for the next event, and meanwhile warns of an outage that goes on.
    async fn wait_with_reminders<T>(&self, next: impl Future<Output = T>) -> T {
        let mut next = pin!(next);
        let Some(since) = self.down_since else {
            return next.await;
        };
        loop {
            if let Ok(event) = timeout(REMINDER_INTERVAL, &mut next).await {
                return event;
            }
            let length = duration::show(since.elapsed());
            note::warning(format_args!("no lane has been up for {length}"));
        }
    }

    async fn frame(&self, event: &str, id: Option<&str>, data: &str) {
        if self.events.is_empty() || self.events.iter().any(|name| name == event) {
            let id = id.unwrap_or_default();
            self.output.emit(&EventLine { event, id, data }).await;
        }
    }

    fn lane_up(&mut self, lanes_up: usize) {
        self.down_since = None;
        match self.reported_lanes_up {
            0 => note::info(format_args!("Ready: listening to {}", self.base_url)),
            known if known < lanes_up => note::info(format_args!("{lanes_up} lanes are up")),
            _ => return,
        }
        self.reported_lanes_up = lanes_up;
    }

    fn lane_down(&mut self, was_up: bool, lanes_up: usize, cause: impl Display) {
        if lanes_up == 0 {
            self.down_since.get_or_insert_with(Instant::now);
        }
        // A drop is not reported while another lane is up, since no event is lost.
        if !was_up || lanes_up == 0 {
            note::warning(cause);
            self.reported_lanes_up = lanes_up;
        }
    }
}
