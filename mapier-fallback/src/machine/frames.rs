//! Turns what the stream carries into typed events, and keeps the place to resume from.

use compact_str::CompactString;

use super::roster::Roster;
use super::{Action, Moment};
use crate::{Binding, BoxError, Decode, Diagnostic, Event, Origin, Version};

/// The value of `Last-Event-ID`. It follows the stream alone, never a snapshot.
#[derive(Debug, Default)]
pub(super) struct Cursor {
    latest: CompactString,
    /// The place before the earliest unreadable frame that no snapshot has covered.
    before_loss: CompactString,
}

impl Cursor {
    pub(super) fn latest(&self) -> &str {
        &self.latest
    }

    #[inline]
    pub(super) fn move_to(&mut self, id: &str) {
        self.latest = id.into();
    }

    fn mark_loss(&mut self) {
        self.before_loss.clone_from(&self.latest);
    }

    pub(super) fn resume_from(&self, is_held: bool) -> Option<String> {
        let id = if is_held {
            &self.before_loss
        } else {
            &self.latest
        };
        (!id.is_empty()).then(|| id.to_string())
    }
}

/// Decodes a frame and gives it to the subscriptions that it is for.
pub(super) fn take_frame<S, E: Decode + Clone, T>(
    now: Moment,
    frame: sse_wire::Event<'_>,
    cursor: &mut Cursor,
    roster: &mut Roster<S, E, T>,
) {
    let id = frame.own_id();
    if !roster.binding.ignores(frame)
        && let Err(error) = dispatch(now, frame, roster)
    {
        let only_keeps_alive =
            frame.data().is_empty() && id.is_none() && !roster.binding.is_terminal(frame.name());
        if !only_keeps_alive {
            lose_frame(now, error, id, cursor, roster);
        }
    }
    if let Some(id) = id {
        cursor.move_to(id);
    }
}

#[inline]
fn dispatch<S, E: Decode + Clone, T>(
    now: Moment,
    frame: sse_wire::Event<'_>,
    roster: &mut Roster<S, E, T>,
) -> Result<(), BoxError> {
    let mut event = Event {
        name: frame.name().into(),
        id: frame.own_id().map(CompactString::from),
        version: version_in_id(frame.own_id(), &roster.binding),
        origin: Origin::Stream,
        missed: 0,
        size: 0,
        data: E::decode(frame.name(), frame.data())?,
    };
    event.set_size(frame.name().len() + frame.own_id().map_or(0, str::len) + frame.data().len());
    if let Some(read_version) = &roster.binding.rules.event_version {
        event.version = read_version(&event).unwrap_or_else(|error| {
            let origin = Origin::Stream;
            let invalid = Diagnostic::InvalidVersion { origin, error };
            roster.agenda.report(None, invalid);
            None
        });
    }
    if let Some(id) = roster.route(now, &event) {
        roster.agenda.push(Action::Event(id, event));
    }
    Ok(())
}

/// Has every subscription poll, since nobody knows whom an unreadable frame was for.
#[cold]
pub(super) fn lose_frame<S, E: Clone, T>(
    now: Moment,
    error: BoxError,
    id: Option<&str>,
    cursor: &mut Cursor,
    roster: &mut Roster<S, E, T>,
) {
    roster.agenda.report(None, Diagnostic::BadFrame(error));
    if roster.agenda.cursor_holders == 0 {
        cursor.mark_loss();
    }
    if roster.binding.can_poll() {
        let version = version_in_id(id, &roster.binding).filter(|_| !roster.is_keyed());
        roster.tell_all(now, |f, cx| f.handle_bad_frame(version.as_ref(), cx));
    }
}

/// The version that a frame's id names, if the binding takes versions from ids.
#[inline]
fn version_in_id<S, E, T>(id: Option<&str>, binding: &Binding<S, E, T>) -> Option<Version> {
    let reads_ids = binding.rules.event_version.is_none() && !binding.rules.settings.versionless;
    Version::from_id(id.filter(|_| reads_ids)?)
}
