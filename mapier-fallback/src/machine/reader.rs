//! Turns what the stream carries into typed events, and keeps the place to resume from.

use compact_str::CompactString;

use super::agenda::Agenda;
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

    pub(super) fn mark_loss(&mut self) {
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

/// `Ok(None)` is a frame that only keeps the connection alive.
#[inline]
pub(super) fn read<S, E: Decode, T>(
    frame: sse_wire::Event<'_>,
    binding: &Binding<S, E, T>,
    agenda: &mut Agenda<E>,
) -> Result<Option<Event<E>>, BoxError> {
    let (name, id) = (frame.name(), frame.own_id());
    if binding.ignores(name) {
        return Ok(None);
    }
    let data = match E::decode(name, frame.data()) {
        Ok(data) => data,
        Err(_) if frame.data().is_empty() && id.is_none() && !binding.is_terminal(name) => {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    let mut event = Event {
        name: name.into(),
        id: id.map(CompactString::from),
        version: version_in_id(frame, binding),
        origin: Origin::Stream,
        missed: 0,
        data,
    };
    if let Some(read_version) = &binding.rules.event_version {
        event.version = read_version(&event).unwrap_or_else(|error| {
            let origin = Origin::Stream;
            agenda.report(None, Diagnostic::InvalidVersion { origin, error });
            None
        });
    }
    Ok(Some(event))
}

/// The frame's version, if the binding takes versions from ids.
#[inline]
pub(super) fn version_in_id<S, E, T>(
    frame: sse_wire::Event<'_>,
    binding: &Binding<S, E, T>,
) -> Option<Version> {
    let reads_ids = binding.rules.event_version.is_none() && !binding.rules.settings.versionless;
    Version::from_id(frame.own_id().filter(|_| reads_ids)?)
}
