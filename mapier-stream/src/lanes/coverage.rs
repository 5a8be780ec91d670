//! Finds the gaps: the times in which no connection is known to have been receiving.
//!
//! A connection that looks open may be dead, so it counts as receiving only up to its last byte.
//! Whether it covered another lane's reconnect is therefore known only at its next byte or its end.

use std::ops::Range;
use std::time::Duration;

use super::{ConnectionId, IN_FLIGHT};
use crate::Moment;

/// If more connections than this have opened while one stays silent, stop waiting for that one and
/// report the gap.
const MAX_SPANS: usize = 64;

/// The longest time after a pause in which a connection's bytes are taken for a backlog.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// Everything before this is covered or reported. `None` until the first connection opens.
    checked_until: Option<Moment>,
    /// The time of the latest byte on any connection that opened before `checked_until`.
    last_byte: Moment,
    /// The connections with ids up to `last_paused` went unread for a time. Until `backlog_until`,
    /// their bytes may be old ones, which do not prove that they are alive.
    last_paused: ConnectionId,
    backlog_until: Moment,
    /// The connections that may cover time after `checked_until`, oldest first.
    spans: Vec<Span>,
}

#[derive(Debug)]
struct Span {
    connection: ConnectionId,
    opened: Moment,
    last_byte: Moment,
    /// It is proven to have been receiving up to this time: its opening, or shortly before an
    /// orderly end.
    proven: Moment,
    /// The opening of the youngest connection with which it has shared a frame.
    overlap: Moment,
    is_open: bool,
}

impl Coverage {
    pub(super) fn handle_opened(&mut self, now: Moment, connection: ConnectionId) {
        self.checked_until.get_or_insert(now);
        self.spans.push(Span {
            connection,
            opened: now,
            last_byte: now,
            proven: now,
            overlap: now,
            is_open: true,
        });
    }

    pub(super) fn handle_bytes(&mut self, now: Moment, connection: ConnectionId) {
        if !self.may_be_backlog(now, connection) {
            self.update(connection, |span| span.last_byte = now);
        }
    }

    pub(super) fn handle_pause(
        &mut self,
        now: Moment,
        length: Duration,
        last_dialled: ConnectionId,
    ) {
        self.last_paused = last_dialled;
        self.backlog_until =
            (self.backlog_until.max(now) + length + length).min(now + LONGEST_CATCH_UP);
    }

    pub(super) fn last_heard(&self) -> Option<Moment> {
        self.checked_until.map(|_| {
            self.spans
                .iter()
                .map(|span| span.last_byte)
                .fold(self.last_byte, Moment::max)
        })
    }

    /// Both connections carried one frame, so the older had caught up with the younger's opening.
    pub(super) fn handle_overlap(&mut self, older: ConnectionId, younger: ConnectionId) {
        if let Some(&Span { opened, .. }) =
            self.spans.iter().find(|span| span.connection == younger)
        {
            self.update(older, |span| span.overlap = opened);
        }
    }

    /// An orderly end proves as much as a byte does, but a gap is still dated from the last real
    /// byte.
    pub(super) fn handle_orderly_end(&mut self, now: Moment, connection: ConnectionId) {
        if !self.may_be_backlog(now, connection) {
            self.update(connection, |span| {
                span.proven = span.proven.max(now - IN_FLIGHT);
            });
        }
    }

    pub(super) fn handle_closed(&mut self, connection: ConnectionId) {
        self.update(connection, |span| span.is_open = false);
    }

    /// Advances `checked_until` as far as is known, and returns the first gap on the way.
    pub(super) fn take_gap(&mut self) -> Option<Range<Moment>> {
        let checked_until = self.checked_until.as_mut()?;
        let mut is_pending = false;
        let mut next = 0;
        while let Some(span) = self
            .spans
            .get(next)
            .filter(|span| span.opened <= *checked_until)
        {
            *checked_until = span.covered_until().max(*checked_until);
            self.last_byte = self.last_byte.max(span.last_byte);
            is_pending |= span.is_open;
            if span.is_open {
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
            *checked_until
        };
        *checked_until = end;
        Some(start..end)
    }

    pub(super) fn footprint(&self) -> usize {
        self.spans.len()
    }

    fn may_be_backlog(&self, now: Moment, connection: ConnectionId) -> bool {
        connection <= self.last_paused && now < self.backlog_until
    }

    fn update(&mut self, connection: ConnectionId, change: impl FnOnce(&mut Span)) {
        if let Some(span) = self
            .spans
            .iter_mut()
            .find(|span| span.connection == connection)
        {
            change(span);
        }
    }
}

impl Span {
    /// It has delivered everything that the server sent between its opening and this time.
    fn covered_until(&self) -> Moment {
        // Capped, since the shared frame may be an old one that the server repeated to the younger.
        let overlap = self.overlap.min(self.last_byte);
        self.proven.max(overlap).max(self.last_byte - IN_FLIGHT)
    }
}
