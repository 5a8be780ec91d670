//! When this worker's own lanes were up, as the spans that the ledger keeps.

use crate::coverage::Span;
use crate::key::unique_number;
use crate::listeners::HEARTBEAT;
use crate::stamp::Stamp;
use crate::worker::stream::{LaneChange, ago};

#[derive(Default)]
pub(super) struct OwnLanes {
    may_listen: bool,
    pub(super) up: usize,
    /// Why the last lane went down.
    pub(super) failure: Option<String>,
    /// The span that runs while a lane is up.
    pub(super) open: Option<Span>,
    /// Spans that have ended and are not yet stored so.
    pub(super) closed: Vec<Span>,
    last_closed: Option<Span>,
    pub(super) first_up_at: Option<Stamp>,
    pub(super) has_changed: bool,
}

impl OwnLanes {
    pub(super) fn new(may_listen: bool) -> Self {
        Self {
            may_listen,
            ..Self::default()
        }
    }

    pub(super) fn handle_change(&mut self, now: Stamp, change: &LaneChange) {
        match change {
            LaneChange::Up { lanes_up, .. } => {
                (self.up, self.failure) = (*lanes_up, None);
                self.open_span(now);
            }
            LaneChange::Down {
                lanes_up: 0,
                silent_for,
                reason,
                ..
            } => {
                self.close(now - *silent_for, Some(reason.clone()));
            }
            LaneChange::Down { lanes_up, .. } => self.up = *lanes_up,
            LaneChange::Gap(gap) => self.handle_gap(now - ago(gap.from), now - ago(gap.to)),
        }
    }

    /// No lane has been up since `at`.
    pub(super) fn close(&mut self, at: Stamp, failure: Option<String>) {
        (self.up, self.failure) = (0, failure);
        if let Some(span) = self.open.take() {
            self.end(span, at);
        }
    }

    /// A lane that died in silence is found out late, so a gap can reach back into a span.
    fn handle_gap(&mut self, from: Stamp, to: Stamp) {
        if let Some(span) = self.open.take_if(|span| span.started_at < from) {
            self.end(span, from);
            self.open_span(to);
        } else if let Some(span) = self.last_closed.filter(|span| span.started_at < to)
            // Two estimates of one time differ a little. A gap is identified by its start, so a
            // small difference must not move that.
            && span.ended_at > from + HEARTBEAT
        {
            self.end(span, from);
        }
    }

    pub(super) fn shorten_last_span(&mut self, to: Stamp) {
        if let Some(span) = self.last_closed.filter(|span| span.ended_at > to) {
            self.end(span, to);
        }
    }

    fn open_span(&mut self, at: Stamp) {
        if self.open.is_none() {
            self.open = Some(Span {
                id: unique_number(),
                may_listen: self.may_listen,
                started_at: at,
                ended_at: at,
                is_open: true,
            });
            self.first_up_at.get_or_insert(at);
            self.has_changed = true;
        }
    }

    fn end(&mut self, span: Span, at: Stamp) {
        let span = Span {
            ended_at: at.max(span.started_at),
            is_open: false,
            ..span
        };
        self.closed.push(span);
        (self.last_closed, self.has_changed) = (Some(span), true);
    }
}

#[cfg(test)]
mod tests;
