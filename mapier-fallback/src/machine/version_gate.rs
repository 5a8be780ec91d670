//! The version gate: it lets an event or a snapshot pass only if its version is new.

use std::cmp::Ordering;

use crate::binding::Order;
use crate::version::Step;
use crate::{GapKind, Version, VersionGap};

/// How many former epochs are remembered. The oldest is forgotten first.
const FORMER_EPOCHS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct VersionGate {
    /// The version last accepted.
    watermark: Option<Version>,
    /// The last watermark of each epoch that was left.
    former_epochs: Vec<Version>,
    /// Since the last snapshot that was used, an event has passed whose version was not known to be
    /// the very next.
    pub(super) skipped_version: bool,
}

/// How an event's version compares with the watermark.
#[derive(Debug)]
pub(super) enum EventOrder {
    /// The first version seen.
    First,
    Next,
    /// It passes, but something before it is missing.
    AfterGap(Box<VersionGap>),
    Duplicate,
    /// It is from an earlier epoch: either it arrived late, or the server went back to that epoch.
    /// Only a snapshot can tell which.
    FormerEpoch,
}

/// How a snapshot's version compares with the watermark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SnapshotOrder {
    Newer,
    /// It is from an earlier epoch. It is accepted, because the server has gone back to that epoch.
    Returned {
        /// Whether this counter had already been reached in that epoch.
        seen: bool,
    },
    Current,
    Older,
    /// It was requested before the stream moved to another epoch.
    Outdated,
    /// It is newer, but is discarded so that a trusted replay can deliver the events up to it.
    Deferred,
}

impl VersionGate {
    pub(super) fn watermark(&self) -> Option<&Version> {
        self.watermark.as_ref()
    }

    #[inline]
    pub(super) fn admit_event(&mut self, version: &Version, order: &Order) -> EventOrder {
        if let Some(watermark) = &mut self.watermark
            && order.custom.is_none()
            && let Some(lead) = version.lead_over(watermark)
            && (lead == 1 || !order.dense)
        {
            self.skipped_version |= lead > 1;
            watermark.clone_from(version);
            return EventOrder::Next;
        }
        self.admit_unusual_event(version, order)
    }

    fn admit_unusual_event(&mut self, version: &Version, order: &Order) -> EventOrder {
        let Some(watermark) = &mut self.watermark else {
            self.watermark = Some(version.clone());
            return EventOrder::First;
        };
        let step = version.step_from(watermark);
        let changes_epoch = matches!(step, Some(Step::Epoch(_)));
        if changes_epoch && order.custom.is_none() {
            if former_epoch_index(&self.former_epochs, version).is_some() {
                return EventOrder::FormerEpoch;
            }
            remember_epoch(&mut self.former_epochs, watermark.clone());
        } else if order.compare(version, watermark).is_le() {
            return EventOrder::Duplicate;
        }
        self.skipped_version |= step != Some(Step::Near);
        let from = std::mem::replace(watermark, version.clone());
        let kind = match step {
            Some(Step::Epoch(_)) => GapKind::EpochChange,
            Some(Step::Leap) if order.dense => GapKind::Sequence,
            _ => return EventOrder::Next,
        };
        let to = version.clone();
        EventOrder::AfterGap(Box::new(VersionGap { from, to, kind }))
    }

    /// `epoch_changed_since_request` says that an event set the watermark's epoch after the poll
    /// was sent.
    pub(super) fn admit_snapshot(
        &mut self,
        version: &Version,
        order: &Order,
        epoch_changed_since_request: bool,
    ) -> SnapshotOrder {
        let position = match &self.watermark {
            None => SnapshotOrder::Newer,
            Some(watermark)
                if order.custom.is_none() && version.is_in_another_epoch_than(watermark) =>
            {
                if epoch_changed_since_request {
                    return SnapshotOrder::Outdated;
                }
                let index = former_epoch_index(&self.former_epochs, version);
                let returned = index.map(|index| self.former_epochs.remove(index));
                // A bare integer beside ids that have an epoch means that the two channels use
                // different formats, not that the server restarted. Marking the stream's epoch as
                // former would then drop all its events.
                if version.names_an_epoch() {
                    remember_epoch(&mut self.former_epochs, watermark.clone());
                }
                returned.map_or(SnapshotOrder::Newer, |reached| SnapshotOrder::Returned {
                    seen: version.compare(&reached).is_le(),
                })
            }
            Some(watermark) => match order.compare(version, watermark) {
                Ordering::Greater => SnapshotOrder::Newer,
                Ordering::Equal => return SnapshotOrder::Current,
                Ordering::Less => return SnapshotOrder::Older,
            },
        };
        self.watermark = Some(version.clone());
        position
    }

    pub(super) fn forget_former_epochs(&mut self) {
        self.former_epochs.clear();
    }

    /// If an event held during hydration has a lower epoch than the snapshot, records that epoch as
    /// former and returns `true`. Their numbers are the only sign of which came first.
    pub(super) fn mark_former_if_lower(&mut self, held: &Version, order: &Order) -> bool {
        let step = self.watermark().and_then(|to| held.step_from(to));
        let is_lower = order.custom.is_none() && step == Some(Step::Epoch(Ordering::Less));
        if is_lower && former_epoch_index(&self.former_epochs, held).is_none() {
            remember_epoch(&mut self.former_epochs, held.clone());
        }
        is_lower
    }
}

fn former_epoch_index(former_epochs: &[Version], version: &Version) -> Option<usize> {
    former_epochs
        .iter()
        .position(|former| !version.is_in_another_epoch_than(former))
}

fn remember_epoch(former_epochs: &mut Vec<Version>, watermark: Version) {
    if former_epochs.len() == FORMER_EPOCHS {
        former_epochs.remove(0);
    }
    former_epochs.push(watermark);
}
