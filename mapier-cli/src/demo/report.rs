//! The demo's summary: a timeline of the lanes, and what each client lost.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::COMMANDS;
use crate::output::text::{BAD, BOLD, DIM, GOOD};
use crate::output::{Line, Object, Text};
use crate::verdicts::Tally;

/// The timeline's width. With its labels it fits a terminal of 80 columns.
const WIDTH: u32 = 60;
const CLIENT_NAMES: [&str; 2] = ["two lanes", "one lane"];

/// A row of the table: its label, and the function that gives a client's value.
type TableRow<T> = (&'static str, fn(&ClientResults) -> T);

pub(super) struct Report {
    pub(super) length: Duration,
    /// The default client's, then the one-lane client's.
    pub(super) clients: [ClientResults; 2],
}

pub(super) struct ClientResults {
    pub(super) verdicts: Tally,
    pub(super) lost_settlements: usize,
    pub(super) false_verdicts: usize,
    pub(super) sent_twice: usize,
    pub(super) lost_messages: usize,
    pub(super) doubled_messages: usize,
    pub(super) drops: u32,
    /// For each lane, the times when it was up.
    pub(super) lanes: Vec<Vec<Range<Duration>>>,
}

impl Report {
    pub(super) fn passed(&self) -> bool {
        let faults = |results: &ClientResults| results.false_verdicts + results.sent_twice;
        self.clients.iter().all(|results| faults(results) == 0)
    }

    /// A lane's line: a column is filled only if the lane was up for all of it.
    fn timeline(&self, up: &[Range<Duration>]) -> String {
        let step = self.length / WIDTH;
        let covers = |span: &Range<_>, at| span.start <= step * at && step * (at + 1) <= span.end;
        (0..WIDTH)
            .map(|at| up.iter().any(|span| covers(span, at)))
            .map(|is_up| if is_up { '━' } else { ' ' })
            .collect()
    }

    fn results_json(&self, results: &ClientResults) -> Value {
        json!({
            "done": results.verdicts.done,
            "notDone": results.verdicts.not_done,
            "unknown": results.verdicts.unknown,
            "lostSettlements": results.lost_settlements,
            "falseVerdicts": results.false_verdicts,
            "sentTwice": results.sent_twice,
            "lostMessages": results.lost_messages,
            "doubledMessages": results.doubled_messages,
            "drops": results.drops,
            "timeline": results.lanes.iter().map(|up| self.timeline(up)).collect::<Vec<_>>(),
        })
    }
}

impl Line for Report {
    fn json(&self, object: &mut Object<'_>) {
        object
            .value("passed", &self.passed())
            .value("commands", &COMMANDS)
            .value("twoLanes", &self.results_json(&self.clients[0]))
            .value("oneLane", &self.results_json(&self.clients[1]));
    }

    fn text(&self, text: &mut Text<'_>) {
        let end = format!("{} s", self.length.as_secs());
        text.newline().styled(
            DIM,
            format_args!("{:14}{:<50}{end:>10}", "connected", "0 s"),
        );
        for (name, results) in CLIENT_NAMES.into_iter().zip(&self.clients) {
            for (lane, up) in results.lanes.iter().enumerate() {
                let label = if lane == 0 { name } else { "" };
                text.newline()
                    .styled(BOLD, format_args!("{label:14}"))
                    .styled(GOOD, self.timeline(up));
            }
        }

        let [two, one] = CLIENT_NAMES;
        text.newline()
            .newline()
            .styled(BOLD, format_args!("{:30}{two:>12}{one:>12}", ""));
        let counts: [TableRow<u64>; 4] = [
            ("connections dropped", |results| results.drops.into()),
            ("done", |results| results.verdicts.done),
            ("not done", |results| results.verdicts.not_done),
            ("unknown", |results| results.verdicts.unknown),
        ];
        for (name, count) in counts {
            let [two, one] = self.clients.each_ref().map(count);
            text.newline()
                .plain(format_args!("{name:30}{two:12}{one:12}"));
        }
        let losses: [TableRow<usize>; 5] = [
            ("  as the settlement was lost", |results| {
                results.lost_settlements
            }),
            ("inbound messages lost", |results| results.lost_messages),
            ("inbound messages doubled", |results| {
                results.doubled_messages
            }),
            ("false verdicts", |results| results.false_verdicts),
            ("messages sent twice", |results| results.sent_twice),
        ];
        for (name, count) in losses {
            text.newline().plain(format_args!("{name:30}"));
            for lost in self.clients.each_ref().map(count) {
                text.styled(
                    if lost == 0 { GOOD } else { BAD },
                    format_args!("{lost:12}"),
                );
            }
        }
        if self.passed() {
            text.newline().newline().plain(format_args!(
                "All {} verdicts agree with what the sandbox really did. Two lanes are the default.",
                2 * COMMANDS
            ));
        }
    }
}
