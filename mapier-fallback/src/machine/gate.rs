//! The version gate, which both channels of a subscription pass.

use std::cmp::Ordering;

use crate::binding::Order;
use crate::version::Step;
use crate::{GapKind, Version, VersionGap};

/// How many former epochs are remembered. The oldest is forgotten first.
const FORMER_EPOCHS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// The version last accepted.
    watermark: Option<Version>,
    /// The last watermark of each epoch that was left.
    former_epochs: Vec<Version>,
    /// An event has passed that may not have been the very next, since the last snapshot used.
    pub(super) leapt: bool,
}

/// What the gate made of an event.
#[derive(Debug)]
pub(super) enum Passage {
    /// The first version seen.
    First,
    Next,
    /// It passes, but something before it is missing.
    AfterGap(Box<VersionGap>),
    Duplicate,
    /// A straggler, or a server that went back. Only a snapshot can tell which.
    FormerEpoch,
}

/// Where a snapshot stands to the watermark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Newer,
    /// It is accepted, though its epoch had been left.
    Returned {
        /// Its counter had been reached before that.
        seen: bool,
    },
    Current,
    Older,
    /// It was requested before the stream moved to another epoch.
    Outdated,
    /// It is newer, but is discarded so that a trusted replay can deliver the events up to it.
    Deferred,
}

impl Gate {
    pub(super) fn watermark(&self) -> Option<&Version> {
        self.watermark.as_ref()
    }

    #[inline]
    pub(super) fn admit_event(&mut self, version: &Version, order: &Order) -> Passage {
        if let Some(watermark) = &mut self.watermark
            && order.custom.is_none()
            && let Some(lead) = version.lead_over(watermark)
            && (lead == 1 || !order.dense)
        {
            self.leapt |= lead > 1;
            watermark.clone_from(version);
            return Passage::Next;
        }
        self.admit_unusual_event(version, order)
    }

    fn admit_unusual_event(&mut self, version: &Version, order: &Order) -> Passage {
        let Some(watermark) = &mut self.watermark else {
            self.watermark = Some(version.clone());
            return Passage::First;
        };
        let step = version.step_from(watermark);
        let changes_epoch = matches!(step, Some(Step::Epoch(_)));
        if changes_epoch && order.custom.is_none() {
            if former_place(&self.former_epochs, version).is_some() {
                return Passage::FormerEpoch;
            }
            retire(&mut self.former_epochs, watermark.clone());
        } else if order.compare(version, watermark).is_le() {
            return Passage::Duplicate;
        }
        self.leapt |= step != Some(Step::Near);
        let from = std::mem::replace(watermark, version.clone());
        let kind = match step {
            Some(Step::Epoch(_)) => GapKind::EpochChange,
            Some(Step::Leap) if order.dense => GapKind::Sequence,
            _ => return Passage::Next,
        };
        let to = version.clone();
        Passage::AfterGap(Box::new(VersionGap { from, to, kind }))
    }

    /// `epoch_is_news` says that the stream named the watermark's epoch after the request was sent.
    pub(super) fn admit_snapshot(
        &mut self,
        version: &Version,
        order: &Order,
        epoch_is_news: bool,
    ) -> Standing {
        let standing = match &self.watermark {
            None => Standing::Newer,
            Some(watermark)
                if order.custom.is_none() && version.is_in_another_epoch_than(watermark) =>
            {
                if epoch_is_news {
                    return Standing::Outdated;
                }
                let place = former_place(&self.former_epochs, version);
                let returned = place.map(|place| self.former_epochs.remove(place));
                // A bare integer beside ids with an epoch is a mismatch of shapes, not a restart,
                // and must not silence the stream.
                if version.names_an_epoch() {
                    retire(&mut self.former_epochs, watermark.clone());
                }
                returned.map_or(Standing::Newer, |reached| Standing::Returned {
                    seen: version.compare(&reached).is_le(),
                })
            }
            Some(watermark) => match order.compare(version, watermark) {
                Ordering::Greater => Standing::Newer,
                Ordering::Equal => return Standing::Current,
                Ordering::Less => return Standing::Older,
            },
        };
        self.watermark = Some(version.clone());
        standing
    }

    pub(super) fn forget_former_epochs(&mut self) {
        self.former_epochs.clear();
    }

    /// Takes the epoch of an event that was held back for a former one, and returns `true`, if it
    /// is lower than the snapshot's. Nothing else says which of the two came first.
    pub(super) fn retire_if_lower(&mut self, held: &Version, order: &Order) -> bool {
        let step = self.watermark().and_then(|to| held.step_from(to));
        let is_lower = order.custom.is_none() && step == Some(Step::Epoch(Ordering::Less));
        if is_lower && former_place(&self.former_epochs, held).is_none() {
            retire(&mut self.former_epochs, held.clone());
        }
        is_lower
    }
}

fn former_place(former_epochs: &[Version], version: &Version) -> Option<usize> {
    former_epochs
        .iter()
        .position(|former| !version.is_in_another_epoch_than(former))
}

fn retire(former_epochs: &mut Vec<Version>, watermark: Version) {
    if former_epochs.len() == FORMER_EPOCHS {
        former_epochs.remove(0);
    }
    former_epochs.push(watermark);
}
