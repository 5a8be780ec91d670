//! Builds an event from its lines, and keeps what lasts across frames: the last id and `retry`.

use alloc::string::String;
use core::{ops::Range, time::Duration};

use crate::{
    Event, EventTooLarge, Kind, OwnedEvent,
    fields::{self, Field},
    value::FieldValue,
};

/// The most that is kept of the lines that are no field.
pub(crate) const MAX_STRAY_TEXT: usize = 16 * 1024;

/// The fields of the frame so far. Every method that takes `text` needs the same one until
/// [`copy_out_of`](Self::copy_out_of) is called.
#[derive(Clone, Debug, Default)]
pub(crate) struct EventBuilder {
    data: FieldValue,
    name: FieldValue,
    id: FieldValue,
    flags: Flags,
    /// The flags of the frame that ended last.
    last_flags: Flags,
    limit: usize,
    /// The bytes that this frame may still add before it passes the limit.
    remaining: usize,
    /// The last run of lines that are no field. An event ends a run.
    stray: String,
    pub(crate) last_id: FieldValue,
    pub(crate) comment: FieldValue,
    pub(crate) retry: Option<Duration>,
}

/// Which kinds of line a frame has had so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Flags(u8);

impl Flags {
    const DATA: u8 = 1;
    const NAME: u8 = 1 << 1;
    const ID: u8 = 1 << 2;
    const IGNORED: u8 = 1 << 3;
    const TOO_LARGE: u8 = 1 << 4;

    #[inline(always)]
    fn any(self, flags: u8) -> bool {
        self.0 & flags != 0
    }

    #[inline(always)]
    fn add(&mut self, flag: u8) {
        self.0 |= flag;
    }
}

impl EventBuilder {
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        if !self.flags.any(Flags::TOO_LARGE) {
            self.remaining = limit.saturating_sub(self.limit - self.remaining);
        }
        self.limit = limit;
    }

    /// Adds a line that is not blank. Returns whether it was a comment.
    #[inline(always)]
    pub(crate) fn push_line(
        &mut self,
        text: &str,
        line: Range<usize>,
        may_hold_nul: bool,
    ) -> Result<bool, EventTooLarge> {
        let len = line.end - line.start;
        if len > self.remaining {
            return self.push_oversized_line(text, line);
        }
        Ok(fields::split(
            &text.as_bytes()[line.clone()],
            #[inline(always)]
            |field, offset| {
                if field.is_part_of_event() {
                    self.remaining -= len;
                }
                self.set(field, text, line.start + offset..line.end, may_hold_nul);
                field == Field::Comment
            },
        ))
    }

    /// Adds a line that starts with a colon.
    #[inline(always)]
    pub(crate) fn push_comment(&mut self, text: &str, line: Range<usize>) {
        let offset = fields::separator_len(&text.as_bytes()[line.clone()]);
        self.comment.point_at(line.start + offset..line.end);
    }

    /// Adds a line that is longer than what is left of the limit. An oversized event keeps its id,
    /// so that a client that skips it does not get it again.
    #[cold]
    fn push_oversized_line(
        &mut self,
        text: &str,
        line: Range<usize>,
    ) -> Result<bool, EventTooLarge> {
        let (field, offset) = fields::split_at_colon(&text.as_bytes()[line.clone()]);
        let fits_alone = line.len() <= self.limit;
        if fits_alone && field != Field::Data {
            self.set(field, text, line.start + offset..line.end, true);
        }
        if !fits_alone || field.is_part_of_event() {
            self.reject_as_too_large()?;
        }
        Ok(fits_alone && field == Field::Comment)
    }

    #[inline(always)]
    fn set(&mut self, field: Field, text: &str, value: Range<usize>, may_hold_nul: bool) {
        match field {
            Field::Data if self.flags.any(Flags::DATA) => self.data.push_line(text, value),
            Field::Data => {
                self.data.point_at(value);
                self.flags.add(Flags::DATA);
            }
            Field::Name => {
                self.name.point_at(value);
                self.flags.add(Flags::NAME);
            }
            Field::Id if may_hold_nul && text[value.clone()].contains('\0') => {
                self.flags.add(Flags::IGNORED);
            }
            Field::Id => {
                self.id.point_at(value);
                self.flags.add(Flags::ID);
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
            let remaining = MAX_STRAY_TEXT - self.stray.len();
            let end = (0..=remaining).rfind(|&end| line.is_char_boundary(end));
            self.stray.push_str(&line[..end.unwrap_or(0)]);
        }
        self.flags.add(Flags::IGNORED);
    }

    /// The lines since the last event that are no field.
    pub(crate) fn stray_lines(&self) -> &str {
        // Worked out from the flags, so that finishing an event need not clear the text.
        let is_current = self.flags.any(Flags::IGNORED)
            || (self.last_flags.any(Flags::IGNORED) && !self.last_flags.any(Flags::DATA));
        if is_current { &self.stray } else { "" }
    }

    /// Forgets the frame so far and the stray text, for a new stream.
    pub(crate) fn reset(&mut self) {
        self.discard();
        self.stray.clear();
    }

    /// Drops the data of this frame. Only the first call for a frame returns the error.
    pub(crate) fn reject_as_too_large(&mut self) -> Result<(), EventTooLarge> {
        if self.flags.any(Flags::TOO_LARGE) {
            return Ok(());
        }
        (self.remaining, self.flags) = (0, Flags(self.flags.0 & !Flags::DATA | Flags::TOO_LARGE));
        Err(EventTooLarge { limit: self.limit })
    }

    /// Ends the frame at a blank line. It is an event only if it had data.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Option<Kind> {
        if !self.is_started() {
            return None;
        }
        self.last_flags = self.flags;
        self.discard();
        if self.last_flags.any(Flags::ID) {
            self.last_id.take_from(&mut self.id);
        }
        self.last_flags.any(Flags::DATA).then_some(Kind::Event)
    }

    #[inline(always)]
    fn discard(&mut self) {
        (self.flags, self.remaining) = (Flags::default(), self.limit);
    }

    #[inline(always)]
    pub(crate) fn is_started(&self) -> bool {
        self.flags != Flags::default()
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
            has_own_id: self.last_flags.any(Flags::ID),
        };
        if self.last_flags.any(Flags::NAME) {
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

    /// Copies every value that still points into `text`, so that `text` can be dropped.
    #[inline(always)]
    pub(crate) fn copy_out_of(&mut self, text: &str) {
        self.last_id.copy_out_of(text);
        if self.flags.any(Flags::DATA) {
            self.data.copy_out_of(text);
        }
        if self.flags.any(Flags::NAME) {
            self.name.copy_out_of(text);
        }
        if self.flags.any(Flags::ID) {
            self.id.copy_out_of(text);
        }
    }

    /// Swaps the empty `line` for the last event's buffer if that is larger, so that a run of large
    /// events fills one buffer and not two in turn.
    #[inline]
    pub(crate) fn reuse_data_buffer(&mut self, line: &mut String) {
        if !self.flags.any(Flags::DATA) {
            self.data.give_larger_buffer(line);
        }
    }

    /// Detaches the values from `line`, a line that was joined from several chunks. Data can be
    /// large, so it takes the line's buffer instead of copying it.
    #[inline]
    pub(crate) fn move_out_of(&mut self, line: &mut String) {
        if self.flags.any(Flags::DATA) {
            self.data.move_out_of(line);
        }
        self.copy_out_of(line);
    }
}
