//! Finds the times for which no connection can vouch.
//!
//! A connection that looks open may be dead. So it vouches only up to its last byte, and whether it
//! covered another lane's reconnect is known only when it speaks again, or ends.

use std::ops::Range;
use std::time::Duration;

use super::{IN_FLIGHT, Serial};
use crate::Moment;

/// With more connections than this waiting on a silent one, that one loses the benefit of the doubt.
const MAX_SPANS: usize = 64;

/// How long a connection is given, at most, to work off what piled up while it went unread.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// Everything before this is covered or reported. `None` until the first connection opens.
    frontier: Option<Moment>,
    /// The last byte of the connections that lie behind the frontier.
    last_byte: Moment,
    /// The connections up to `last_paused` went unread for a time. Until `behind_until`, their
    /// bytes may be old ones, and show nothing.
    last_paused: Serial,
    behind_until: Moment,
    /// The connections that may reach past the frontier, oldest first.
    spans: Vec<Span>,
}

#[derive(Debug)]
struct Span {
    serial: Serial,
    opened: Moment,
    heard: Moment,
    /// Its opening, or what its orderly end vouches for.
    proven: Moment,
    /// The opening of the youngest connection with which it has shared a frame.
    overlap: Moment,
    is_live: bool,
}

impl Coverage {
    pub(super) fn handle_opened(&mut self, now: Moment, serial: Serial) {
        self.frontier.get_or_insert(now);
        self.spans.push(Span {
            serial,
            opened: now,
            heard: now,
            proven: now,
            overlap: now,
            is_live: true,
        });
    }

    pub(super) fn handle_bytes(&mut self, now: Moment, serial: Serial) {
        if !self.is_behind(now, serial) {
            self.update(serial, |span| span.heard = now);
        }
    }

    pub(super) fn handle_pause(&mut self, now: Moment, length: Duration, last_dialled: Serial) {
        self.last_paused = last_dialled;
        self.behind_until =
            (self.behind_until.max(now) + length + length).min(now + LONGEST_CATCH_UP);
    }

    pub(super) fn last_heard(&self) -> Option<Moment> {
        self.frontier.map(|_| {
            self.spans
                .iter()
                .map(|span| span.heard)
                .fold(self.last_byte, Moment::max)
        })
    }

    /// Both connections carried one frame, so the older had caught up with the younger's opening.
    pub(super) fn handle_overlap(&mut self, older: Serial, younger: Serial) {
        if let Some(&Span { opened, .. }) = self.spans.iter().find(|span| span.serial == younger) {
            self.update(older, |span| span.overlap = opened);
        }
    }

    /// An orderly end vouches as a byte does, but a gap is still dated from the last real one.
    pub(super) fn handle_orderly_end(&mut self, now: Moment, serial: Serial) {
        if !self.is_behind(now, serial) {
            self.update(serial, |span| {
                span.proven = span.proven.max(now - IN_FLIGHT);
            });
        }
    }

    pub(super) fn handle_closed(&mut self, serial: Serial) {
        self.update(serial, |span| span.is_live = false);
    }

    /// Moves the frontier as far as is known, and returns the first gap on the way.
    pub(super) fn take_gap(&mut self) -> Option<Range<Moment>> {
        let frontier = self.frontier.as_mut()?;
        let mut is_pending = false;
        let mut next = 0;
        while let Some(span) = self.spans.get(next).filter(|span| span.opened <= *frontier) {
            *frontier = span.reach().max(*frontier);
            self.last_byte = self.last_byte.max(span.heard);
            is_pending |= span.is_live;
            if span.is_live {
                next += 1;
            } else {
                self.spans.remove(next);
            }
        }
        let end = self.spans.get(next)?.opened;
        if is_pending && self.spans.len() <= MAX_SPANS {
            return None;
        }
        let start = if self.last_byte < end {
            self.last_byte
        } else {
            *frontier
        };
        *frontier = end;
        Some(start..end)
    }

    pub(super) fn footprint(&self) -> usize {
        self.spans.len()
    }

    fn is_behind(&self, now: Moment, serial: Serial) -> bool {
        serial <= self.last_paused && now < self.behind_until
    }

    fn update(&mut self, serial: Serial, change: impl FnOnce(&mut Span)) {
        if let Some(span) = self.spans.iter_mut().find(|span| span.serial == serial) {
            change(span);
        }
    }
}

impl Span {
    /// It has delivered all that was sent from its opening up to this.
    fn reach(&self) -> Moment {
        // Capped, since the shared frame may be an old one that the server repeated to the younger.
        let overlap = self.overlap.min(self.heard);
        self.proven.max(overlap).max(self.heard - IN_FLIGHT)
    }
}
