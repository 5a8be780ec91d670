//! Lines to events: the frame that is being read, and what outlasts it.

use alloc::string::String;
use core::{ops::Range, time::Duration};

use crate::{
    Event, EventTooLarge, Kind, OwnedEvent,
    fields::{self, Field},
    value::Value,
};

/// The most that is kept of the lines that are no field.
pub(crate) const MAX_STRAY_TEXT: usize = 16 * 1024;

/// The fields of the frame so far. Every method that takes `text` needs the same one until
/// [`copy_out_of`](Self::copy_out_of) is called.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    data: Value,
    name: Value,
    id: Value,
    has: Marks,
    /// The marks of the frame that ended last.
    had: Marks,
    limit: usize,
    /// What is left of the limit.
    room: usize,
    /// The last run of lines that are no field. An event ends a run.
    stray: String,
    pub(crate) last_id: Value,
    pub(crate) comment: Value,
    pub(crate) retry: Option<Duration>,
}

/// What a frame has held so far, in one byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Marks(u8);

impl Marks {
    const DATA: u8 = 1;
    const NAME: u8 = 1 << 1;
    const ID: u8 = 1 << 2;
    const IGNORED: u8 = 1 << 3;
    const TOO_MUCH: u8 = 1 << 4;

    #[inline(always)]
    fn any(self, marks: u8) -> bool {
        self.0 & marks != 0
    }

    #[inline(always)]
    fn add(&mut self, mark: u8) {
        self.0 |= mark;
    }
}

impl Draft {
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        if !self.has.any(Marks::TOO_MUCH) {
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
        Ok(fields::split(
            &text.as_bytes()[line.clone()],
            #[inline(always)]
            |field, offset| {
                if field.is_part_of_event() {
                    self.room -= len;
                }
                self.set(field, text, line.start + offset..line.end, may_hold_nul);
                field == Field::Comment
            },
        ))
    }

    /// Takes a line that starts with a colon.
    #[inline(always)]
    pub(crate) fn push_comment(&mut self, text: &str, line: Range<usize>) {
        let offset = fields::separator_len(&text.as_bytes()[line.clone()]);
        self.comment.point_at(line.start + offset..line.end);
    }

    /// An oversized event keeps its id, so that a client that skips it does not get it again.
    #[cold]
    fn push_long_line(&mut self, text: &str, line: Range<usize>) -> Result<bool, EventTooLarge> {
        let (field, offset) = fields::split_at_colon(&text.as_bytes()[line.clone()]);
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
            Field::Data if self.has.any(Marks::DATA) => self.data.push_line(text, value),
            Field::Data => {
                self.data.point_at(value);
                self.has.add(Marks::DATA);
            }
            Field::Name => {
                self.name.point_at(value);
                self.has.add(Marks::NAME);
            }
            Field::Id if may_hold_nul && text[value.clone()].contains('\0') => {
                self.has.add(Marks::IGNORED);
            }
            Field::Id => {
                self.id.point_at(value);
                self.has.add(Marks::ID);
            }
            Field::Retry => self.retry = fields::retry(&text[value]).or(self.retry),
            Field::Comment => self.comment.point_at(value),
            Field::Unknown => self.push_stray_line(&text[value]),
        }
    }

    #[cold]
    fn push_stray_line(&mut self, line: &str) {
        if self.stray_lines().is_empty() {
            self.stray.clear();
        }
        if self.stray.len() + line.len() < MAX_STRAY_TEXT {
            self.stray.push_str(line);
            self.stray.push('\n');
        } else {
            let room = MAX_STRAY_TEXT - self.stray.len();
            let end = (0..=room).rfind(|&end| line.is_char_boundary(end));
            self.stray.push_str(&line[..end.unwrap_or(0)]);
        }
        self.has.add(Marks::IGNORED);
    }

    /// The lines since the last event that are no field.
    pub(crate) fn stray_lines(&self) -> &str {
        // Worked out from the marks, so that finishing an event need not clear the text.
        let is_current = self.has.any(Marks::IGNORED)
            || (self.had.any(Marks::IGNORED) && !self.had.any(Marks::DATA));
        if is_current { &self.stray } else { "" }
    }

    /// Forgets the frame so far and the stray text, for a new stream.
    pub(crate) fn reset(&mut self) {
        self.discard();
        self.stray.clear();
    }

    /// Drops the data of this frame, and fails unless that has been done already.
    pub(crate) fn give_up(&mut self) -> Result<(), EventTooLarge> {
        if self.has.any(Marks::TOO_MUCH) {
            return Ok(());
        }
        (self.room, self.has) = (0, Marks(self.has.0 & !Marks::DATA | Marks::TOO_MUCH));
        Err(EventTooLarge { limit: self.limit })
    }

    /// Takes a blank line, and says whether it completed an event.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Option<Kind> {
        if !self.is_started() {
            return None;
        }
        self.had = self.has;
        self.discard();
        if self.had.any(Marks::ID) {
            self.last_id.take_from(&mut self.id);
        }
        self.had.any(Marks::DATA).then_some(Kind::Event)
    }

    #[inline(always)]
    fn discard(&mut self) {
        (self.has, self.room) = (Marks::default(), self.limit);
    }

    #[inline(always)]
    pub(crate) fn is_started(&self) -> bool {
        self.has != Marks::default()
    }

    #[inline(always)]
    pub(crate) fn may_point_into_text(&self) -> bool {
        self.is_started() || self.last_id.is_in_text()
    }

    /// The event that [`finish`](Self::finish) has just completed.
    #[inline(always)]
    pub(crate) fn event<'a>(&'a self, text: &'a str) -> Event<'a> {
        let event = Event {
            name: Event::DEFAULT_NAME,
            id: self.last_id.get(text),
            data: self.data.get(text),
            has_own_id: self.had.any(Marks::ID),
        };
        if self.had.any(Marks::NAME) {
            event.with_name(self.name.get(text))
        } else {
            event
        }
    }

    /// The same event, owned. Large data that is already in a buffer is moved, not copied.
    #[inline(always)]
    pub(crate) fn take_event(&mut self, text: &str) -> OwnedEvent {
        if self.data.is_worth_moving() {
            let (buffer, start) = self.data.take_buffer(self.event(text).name_and_id_len());
            return self.event(text).own_with_data(buffer, start);
        }
        self.event(text).into_owned()
    }

    /// Stops depending on `text`.
    #[inline(always)]
    pub(crate) fn copy_out_of(&mut self, text: &str) {
        self.last_id.copy_out_of(text);
        if self.has.any(Marks::DATA) {
            self.data.copy_out_of(text);
        }
        if self.has.any(Marks::NAME) {
            self.name.copy_out_of(text);
        }
        if self.has.any(Marks::ID) {
            self.id.copy_out_of(text);
        }
    }

    /// Swaps the empty `line` for the last event's buffer if that is larger, so that a run of large
    /// events fills one buffer and not two in turn.
    #[inline]
    pub(crate) fn give_back(&mut self, line: &mut String) {
        if !self.has.any(Marks::DATA) {
            self.data.give_larger_buffer(line);
        }
    }

    /// Stops depending on `line`, which was the whole text. Data, which can be large, is not copied.
    #[inline]
    pub(crate) fn move_out_of(&mut self, line: &mut String) {
        if self.has.any(Marks::DATA) {
            self.data.move_out_of(line);
        }
        self.copy_out_of(line);
    }
}
