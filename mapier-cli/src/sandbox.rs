//! `mapier sandbox`: the three stand-in servers.

mod line;
mod trigger;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mapier_sandbox::dual::DualSandbox;
use mapier_sandbox::metasys::{Metasys, Version};
use mapier_sandbox::{API_KEY, CONVERSATION, Ids, Listen, Plan, Refusal, Sandbox, Settings};
use tokio::time::sleep;

use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::text::{BOLD, DIM};
use crate::output::{Line, Object, Output, Text};

const EXAMPLES: &str = "\
Examples:
  mapier sandbox --port 8787
  mapier sandbox --max-age 10s --fail 5 --lose-replies 5 --inbound-every 2s
  mapier sandbox --line-rate 1 --outage away --outage-after 1m --outage-for 10m
  MAPIER_BASE_URL=http://127.0.0.1:8787 mapier sandbox trigger 'Is anybody there?'";

/// How often the Metasys values and the watched resource change.
const TICK: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
    /// Mapier's port; the route for `watch` and Metasys take the next two [default: free ones]
    #[arg(long, value_parser = clap::value_parser!(u16).range(..=65533))]
    port: Option<u16>,
    /// Serve Mapier over HTTPS, and write its test authority's certificate to this file
    #[arg(long, value_name = "CA_FILE")]
    tls: Option<PathBuf>,
    /// Make an inbound message this often
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    inbound_every: Option<Duration>,
    /// Follow each message that succeeds with a receipt
    #[arg(long)]
    receipts: bool,
    #[command(flatten)]
    line: line::Args,
    #[command(flatten)]
    streams: StreamFaults,
    #[command(flatten)]
    commands: CommandFaults,
}

#[derive(Debug, clap::Subcommand)]
enum Subcommand {
    /// Make an inbound message in a sandbox that is running
    Trigger(trigger::Args),
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Faults of the stream")]
struct StreamFaults {
    /// End each stream at this age
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    max_age: Option<Duration>,
    /// Cut the oldest stream this often
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    drop_every: Option<Duration>,
    /// Take this long to open a stream
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_zero)]
    open_delay: Option<Duration>,
    /// Answer 429 when this many streams are open
    #[arg(long, value_name = "N")]
    max_streams: Option<usize>,
    /// Answer 429 with Retry-After when this many streams have opened within a minute
    #[arg(long, value_name = "N")]
    stream_budget: Option<u32>,
    /// Send a heartbeat this often [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    heartbeat: Option<Duration>,
    /// Which frames carry an id
    #[arg(long, default_value = "all", value_parser = ids())]
    ids: Ids,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Faults of commands")]
struct CommandFaults {
    /// Take this long to answer a POST
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_zero)]
    reply_delay: Option<Duration>,
    /// Take this long to settle a command that the line has sent
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_zero)]
    settle_delay: Option<Duration>,
    /// Settle commands with this status, where no other fault applies
    #[arg(long, default_value = "succeeded")]
    status: String,
    /// Settle this share of commands as failed
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    fail: u8,
    /// Settle this share as ambiguous
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    ambiguous: u8,
    /// Settle this share without a frame
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    lose_frames: u8,
    /// Queue this share, then hang up without a reply
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    lose_replies: u8,
    /// Answer this share with 429, and Retry-After of 1 second
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    rate_limit: u8,
    /// Seed for choosing which commands meet a fault
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn ids() -> impl TypedValueParser<Value = Ids> {
    PossibleValuesParser::new(["all", "some", "none"])
        .try_map(|name| serde_json::from_value(name.into()))
}

pub(crate) async fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    if let Some(Subcommand::Trigger(args)) = args.subcommand {
        return trigger::run(args, output).await;
    }
    let first_port = args.port.filter(|port| *port != 0);
    let listen = |offset| Listen::default().port(first_port.map_or(0, |port| port + offset));
    let cannot_listen = "cannot listen; choose a --port that is free, with the two after it";
    let mapier = Sandbox::start_with(listen(0).tls(args.tls.is_some()), args.settings()?)
        .await
        .context(cannot_listen)?;
    let dual = DualSandbox::start(listen(1)).await.context(cannot_listen)?;
    let metasys = Metasys::builder(Version::V6).listen(listen(2));
    let metasys = metasys.start().await.context(cannot_listen)?;
    if let Some((path, pem)) = args.tls.as_ref().zip(mapier.server().ca_pem()) {
        std::fs::write(path, pem).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let addresses = Addresses {
        mapier: mapier.url(),
        watch: dual.url(),
        metasys: metasys.url(),
        ca_file: args.tls,
    };
    output.emit(&addresses).await;

    dual.keep_changing(TICK);
    let mut messages = (1_u64..).map(|number| format!("Message {number} from the sandbox"));
    tokio::join!(
        every(Some(TICK), || metasys.tick()),
        every(Some(10 * TICK), || _ = metasys.raise_alarm()),
        args.line.run_outage(&mapier),
        every(args.streams.drop_every, || _ = mapier.drop_stream()),
        every(args.inbound_every, || {
            mapier.inbound(CONVERSATION, &messages.next().unwrap_or_default());
        }),
    )
    .0
}

async fn every(period: Option<Duration>, mut act: impl FnMut()) -> anyhow::Result<Exit> {
    loop {
        sleep(period.unwrap_or(Duration::MAX)).await;
        act();
    }
}

impl Args {
    fn settings(&self) -> Result<Settings, Usage> {
        let (streams, commands) = (&self.streams, &self.commands);
        let mut settings = Settings::default();
        settings.api_keys.clear();
        settings.receipts = self.receipts;
        settings.ids = streams.ids;
        settings.max_age = streams.max_age;
        settings.max_streams = streams.max_streams;
        settings.open_delay = streams.open_delay.unwrap_or(settings.open_delay);
        settings.settle_delay = commands.settle_delay.unwrap_or(settings.settle_delay);
        settings.reply_delay = commands.reply_delay.unwrap_or(settings.reply_delay);
        settings.stream_budget = streams.stream_budget;
        settings.heartbeat = streams.heartbeat.or(settings.heartbeat);
        self.line.apply(&mut settings);
        settings.seed = commands.seed;
        settings.mix = commands.mix()?;
        Ok(settings)
    }
}

impl CommandFaults {
    fn mix(&self) -> Result<Vec<(u32, Plan)>, Usage> {
        let usual = Plan::settle(&self.status);
        let limited = Plan::refuse(Refusal::new(429).retry_after(1));
        let mut mix = vec![
            (self.fail.into(), Plan::settle("failed")),
            (self.ambiguous.into(), Plan::settle("ambiguous")),
            (self.lose_frames.into(), usual.clone().lose_frame()),
            (self.lose_replies.into(), usual.clone().lose_reply()),
            (self.rate_limit.into(), limited),
        ];
        let faulty: u32 = mix.iter().map(|(share, _)| share).sum();
        let too_many = || {
            Usage(format!(
                "the faults add up to {faulty}%, which is over 100%"
            ))
        };
        mix.push((100_u32.checked_sub(faulty).ok_or_else(too_many)?, usual));
        Ok(mix)
    }
}

struct Addresses {
    mapier: String,
    watch: String,
    metasys: String,
    ca_file: Option<PathBuf>,
}

impl Line for Addresses {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("url", &self.mapier)
            .string("watchUrl", &self.watch)
            .string("metasysUrl", &self.metasys);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain("The sandbox runs at ")
            .styled(BOLD, &self.mapier)
            .plain(" until Ctrl-C, and takes any API key. In another terminal:")
            .newline();
        let mut line = |command: &str| _ = text.newline().styled(DIM, "  ").plain(command);
        line(&format!(
            "export MAPIER_BASE_URL={} MAPIER_API_KEY={API_KEY}",
            self.mapier
        ));
        if let Some(file) = &self.ca_file {
            line(&format!("export SSL_CERT_FILE={}", file.display()));
        }
        line(&format!("mapier send --conversation {CONVERSATION} Hello"));
        line("mapier listen");
        line("mapier sandbox trigger 'Is anybody there?'");
        line(&format!("mapier watch {} --version /version", self.watch));
        line(&format!(
            "export METASYS_USERNAME={} METASYS_PASSWORD={}",
            Metasys::USERNAME,
            Metasys::PASSWORD
        ));
        line(&format!(
            "mapier metasys watch --base-url {} {CONVERSATION}",
            self.metasys
        ));
    }
}
