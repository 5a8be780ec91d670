//! Tells a copy from a second event that reads the same, by counting.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;

use super::recent::Fingerprint;
use crate::Moment;

/// A connection that lags by more frames than this is no longer matched by counting.
const MAX_DEBTS: usize = 229_000;
/// Added to the time that a connection took to open, as the bound on its delay at that time.
const OPENING_SLACK: Duration = Duration::from_millis(500);

/// The frames without an id that other connections have delivered, and this one has yet to bring.
#[derive(Debug)]
pub(super) struct Debts {
    dialled: Moment,
    stage: Stage,
    /// Delivered while it was being dialled. It brings these straight after opening, or never.
    early: HashMap<Fingerprint, Debt>,
    due: HashMap<Fingerprint, Debt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Dialling,
    /// Open, but perhaps still bringing what was sent before that.
    Young {
        until: Moment,
    },
    Settled,
}

#[derive(Debug, Default)]
struct Debt {
    count: u32,
    /// Whether several events have had this text.
    recurs: bool,
}

impl Debts {
    pub(super) fn new(dialled: Moment) -> Self {
        Self {
            dialled,
            stage: Stage::Dialling,
            early: HashMap::default(),
            due: HashMap::default(),
        }
    }

    pub(super) fn handle_opened(&mut self, now: Moment) {
        self.stage = Stage::Young {
            until: now + (now - self.dialled) + OPENING_SLACK,
        };
    }

    pub(super) fn add(&mut self, now: Moment, frame: Fingerprint, recurs: bool) {
        self.settle_in(now);
        let debts = if self.stage == Stage::Dialling {
            &mut self.early
        } else {
            &mut self.due
        };
        if debts.len() >= MAX_DEBTS {
            debts.clear();
        }
        let debt = debts.entry(frame).or_default();
        debt.count = debt.count.saturating_add(1);
        debt.recurs |= recurs;
    }

    /// Whether the frame was owed, and is thus a copy.
    pub(super) fn pay(&mut self, now: Moment, frame: Fingerprint) -> bool {
        self.settle_in(now);
        (!self.early.is_empty() && pay_from(&mut self.early, frame))
            || pay_from(&mut self.due, frame)
    }

    /// Where the connection joined a run of identical frames is a guess. A wrong one leaves debts
    /// that it will never pay with a copy, only with events of its own, so the count starts afresh.
    fn settle_in(&mut self, now: Moment) {
        if matches!(self.stage, Stage::Young { until } if now > until) {
            (self.stage, self.early) = (Stage::Settled, HashMap::default());
            self.forgive_recurring();
        }
    }

    /// From now on, a recurring text that is owed counts as a new event: doubt means delivery.
    pub(super) fn forgive_recurring(&mut self) {
        self.early.retain(|_, debt| !debt.recurs);
        self.due.retain(|_, debt| !debt.recurs);
    }

    pub(super) fn len(&self) -> usize {
        self.early.len() + self.due.len()
    }
}

fn pay_from(debts: &mut HashMap<Fingerprint, Debt>, frame: Fingerprint) -> bool {
    let Entry::Occupied(mut debt) = debts.entry(frame) else {
        return false;
    };
    debt.get_mut().count -= 1;
    if debt.get().count == 0 {
        debt.remove();
    }
    true
}
