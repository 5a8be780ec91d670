//! `mapier demo`: two clients on one sandbox that keeps dropping their connections.

mod report;

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use mapier_commands::{Account, Client, Command, Event, Events, Frame, Ledger, Outcome, Verdict};
use mapier_sandbox::{API_KEY, CONVERSATION, Listen, Plan, Sandbox, Settings};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::exit::Exit;
use crate::output::{Output, note};
use crate::verdicts::Tally;
use report::{ClientResults, Report};

/// How many commands each client sends, and how many messages come in meanwhile.
const COMMANDS: u32 = 300;
const SEND_INTERVAL: Duration = Duration::from_millis(45);
/// Longer than the 5 s after which a connection counts as healthy and the second lane has connected.
const MAX_AGE: Duration = Duration::from_secs(6);
const OPEN_DELAY: Duration = Duration::from_millis(300);
const SETTLE_DELAY: Duration = Duration::from_millis(400);
/// Shorter than the default six minutes, so that a lost settlement does not hold up the demo.
const TIMEOUT: Duration = Duration::from_millis(2500);

pub(crate) async fn run(output: &Output) -> anyhow::Result<Exit> {
    let sandbox = Sandbox::start_with(Listen::default(), sandbox_settings()).await?;
    note::info(format_args!(
        "Two clients each send {COMMANDS} messages to a sandbox that ends every connection after {} s.",
        MAX_AGE.as_secs()
    ));
    let started = Instant::now();
    let (two_lanes, one_lane) = tokio::try_join!(
        DemoClient::connect(&sandbox, 2, started),
        DemoClient::connect(&sandbox, 1, started),
    )?;

    let progress = note::progress(COMMANDS.into());
    let first = Instant::now();
    let inbound = async {
        for number in 0..COMMANDS {
            sleep_until(first + SEND_INTERVAL * number).await;
            sandbox.inbound(CONVERSATION, &format!("Reply {number}"));
            progress.inc(1);
        }
        progress.set_message("waiting for the last verdicts");
        Ok(())
    };
    let (two_lane_outcomes, one_lane_outcomes, ()) =
        tokio::try_join!(two_lanes.send(first), one_lane.send(first), inbound)?;
    // The truth about a command is known only once it has settled.
    sandbox.wait_until(|all| all.settled == all.queued).await;
    progress.finish_and_clear();

    let report = Report {
        length: started.elapsed(),
        clients: [
            two_lanes.results(&two_lane_outcomes, &sandbox).await?,
            one_lane.results(&one_lane_outcomes, &sandbox).await?,
        ],
    };
    output.emit(&report).await;
    ensure!(
        report.passed(),
        "a verdict was false or a message went out twice, which is a bug in mapier"
    );
    Ok(Exit::Done)
}

fn sandbox_settings() -> Settings {
    let mut settings = Settings::default();
    settings.max_age = Some(MAX_AGE);
    settings.open_delay = OPEN_DELAY;
    settings.settle_delay = SETTLE_DELAY;
    settings.mix = vec![
        (87, Plan::succeed()),
        (3, Plan::succeed().lose_reply()),
        (3, Plan::succeed().before_reply()),
        (3, Plan::settle("failed")),
        (2, Plan::settle("expired")),
        (2, Plan::settle("ambiguous")),
    ];
    settings
}

struct DemoClient {
    lanes: usize,
    client: Client,
    received: JoinHandle<Received>,
}

/// What a client received on its stream.
#[derive(Default)]
struct Received {
    /// How often each inbound message came.
    messages: HashMap<String, u32>,
    /// For each lane, the times when it was up.
    up: Vec<Vec<Range<Duration>>>,
    drops: u32,
}

impl DemoClient {
    async fn connect(sandbox: &Sandbox, lanes: usize, started: Instant) -> anyhow::Result<Self> {
        let account = Account::new(&sandbox.url(), API_KEY)?;
        let mut builder = Client::builder(account, Ledger::memory())
            .lanes(lanes)
            .timeout(TIMEOUT);
        let received = tokio::spawn(receive(builder.events(), lanes, started));
        let client = builder.connect().await?;
        client.ready().await?;
        Ok(Self {
            lanes,
            client,
            received,
        })
    }

    async fn send(&self, first: Instant) -> anyhow::Result<Vec<Outcome>> {
        try_join_all((0..COMMANDS).map(async |number| {
            sleep_until(first + SEND_INTERVAL * number).await;
            // The text is the key too, so that the sandbox also shows a message sent under two keys.
            let key = format!("{} lanes, message {number}", self.lanes);
            let command = Command::text(format!("conversation-{number}"), &key);
            Ok(self.client.send(&key, command).await?.settled().await?)
        }))
        .await
    }

    /// Compares each verdict with what the sandbox really did.
    async fn results(
        self,
        outcomes: &[Outcome],
        sandbox: &Sandbox,
    ) -> anyhow::Result<ClientResults> {
        self.client.shutdown(Duration::ZERO).await?;
        let received = self.received.await.context("the listener failed")?;
        let mut results = ClientResults {
            verdicts: Tally::default(),
            lost_settlements: 0,
            false_verdicts: 0,
            sent_twice: 0,
            lost_messages: COMMANDS as usize - received.messages.len(),
            doubled_messages: received.messages.values().filter(|n| **n > 1).count(),
            drops: received.drops,
            lanes: received.up,
        };
        for outcome in outcomes {
            let sent = sandbox.sent_with_text(outcome.key());
            let is_true = match outcome.verdict() {
                Verdict::Done => sent > 0,
                Verdict::NotDone => sent == 0,
                Verdict::Unknown => true,
            };
            let is_lost = outcome.verdict() == Verdict::Unknown && outcome.settlement().is_none();
            results.verdicts.add(outcome.verdict());
            results.lost_settlements += usize::from(is_lost);
            results.false_verdicts += usize::from(!is_true);
            results.sent_twice += usize::from(sent > 1);
        }
        Ok(results)
    }
}

async fn receive(mut events: Events, lanes: usize, started: Instant) -> Received {
    let mut received = Received {
        up: vec![Vec::new(); lanes],
        ..Received::default()
    };
    while let Some(event) = events.next().await {
        match event {
            Event::Frame { frame, .. } => {
                if let Frame::Message(message) = &*frame {
                    let id = message.external_id().unwrap_or_default();
                    *received.messages.entry(id.to_owned()).or_default() += 1;
                }
            }
            Event::LaneUp { lane, .. } => received.up[lane].push(started.elapsed()..Duration::MAX),
            Event::LaneDown { lane, .. } => {
                if let Some(span) = received.up[lane]
                    .last_mut()
                    .filter(|s| s.end == Duration::MAX)
                {
                    span.end = started.elapsed();
                    received.drops += 1;
                }
            }
            _ => {}
        }
    }
    received
}
