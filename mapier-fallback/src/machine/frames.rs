//! Decodes frames into events, and tracks the id from which to resume.

use compact_str::CompactString;

use super::subscriptions::Subscriptions;
use super::{Action, Moment};
use crate::{Binding, BoxError, Decode, Diagnostic, Event, Origin, Version};

/// The value for `Last-Event-ID`. Only frames change it, never snapshots.
#[derive(Debug, Default)]
pub(super) struct Cursor {
    latest: CompactString,
    /// The last id before the earliest unreadable frame that no snapshot has covered yet.
    before_loss: CompactString,
    /// The value of `latest` when the present connection was requested.
    at_connect: CompactString,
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

    pub(super) fn has_moved(&self) -> bool {
        self.latest != self.at_connect
    }

    /// The id with which a new connection resumes.
    pub(super) fn resume_from(&mut self, is_held: bool) -> Option<String> {
        self.at_connect.clone_from(&self.latest);
        let id = if is_held {
            &self.before_loss
        } else {
            &self.latest
        };
        (!id.is_empty()).then(|| id.to_string())
    }
}

/// Decodes a frame, and passes it to the subscriptions that it is for.
pub(super) fn handle_frame<S, E: Decode + Clone, T>(
    now: Moment,
    frame: sse_wire::Event<'_>,
    cursor: &mut Cursor,
    subscriptions: &mut Subscriptions<S, E, T>,
) {
    let id = frame.own_id();
    if !subscriptions.binding.ignores(frame)
        && let Err(error) = dispatch(now, frame, subscriptions)
    {
        let only_keeps_alive = frame.data().is_empty()
            && id.is_none()
            && !subscriptions.binding.is_terminal(frame.name());
        if !only_keeps_alive {
            handle_unreadable_frame(now, error, id, cursor, subscriptions);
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
    subscriptions: &mut Subscriptions<S, E, T>,
) -> Result<(), BoxError> {
    let mut event = Event {
        name: frame.name().into(),
        id: frame.own_id().map(CompactString::from),
        version: version_in_id(frame.own_id(), &subscriptions.binding),
        origin: Origin::Stream,
        missed: 0,
        size: 0,
        data: E::decode(frame.name(), frame.data())?,
    };
    event.set_size(frame.name().len() + frame.own_id().map_or(0, str::len) + frame.data().len());
    if let Some(read_version) = &subscriptions.binding.rules.event_version {
        event.version = read_version(&event).unwrap_or_else(|error| {
            let origin = Origin::Stream;
            let invalid = Diagnostic::InvalidVersion { origin, error };
            subscriptions.outputs.report(None, invalid);
            None
        });
    }
    if let Some(id) = subscriptions.route(now, &event) {
        subscriptions.outputs.push(Action::Event(id, event));
    }
    Ok(())
}

/// Makes every subscription poll, because an unreadable frame could have been for any of them.
#[cold]
pub(super) fn handle_unreadable_frame<S, E: Clone, T>(
    now: Moment,
    error: BoxError,
    id: Option<&str>,
    cursor: &mut Cursor,
    subscriptions: &mut Subscriptions<S, E, T>,
) {
    subscriptions
        .outputs
        .report(None, Diagnostic::BadFrame(error));
    if subscriptions.outputs.cursor_holders == 0 {
        cursor.mark_loss();
    }
    if subscriptions.binding.can_poll() {
        let version =
            version_in_id(id, &subscriptions.binding).filter(|_| !subscriptions.is_keyed());
        subscriptions.update_all(now, |it, cx| it.handle_bad_frame(version.as_ref(), cx));
    }
}

/// The version that a frame's id names, if the binding takes versions from ids.
#[inline]
fn version_in_id<S, E, T>(id: Option<&str>, binding: &Binding<S, E, T>) -> Option<Version> {
    let reads_ids = binding.rules.event_version.is_none() && !binding.rules.settings.versionless;
    Version::from_id(id.filter(|_| reads_ids)?)
}
