//! `mapier metasys`.

mod checkpoint_file;
mod lines;
mod notes;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use metasys_stream::{
    Activities, Checkpoint, Error, Event, MetasysStream, Point, Subject, Timeouts,
};
use tokio::time::{MissedTickBehavior, interval};

use self::checkpoint_file::CheckpointFile;
use self::lines::{AlarmLine, UpdateLine};
use self::notes::Subjects;
use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::{Output, note};
use crate::request::Security;
use crate::stop::Stop;

/// After a crash, the lines of at most this long are printed again.
const SAVE_EVERY: Duration = Duration::from_secs(1);

const WATCH_HELP: &str = "\
Environment:
  METASYS_USERNAME, METASYS_PASSWORD  An account whose access type is API

Examples:
  mapier metasys watch --base-url https://site.example/api/v6 OBJECT_ID OTHER_ID:highLimit
  mapier metasys watch --base-url https://10.0.0.5/api/v4 --pin site.pem OBJECT_ID | jq .data.item
  mapier metasys watch --base-url https://site.example/api/v6 --alarms --checkpoint site.json";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print each value update of some attributes, and alarms
    #[command(after_help = WATCH_HELP)]
    Watch(Watch),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Watch {
    /// The site's API, ending in /api/v4, /api/v5 or /api/v6
    #[arg(long, value_name = "URL")]
    base_url: String,

    #[arg(
        required_unless_present = "alarms",
        value_name = "OBJECT[:ATTRIBUTE]",
        help = "An object's id, and an attribute [default: presentValue]"
    )]
    points: Vec<Point>,

    /// Also print each alarm when it is raised, acknowledged, annotated or discarded
    #[arg(long)]
    alarms: bool,

    /// Keep the position in the stream in this file, and go on from there after a restart
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,

    /// Resume the stream after this long without a byte [default: 75s]
    #[arg(long, value_name = "D", value_parser = duration::parse)]
    idle_timeout: Option<Duration>,

    #[command(flatten)]
    security: Security,
}

pub(crate) async fn run(
    Command::Watch(args): Command,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let file = (args.checkpoint.as_ref())
        .map(|path| CheckpointFile::open(path, &args.base_url))
        .transpose()?;
    let checkpoint = file.as_ref().map(|file| file.checkpoint().clone());
    let Some(stream) = stop
        .unless_requested(Box::pin(connect(&args, checkpoint.unwrap_or_default())))
        .await
    else {
        return Ok(Exit::Done);
    };
    let mut watcher = Watcher {
        stream: stream?,
        subjects: Subjects::new(),
        file,
        output,
    };
    watcher.subscribe(args);
    let ended = stop.unless_requested(watcher.print_events()).await;
    let saved = watcher.save_checkpoint().await;
    ended.transpose()?;
    saved.map(|()| Exit::Done)
}

struct Watcher<'a> {
    stream: MetasysStream,
    subjects: Subjects,
    file: Option<CheckpointFile>,
    output: &'a Output,
}

impl Watcher<'_> {
    /// Subscribes to what the command line names, and ends the checkpoint's other subscriptions.
    fn subscribe(&mut self, args: Watch) {
        let resumed = self.stream.subscriptions();
        if !resumed.is_empty() {
            note::info("going on from the checkpoint");
        }
        let alarms = args.alarms.then(|| Activities::alarms().into());
        for subject in args.points.into_iter().map(Subject::from).chain(alarms) {
            (self.subjects).insert(self.stream.subscribe(subject.clone()), subject);
        }
        for (handle, subject) in resumed {
            if !self.subjects.contains_key(&handle) {
                note::info(format_args!("no longer watching {subject}"));
                self.stream.unsubscribe(handle);
            }
        }
    }

    /// Runs until an error. Whenever it waits, each event that it has taken is with the output.
    async fn print_events(&mut self) -> anyhow::Result<()> {
        let mut saves = interval(SAVE_EVERY);
        saves.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let event = tokio::select! {
                biased;
                _ = saves.tick(), if self.file.is_some() => {
                    self.save_checkpoint().await?;
                    continue;
                }
                event = self.stream.next() => event?,
            };
            match &event {
                Event::Update(update) => {
                    let line = UpdateLine("object.values.update", update);
                    self.output.emit(&line).await;
                }
                Event::Notification(update) => {
                    let line = UpdateLine("object.values.notification", update);
                    self.output.emit(&line).await;
                }
                Event::Activity(alarm) if !alarm.subscriptions.is_empty() => {
                    self.output.emit(&AlarmLine(alarm)).await;
                }
                // A later run fetches missed alarms only if the file shows that they were watched.
                Event::Subscribed(_) => self.save_checkpoint().await?,
                Event::Refused { subscription, .. } => _ = self.subjects.remove(subscription),
                _ => {}
            }
            notes::report(&event, &self.subjects);
            ensure!(
                !self.subjects.is_empty(),
                "the server refused every subscription; check the ids, the attributes and the \
                 account's permissions"
            );
        }
    }

    /// Saves the position in the stream once every line up to it is written. If standard output has
    /// failed, the earlier checkpoint stays, and the next run prints the lost lines.
    async fn save_checkpoint(&mut self) -> anyhow::Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        self.output.flush().await;
        if self.output.has_failed() {
            return Ok(());
        }
        file.save(self.stream.checkpoint())
    }
}

async fn connect(args: &Watch, checkpoint: Checkpoint) -> anyhow::Result<MetasysStream> {
    let setting = |name| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.with_context(|| format!("{name} is not set; set it for an account of type API"))
    };
    let (username, password) = (setting("METASYS_USERNAME")?, setting("METASYS_PASSWORD")?);
    let mut timeouts = Timeouts::default();
    timeouts.values = args.idle_timeout.unwrap_or(timeouts.values);
    let builder = MetasysStream::builder(&args.base_url, username, password)
        .connector(args.security.connector()?)
        .timeouts(timeouts)
        .resume(checkpoint);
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
