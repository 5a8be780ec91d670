//! The demo's summary: a timeline of the lanes, and what each client lost.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::COMMANDS;
use crate::output::text::{BAD, BOLD, DIM, GOOD};
use crate::output::{Line, Object, Text};
use crate::verdicts::Tally;

/// The timeline's columns, which fit 80 with their labels.
const WIDTH: u32 = 60;
const NAMES: [&str; 2] = ["two lanes", "one lane"];

/// A row of the table: its name, and where a score has it.
type Figure<T> = (&'static str, fn(&Score) -> T);

pub(super) struct Report {
    pub(super) length: Duration,
    /// The default client's, then the one-lane client's.
    pub(super) scores: [Score; 2],
}

pub(super) struct Score {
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
    pub(super) fn is_true(&self) -> bool {
        let faults = |score: &Score| score.false_verdicts + score.sent_twice;
        self.scores.iter().all(|score| faults(score) == 0)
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

    fn score_json(&self, score: &Score) -> Value {
        json!({
            "done": score.verdicts.done,
            "notDone": score.verdicts.not_done,
            "unknown": score.verdicts.unknown,
            "lostSettlements": score.lost_settlements,
            "falseVerdicts": score.false_verdicts,
            "sentTwice": score.sent_twice,
            "lostMessages": score.lost_messages,
            "doubledMessages": score.doubled_messages,
            "drops": score.drops,
            "timeline": score.lanes.iter().map(|up| self.timeline(up)).collect::<Vec<_>>(),
        })
    }
}

impl Line for Report {
    fn json(&self, object: &mut Object<'_>) {
        object
            .value("passed", &self.is_true())
            .value("commands", &COMMANDS)
            .value("twoLanes", &self.score_json(&self.scores[0]))
            .value("oneLane", &self.score_json(&self.scores[1]));
    }

    fn text(&self, text: &mut Text<'_>) {
        let end = format!("{} s", self.length.as_secs());
        text.newline().styled(
            DIM,
            format_args!("{:14}{:<50}{end:>10}", "connected", "0 s"),
        );
        for (name, score) in NAMES.into_iter().zip(&self.scores) {
            for (lane, up) in score.lanes.iter().enumerate() {
                let label = if lane == 0 { name } else { "" };
                text.newline()
                    .styled(BOLD, format_args!("{label:14}"))
                    .styled(GOOD, self.timeline(up));
            }
        }

        let [two, one] = NAMES;
        text.newline()
            .newline()
            .styled(BOLD, format_args!("{:30}{two:>12}{one:>12}", ""));
        let counts: [Figure<u64>; 4] = [
            ("connections dropped", |score| score.drops.into()),
            ("done", |score| score.verdicts.done),
            ("not done", |score| score.verdicts.not_done),
            ("unknown", |score| score.verdicts.unknown),
        ];
        for (name, count) in counts {
            let [two, one] = self.scores.each_ref().map(count);
            text.newline()
                .plain(format_args!("{name:30}{two:12}{one:12}"));
        }
        let losses: [Figure<usize>; 5] = [
            ("  as the settlement was lost", |score| {
                score.lost_settlements
            }),
            ("inbound messages lost", |score| score.lost_messages),
            ("inbound messages doubled", |score| score.doubled_messages),
            ("false verdicts", |score| score.false_verdicts),
            ("messages sent twice", |score| score.sent_twice),
        ];
        for (name, count) in losses {
            text.newline().plain(format_args!("{name:30}"));
            for lost in self.scores.each_ref().map(count) {
                text.styled(
                    if lost == 0 { GOOD } else { BAD },
                    format_args!("{lost:12}"),
                );
            }
        }
        if self.is_true() {
            text.newline().newline().plain(format_args!(
                "All {} verdicts agree with what the sandbox really did. Two lanes are the default.",
                2 * COMMANDS
            ));
        }
    }
}
