//! Lines to events: the frame that is being read, and what outlasts it.

use alloc::string::String;
use core::{mem, ops::Range, time::Duration};

use crate::{
    Event, EventTooLarge, Kind,
    fields::{self, Field},
    value::Value,
};

/// The fields of the frame so far. Every method that takes `text` needs the same one until
/// [`copy_out_of`](Self::copy_out_of) is called.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    data: Value,
    name: Value,
    id: Value,
    /// Which of those this frame has set.
    has: Present,
    /// The same for the frame that ended last.
    had: Present,
    limit: usize,
    /// What is left of the limit.
    room: usize,
    is_oversized: bool,
    pub(crate) last_id: Value,
    pub(crate) comment: Value,
    pub(crate) retry: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Present {
    data: bool,
    name: bool,
    id: bool,
}

impl Draft {
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        if !self.is_oversized {
            self.room = limit.saturating_sub(self.limit - self.room);
        }
        self.limit = limit;
    }

    /// Takes a line that is not blank, and says whether it was a comment.
    #[inline(always)]
    pub(crate) fn push_line(
        &mut self,
        text: &str,
        line: Range<usize>,
        may_hold_nul: bool,
    ) -> Result<bool, EventTooLarge> {
        let len = line.end - line.start;
        if len > self.room {
            return self.push_long_line(text, line);
        }
        let (field, offset) = fields::split(&text.as_bytes()[line.clone()]);
        if field.is_part_of_event() {
            self.room -= len;
        }
        self.set(field, text, line.start + offset..line.end, may_hold_nul);
        Ok(field == Field::Comment)
    }

    /// An oversized event keeps its id, so that a client that skips it does not get it again.
    #[cold]
    fn push_long_line(&mut self, text: &str, line: Range<usize>) -> Result<bool, EventTooLarge> {
        let (field, offset) = fields::split(&text.as_bytes()[line.clone()]);
        let fits_alone = line.len() <= self.limit;
        if fits_alone && field != Field::Data {
            self.set(field, text, line.start + offset..line.end, true);
        }
        if !fits_alone || field.is_part_of_event() {
            self.give_up()?;
        }
        Ok(fits_alone && field == Field::Comment)
    }

    #[inline(always)]
    fn set(&mut self, field: Field, text: &str, value: Range<usize>, may_hold_nul: bool) {
        match field {
            Field::Data if self.has.data => self.data.push_line(text, &text[value]),
            Field::Data => {
                self.data.point_at(value);
                self.has.data = true;
            }
            Field::Name => {
                self.name.point_at(value);
                self.has.name = true;
            }
            Field::Id if may_hold_nul && text[value.clone()].contains('\0') => {}
            Field::Id => {
                self.id.point_at(value);
                self.has.id = true;
            }
            Field::Retry => self.retry = fields::retry(&text[value]).or(self.retry),
            Field::Comment => self.comment.point_at(value),
            Field::Unknown => {}
        }
    }

    /// Drops the data of this frame, and fails unless that has been done already.
    pub(crate) fn give_up(&mut self) -> Result<(), EventTooLarge> {
        (self.room, self.has.data) = (0, false);
        if mem::replace(&mut self.is_oversized, true) {
            return Ok(());
        }
        Err(EventTooLarge { limit: self.limit })
    }

    /// Takes a blank line, and says whether it completed an event.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Option<Kind> {
        let had = self.has;
        if had.id {
            self.last_id.take_from(&mut self.id);
        }
        self.had = had;
        self.discard();
        had.data.then_some(Kind::Event)
    }

    #[inline(always)]
    pub(crate) fn discard(&mut self) {
        (self.has, self.room, self.is_oversized) = (Present::default(), self.limit, false);
    }

    pub(crate) fn is_started(&self) -> bool {
        self.has != Present::default() || self.is_oversized
    }

    /// The event that [`finish`](Self::finish) has just completed.
    #[inline(always)]
    pub(crate) fn event<'a>(&'a self, text: &'a str) -> Event<'a> {
        let event = Event {
            name: Event::DEFAULT_NAME,
            id: self.last_id.get(text),
            data: self.data.get(text),
            has_own_id: self.had.id,
        };
        if self.had.name {
            event.with_name(self.name.get(text))
        } else {
            event
        }
    }

    /// Stops depending on `text`.
    #[inline]
    pub(crate) fn copy_out_of(&mut self, text: &str) {
        self.last_id.copy_out_of(text);
        if self.has.data {
            self.data.copy_out_of(text);
        }
        if self.has.name {
            self.name.copy_out_of(text);
        }
        if self.has.id {
            self.id.copy_out_of(text);
        }
    }

    /// Stops depending on `line`, which was the whole text. Data, which can be large, is not copied.
    #[inline]
    pub(crate) fn move_out_of(&mut self, line: &mut String) {
        if self.has.data {
            self.data.move_out_of(line);
        }
        self.copy_out_of(line);
    }
}
