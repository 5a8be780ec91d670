//! The three servers, their traffic and their faults.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use mapier_sandbox::dual::{Delivery, DualSandbox};
use mapier_sandbox::metasys::{Metasys, Route, Version};
use mapier_sandbox::{
    CONVERSATION, Ids, Line, Listen, Plan, Refusal, Sandbox, Settings, SseStream,
};

use crate::nginx::Nginx;
use crate::report::OBJECT;

const TICK: Duration = Duration::from_millis(50);
const TICKS_BETWEEN_FAULTS: std::ops::Range<u32> = 40..160;
/// Two lanes for each of two workers and a listener.
const STREAMS: usize = 6;

pub(crate) struct Servers {
    pub(crate) mapier: Sandbox,
    pub(crate) started: Timestamp,
    route: DualSandbox,
    metasys: Metasys,
    random: fastrand::Rng,
    /// Each inbound message's id, and when it was sent.
    pub(crate) inbound: Vec<(String, Timestamp)>,
    /// The dual-mode route's version, which is also the Metasys object's value.
    pub(crate) version: u64,
    pub(crate) faults: BTreeMap<&'static str, usize>,
}

impl Servers {
    pub(crate) async fn start(seed: u64) -> Result<Self> {
        let mut settings = Settings::default();
        (settings.seed, settings.ids, settings.max_age) =
            (seed, Ids::Some, Some(Duration::from_secs(90)));
        (settings.line_rate, settings.stream_budget) = (Some(100.0), Some(40));
        // Shorter than some faults, so that commands expire.
        settings.expire_after = Duration::from_secs(5);
        settings.mix = vec![
            (900, Plan::succeed()),
            (20, Plan::succeed().before_reply()),
            (20, Plan::succeed().lose_reply()),
            (10, Plan::lose_request()),
            (10, Plan::succeed().lose_frame()),
            (15, Plan::settle("failed").error_code("outbound_paused")),
            (15, Plan::settle("ambiguous")),
            (4, Plan::refuse(Refusal::new(503))),
            (4, Plan::refuse(Refusal::new(422))),
            (2, Plan::refuse(Refusal::new(429).retry_after(1))),
        ];
        Ok(Self {
            mapier: Sandbox::start_with(Listen::default(), settings).await?,
            started: Timestamp::now(),
            route: DualSandbox::start(Listen::default()).await?,
            metasys: Metasys::builder(Version::V6)
                .token_lifetime(Duration::from_secs(60))
                .start()
                .await?,
            random: fastrand::Rng::with_seed(seed),
            inbound: Vec::new(),
            version: 0,
            faults: BTreeMap::new(),
        })
    }

    pub(crate) fn urls(&self) -> [String; 3] {
        [self.mapier.url(), self.route.url(), self.metasys.url()]
    }

    /// Makes traffic on all three servers, with a fault every few seconds, and ends with none in force.
    pub(crate) async fn run_with_faults(&mut self, length: Duration, nginx: Option<&Nginx>) {
        let end = tokio::time::Instant::now() + length;
        // Wait for every client to connect, since earlier events would count as lost.
        self.mapier
            .wait_until(|stats| stats.streams_open >= STREAMS)
            .await;
        while self.metasys.count(Route::Attribute) + self.metasys.count(Route::Batch) == 0 {
            tokio::time::sleep(TICK).await;
        }
        let mut ticks = tokio::time::interval(TICK);
        while tokio::time::Instant::now() < end {
            let fault = self.inject_fault(nginx);
            *self.faults.entry(fault).or_default() += 1;
            for _ in 0..self.random.u32(TICKS_BETWEEN_FAULTS) {
                ticks.tick().await;
                self.make_traffic();
            }
            self.refuse_everything(None);
            self.set_line(Line::Online);
        }
    }

    fn make_traffic(&mut self) {
        let sent = Timestamp::now();
        self.inbound
            .push((self.mapier.inbound(CONVERSATION, "hello"), sent));
        let delivery = match self.random.u8(..20) {
            0 => Delivery::Lost,
            1 => Delivery::Late,
            2 => Delivery::Repeated,
            _ => Delivery::Prompt,
        };
        self.version = self.route.change("tick", self.version, delivery);
        self.metasys.set_value(OBJECT, "presentValue", self.version);
    }

    fn inject_fault(&mut self, nginx: Option<&Nginx>) -> &'static str {
        let streams = self
            .random
            .choice(self.mapier.streams())
            .into_iter()
            .chain(self.route.streams());
        match self.random.u8(..23) {
            0..10 => {
                streams.for_each(|stream| SseStream::cut(&stream));
                self.metasys.drop_connections();
                "drops"
            }
            10..12 => {
                streams.for_each(|stream| SseStream::stall(&stream));
                self.metasys.stall_connections();
                "stalls"
            }
            12..15 => {
                self.mapier
                    .refuse_next_streams([Refusal::new(429).retry_after(2)]);
                self.mapier.drop_stream();
                "429s"
            }
            15 => {
                self.metasys.forget_streams();
                "lost Metasys streams"
            }
            16..18 => {
                self.metasys.revoke_tokens();
                "revoked tokens"
            }
            18 => {
                self.set_line(Line::Offline);
                "times offline"
            }
            19 => {
                self.set_line(Line::Paused);
                "pauses of the line"
            }
            20 => {
                self.set_line(Line::Away);
                "times away"
            }
            _ => {
                self.refuse_everything(Some(503));
                for server in [
                    self.mapier.server(),
                    self.route.server(),
                    self.metasys.server(),
                ] {
                    server.cut_sockets();
                }
                nginx.inspect(|nginx| nginx.reload());
                "outages"
            }
        }
    }

    fn set_line(&self, line: Line) {
        self.mapier.configure(|settings| settings.line = line);
    }

    fn refuse_everything(&self, status: Option<u16>) {
        self.mapier.configure(|settings| {
            (settings.refuse_streams, settings.refuse_commands) =
                (status.map(Refusal::new), status.map(Refusal::new));
        });
        self.route
            .set_faults(|faults| (faults.stream_status, faults.poll_status) = (status, status));
    }
}
