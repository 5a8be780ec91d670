//! `mapier metasys`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use metasys_stream::{
    Error, Event, Gap, MetasysStream, Point, Subscription, Timeouts, Timestamp, Update,
};

use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::text::{BAD, DIM, NAME};
use crate::output::{EventLine, Line, Object, Output, Text, note};
use crate::request::Security;

const WATCH_HELP: &str = "\
Environment:
  METASYS_USERNAME, METASYS_PASSWORD  An account whose access type is API

Examples:
  mapier metasys watch --base-url https://site.example/api/v6 OBJECT_ID OTHER_ID:highLimit
  mapier metasys watch --base-url https://10.0.0.5/api/v4 --pin site.pem OBJECT_ID | jq .data.item";

type Points = HashMap<Subscription, Point>;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print each value update of some attributes
    #[command(after_help = WATCH_HELP)]
    Watch(Watch),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Watch {
    /// The site's API, ending in /api/v4, /api/v5 or /api/v6
    #[arg(long, value_name = "URL")]
    base_url: String,

    #[arg(
        required = true,
        value_name = "OBJECT[:ATTRIBUTE]",
        help = "An object's id, and an attribute [default: presentValue]"
    )]
    points: Vec<Point>,

    /// Resume the stream after this long without a byte [default: 75s]
    #[arg(long, value_name = "D", value_parser = duration::parse)]
    idle_timeout: Option<Duration>,

    #[command(flatten)]
    security: Security,
}

pub(crate) async fn run(Command::Watch(args): Command, output: &Output) -> anyhow::Result<Exit> {
    let mut stream = connect(&args).await?;
    let mut points: Points = (args.points.into_iter())
        .map(|point| (stream.subscribe(point.clone()), point))
        .collect();
    loop {
        match stream.next().await? {
            Event::Update(update) => {
                output
                    .emit(&UpdateLine("object.values.update", &update))
                    .await;
            }
            Event::Notification(update) => {
                output
                    .emit(&UpdateLine("object.values.notification", &update))
                    .await;
            }
            Event::Refused {
                subscription,
                subject,
                cause,
                ..
            } => {
                note::warning(format_args!("{subject} is not watched: {cause}"));
                points.remove(&subscription);
                if points.is_empty() {
                    bail!("the server refused every point; check their ids and attributes");
                }
            }
            event => tell(&event, &points),
        }
    }
}

async fn connect(args: &Watch) -> anyhow::Result<MetasysStream> {
    let setting = |name| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.with_context(|| format!("{name} is not set; set it for an account of type API"))
    };
    let (username, password) = (setting("METASYS_USERNAME")?, setting("METASYS_PASSWORD")?);
    let mut timeouts = Timeouts::default();
    timeouts.values = args.idle_timeout.unwrap_or(timeouts.values);
    let builder = MetasysStream::builder(&args.base_url, username, password)
        .connector(args.security.connector()?)
        .timeouts(timeouts);
    builder.connect().await.map_err(|error| match &error {
        Error::BaseUrl(_) => Usage(error.to_string()).into(),
        Error::Config(error) => error.clone().into(),
        Error::PasswordRefused => {
            anyhow::Error::new(error).context("METASYS_USERNAME or METASYS_PASSWORD is wrong")
        }
        Error::Login(failure) if failure.is_certificate() => anyhow::Error::new(error)
            .context("a private site needs its CA in --cacert, or its certificate in --pin"),
        _ => error.into(),
    })
}

/// Tells of an event that is no result.
fn tell(event: &Event, points: &Points) {
    match event {
        Event::Subscribed(some) => note::info(format_args!(
            "watching {} from {:.3}",
            name(some, points),
            Timestamp::now()
        )),
        Event::Disconnected {
            cause, retry_in, ..
        } => {
            note::info(format_args!(
                "{cause}; resuming in {}",
                duration::show(*retry_in)
            ));
        }
        Event::Gap(Gap { from, .. }) => note::warning(format_args!(
            "gap: the server lost the stream, and with it the changes from {from:.3} \
             until each point is watched again"
        )),
        Event::Silent(some) => note::warning(format_args!(
            "nothing came for {}, so changes may be lost; subscribing again",
            name(some, points)
        )),
        Event::Delayed {
            subscriptions,
            cause,
            retry_in,
            ..
        } => note::warning(format_args!(
            "cannot watch {} yet: {cause}; trying again in {}",
            name(subscriptions, points),
            duration::show(*retry_in)
        )),
        Event::Unknown(unknown) => {
            if let Some(problem) = &unknown.problem {
                note::warning(format_args!(
                    "an event cannot be read, and is skipped: {problem}"
                ));
            }
        }
        _ => {}
    }
}

/// The one point, or how many there are.
fn name(some: &[Subscription], points: &Points) -> String {
    match some {
        [only] if points.contains_key(only) => points[only].to_string(),
        _ => format!("{} points", some.len()),
    }
}

/// An event's name, and one update of it.
struct UpdateLine<'a>(&'static str, &'a Update);

impl Line for UpdateLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let Self(event, update) = *self;
        let (id, data) = (update.event_id(), update.json());
        EventLine { event, id, data }.json(object);
    }

    fn text(&self, text: &mut Text<'_>) {
        let update = self.1;
        text.styled(NAME, update.item_reference().unwrap_or(update.object_id()));
        for reading in update.readings() {
            text.styled(DIM, format_args!("  {} = ", reading.attribute))
                .plain(reading.value);
            let doubt = reading.reliability.filter(|r| !r.ends_with(".reliable"));
            for trouble in [doubt, reading.error].into_iter().flatten() {
                text.plain(" ").styled(BAD, trouble);
            }
        }
    }
}
