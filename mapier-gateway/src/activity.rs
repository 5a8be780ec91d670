//! An event, a verdict or a gap as a name and its data, for the event log and for webhooks.

use std::borrow::Cow;

use mapier_commands::{Activity, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use crate::json;
use crate::message::Message;

pub(crate) const VERDICT: &str = "verdict";
pub(crate) const GAP: &str = "gap";

/// A period from which events may be missing.
#[derive(Serialize, ToSchema)]
pub(crate) struct Gap {
    /// Null if it is not known.
    #[schema(required, value_type = Option<String>, format = DateTime)]
    pub(crate) from: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub(crate) to: Timestamp,
    pub(crate) cause: GapCause,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GapCause {
    /// No lane was up, or no gateway had run for longer than events are kept.
    NotLogged,
    /// The events have been erased.
    Expired,
    /// The reader's `Last-Event-ID` does not belong to this log.
    UnknownId,
}

pub(crate) fn name_and_data(activity: &Activity) -> (Cow<'_, str>, Cow<'_, str>) {
    match activity {
        // Renamed, so that a reader cannot mistake it for one of the gateway's own events.
        Activity::Event(event) if [VERDICT, GAP].contains(&event.name()) => (
            format!("mapier.{}", event.name()).into(),
            event.data().into(),
        ),
        Activity::Event(event) => (event.name().into(), event.data().into()),
        Activity::Verdict(entry) => (
            VERDICT.into(),
            json::to_string(&Message::from(entry)).into(),
        ),
        Activity::Gap(gap) => {
            let gap = Gap {
                from: Some(gap.from),
                to: gap.to,
                cause: GapCause::NotLogged,
            };
            (GAP.into(), json::to_string(&gap).into())
        }
    }
}
