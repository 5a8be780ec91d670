//! The lines that `mapier metasys watch` prints.

use metasys_stream::{Activity, Change, Details, Update};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::output::text::{BAD, DIM, NAME};
use crate::output::{EventLine, Line, Object, Text};

/// An event's name, and one update of it.
pub(super) struct UpdateLine<'a>(pub(super) &'static str, pub(super) &'a Update);

impl Line for UpdateLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let Self(event, update) = *self;
        let (id, data) = (update.event_id(), update.json());
        EventLine { event, id, data }.json(object);
    }

    fn text(&self, text: &mut Text<'_>) {
        let update = self.1;
        text.styled(NAME, update.item_reference().unwrap_or(update.object_id()));
        for reading in update.readings() {
            text.styled(DIM, format_args!("  {} = ", reading.attribute))
                .plain(reading.value);
            let doubt = reading.reliability.filter(|r| !r.ends_with(".reliable"));
            let error = reading.error.filter(|e| *e != "statusEnumSet.ok");
            for trouble in [doubt, error].into_iter().flatten() {
                text.plain(" ").styled(BAD, trouble);
            }
        }
    }
}

/// An alarm that is new or has changed.
pub(super) struct AlarmLine<'a>(pub(super) &'a Activity);

impl AlarmLine<'_> {
    /// The event's name, and the word for it on a terminal.
    fn names(&self) -> (&'static str, &'static str) {
        match self.0.change {
            Change::New => ("activity.alarm.new", "raised"),
            Change::Acknowledged => ("activity.alarm.ack", "acknowledged"),
            Change::Annotated => ("activity.alarm.annotate", "annotated"),
            Change::Discarded => ("activity.alarm.discard", "discarded"),
            _ => ("activity.alarm", "changed"),
        }
    }
}

impl Line for AlarmLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        /// An event wraps the alarm, while one that was fetched after a gap comes bare.
        #[derive(Deserialize)]
        struct Wrapper<'a> {
            #[serde(borrow)]
            activity: &'a RawValue,
        }

        let Activity {
            id, json, missed, ..
        } = self.0;
        let data = serde_json::from_str(json).map_or(&**json, |w: Wrapper<'_>| w.activity.get());
        let (event, _) = self.names();
        EventLine { event, id, data }.json(object);
        object.value("missed", missed);
    }

    fn text(&self, text: &mut Text<'_>) {
        let (alarm, (_, change)) = (self.0, self.names());
        let object = alarm.item_reference.as_ref().or(alarm.object_id.as_ref());
        text.styled(NAME, object.unwrap_or(&alarm.id))
            .styled(BAD, format_args!("  alarm {change}"));
        if let Details::Alarm {
            alarm_type,
            message,
            trigger_value,
            ..
        } = &alarm.details
        {
            let parts = [alarm_type, trigger_value, message].into_iter().flatten();
            for part in parts.filter(|part| !part.is_empty()) {
                text.plain("  ").plain(part);
            }
        }
        if let Some(created) = alarm.created.filter(|_| alarm.missed) {
            text.styled(DIM, format_args!("  during a gap, at {created:.0}"));
        }
    }
}
