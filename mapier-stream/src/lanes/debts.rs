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
    /// `None` until the connection opens.
    early_until: Option<Moment>,
    /// Delivered while it was being dialled. It brings these straight after opening, or never.
    early: HashMap<Fingerprint, Debt>,
    due: HashMap<Fingerprint, Debt>,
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
            early_until: None,
            early: HashMap::default(),
            due: HashMap::default(),
        }
    }

    pub(super) fn handle_opened(&mut self, now: Moment) {
        self.early_until = Some(now + (now - self.dialled) + OPENING_SLACK);
    }

    pub(super) fn add(&mut self, frame: Fingerprint, recurs: bool) {
        let debts = if self.early_until.is_some() {
            &mut self.due
        } else {
            &mut self.early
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
        if !self.early.is_empty() && self.early_until.is_some_and(|until| now > until) {
            self.early = HashMap::default();
        }
        (!self.early.is_empty() && pay_from(&mut self.early, frame))
            || pay_from(&mut self.due, frame)
    }

    /// Another connection has ended. While it lived, a wrong match cost nothing, because it would
    /// deliver the event itself. Now a recurring text could be either, and doubt means delivery.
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
