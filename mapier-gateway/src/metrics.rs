//! What `/metrics` shows. The recorder is the gateway's own, so an application's global one is left alone.

use mapier_commands::{Activity, Backlog, Health, LogEntry, Timestamp, Verdict};
use metrics::{
    counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
    with_local_recorder,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

const EVENTS: &str = "mapier_events_total";
const VERDICTS: &str = "mapier_verdicts_total";
const GAPS: &str = "mapier_gaps_total";
const GAP_TIME: &str = "mapier_gap_milliseconds_total";
const SETTLEMENT_TIME: &str = "mapier_settlement_seconds";

/// Up to Mapier's longest deadline for dispatch.
const SETTLEMENT_BUCKETS: [f64; 11] = [0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 300.];

pub(crate) struct Metrics(PrometheusRecorder);

impl Metrics {
    pub(crate) fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&SETTLEMENT_BUCKETS);
        let recorder = builder.expect("there are buckets").build_recorder();
        with_local_recorder(&recorder, || {
            describe_counter!(EVENTS, "Events of Mapier's stream in the log.");
            describe_counter!(VERDICTS, "Verdicts in the log.");
            describe_counter!(GAPS, "Gaps in the log.");
            describe_counter!(GAP_TIME, "The length of those gaps.");
            describe_histogram!(
                SETTLEMENT_TIME,
                "The time from Mapier's 202 to the settlement."
            );
            // Prometheus's `increase` misses the first increment of a series that did not start at zero.
            for name in [EVENTS, GAPS, GAP_TIME] {
                counter!(name).increment(0);
            }
            for verdict in [Verdict::Done, Verdict::NotDone, Verdict::Unknown] {
                counter!(VERDICTS, "verdict" => verdict.as_str()).increment(0);
            }
        });
        Self(recorder)
    }

    pub(crate) fn count(&self, entries: &[LogEntry]) {
        let between = |from: Timestamp, to: Timestamp| to.duration_since(from).unsigned_abs();
        with_local_recorder(&self.0, || {
            let events = counter!(EVENTS);
            for entry in entries {
                match &entry.activity {
                    Activity::Event(_) => events.increment(1),
                    Activity::Verdict(entry) => {
                        let verdict = entry.verdict().unwrap_or(Verdict::Unknown);
                        counter!(VERDICTS, "verdict" => verdict.as_str()).increment(1);
                        let times = entry.queued_at().zip(entry.closed_at());
                        if let Some((queued, closed)) = times.filter(|_| entry.reason().is_none()) {
                            histogram!(SETTLEMENT_TIME).record(between(queued, closed));
                        }
                    }
                    Activity::Gap(gap) => {
                        let length = between(gap.from, gap.to).as_millis();
                        counter!(GAPS).increment(1);
                        counter!(GAP_TIME).increment(length.try_into().unwrap_or_default());
                    }
                }
            }
        });
        // Without this, the recorder keeps every histogram sample until the next scrape.
        self.0.handle().run_upkeep();
    }

    /// `backlog` is `None` if the ledger did not answer. Its gauges then keep their last values.
    #[expect(clippy::cast_precision_loss, reason = "a gauge is a float")]
    pub(crate) fn render(
        &self,
        health: &Health,
        backlog: Option<Backlog>,
        streams: usize,
    ) -> String {
        let set = |name: &'static str, help: &'static str, value: f64| {
            describe_gauge!(name, help);
            gauge!(name).set(value);
        };
        with_local_recorder(&self.0, || {
            set(
                "mapier_lanes_up",
                "This gateway's open connections to Mapier's stream.",
                health.lanes_up as f64,
            );
            set(
                "mapier_heard",
                "1 if this gateway or a listener has a lane up.",
                health.is_heard.into(),
            );
            set(
                "mapier_paused",
                "1 while sending is paused.",
                health.paused.is_some().into(),
            );
            set(
                "mapier_window",
                "How many commands may be under way.",
                health.window as f64,
            );
            set(
                "mapier_streams",
                "This gateway's open streams and waits.",
                streams as f64,
            );
            set(
                "mapier_ledger_up",
                "1 if the ledger answered this scrape.",
                backlog.is_some().into(),
            );
            if let Some(backlog) = backlog {
                set(
                    "mapier_waiting",
                    "Commands that have not left.",
                    backlog.waiting as f64,
                );
                set(
                    "mapier_under_way",
                    "Commands that are attempted or queued.",
                    backlog.under_way as f64,
                );
                set(
                    "mapier_oldest_wait_seconds",
                    "The longest that a waiting command has been due.",
                    backlog.oldest_wait.as_secs_f64(),
                );
                set(
                    "mapier_webhook_backlog",
                    "Webhooks that are still to be delivered.",
                    backlog.activity as f64,
                );
            }
        });
        self.0.handle().render()
    }
}
