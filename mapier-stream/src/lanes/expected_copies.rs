//! Distinguishes a copy from a second event with the same text, by counting.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;

use super::recent::Fingerprint;
use crate::Moment;

/// A connection that lags by more frames than this is no longer matched by counting.
const MAX_EXPECTED: usize = 229_000;
/// A new connection is assumed to lag by at most the time that it took to open, plus this.
const OPENING_SLACK: Duration = Duration::from_millis(500);

/// The frames without an id that other connections have delivered, and this one has yet to bring.
#[derive(Debug)]
pub(super) struct ExpectedCopies {
    dialled: Moment,
    stage: Stage,
    /// Frames that were delivered while this connection was being dialled. It brings these right
    /// after it opens, or never.
    while_dialling: HashMap<Fingerprint, Expected>,
    since_opening: HashMap<Fingerprint, Expected>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Dialling,
    /// Open, but perhaps still bringing what was sent before that.
    JustOpened {
        until: Moment,
    },
    CaughtUp,
}

#[derive(Debug, Default)]
struct Expected {
    count: u32,
    /// Whether several events have had this text.
    recurs: bool,
}

impl ExpectedCopies {
    pub(super) fn new(dialled: Moment) -> Self {
        Self {
            dialled,
            stage: Stage::Dialling,
            while_dialling: HashMap::default(),
            since_opening: HashMap::default(),
        }
    }

    pub(super) fn handle_opened(&mut self, now: Moment) {
        self.stage = Stage::JustOpened {
            until: now + (now - self.dialled) + OPENING_SLACK,
        };
    }

    pub(super) fn add(&mut self, now: Moment, frame: Fingerprint, recurs: bool) {
        self.update_stage(now);
        let counts = if self.stage == Stage::Dialling {
            &mut self.while_dialling
        } else {
            &mut self.since_opening
        };
        if counts.len() >= MAX_EXPECTED {
            counts.clear();
        }
        let expected = counts.entry(frame).or_default();
        expected.count = expected.count.saturating_add(1);
        expected.recurs |= recurs;
    }

    /// Returns whether the frame was expected, which makes it a copy, and then expects it once
    /// less.
    pub(super) fn consume(&mut self, now: Moment, frame: Fingerprint) -> bool {
        self.update_stage(now);
        (!self.while_dialling.is_empty() && consume_from(&mut self.while_dialling, frame))
            || consume_from(&mut self.since_opening, frame)
    }

    /// Ends the `JustOpened` stage when its time is over. It is not known at which point of a run
    /// of identical frames the connection opened, and a wrong count would make it drop real events
    /// as copies. So the counts of recurring texts are cleared.
    fn update_stage(&mut self, now: Moment) {
        if matches!(self.stage, Stage::JustOpened { until } if now > until) {
            (self.stage, self.while_dialling) = (Stage::CaughtUp, HashMap::default());
            self.clear_recurring();
        }
    }

    /// Stops expecting the texts that several events have had, so that a doubtful frame is
    /// delivered.
    pub(super) fn clear_recurring(&mut self) {
        self.while_dialling.retain(|_, expected| !expected.recurs);
        self.since_opening.retain(|_, expected| !expected.recurs);
    }

    pub(super) fn len(&self) -> usize {
        self.while_dialling.len() + self.since_opening.len()
    }
}

fn consume_from(counts: &mut HashMap<Fingerprint, Expected>, frame: Fingerprint) -> bool {
    let Entry::Occupied(mut expected) = counts.entry(frame) else {
        return false;
    };
    expected.get_mut().count -= 1;
    if expected.get().count == 0 {
        expected.remove();
    }
    true
}
