//! Alarms and audits.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Subscription;

/// An alarm or an audit, and what has just happened to it.
///
/// Members of the server's enumerations are kept as it writes them, and [`json`](Self::json)
/// holds the fields that have no place here.
///
/// ```
/// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let site = Metasys::builder(Version::V6).start().await?;
/// # let mut stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD).connect().await?;
/// stream.subscribe(Activities::alarms());
/// let alarm = loop {
///     match stream.next().await? {
///         Event::Subscribed(_) => _ = site.raise_alarm(),
///         Event::Activity(alarm) => break alarm,
///         _ => {}
///     }
/// };
/// assert_eq!(alarm.change, Change::New);
/// assert!(matches!(alarm.details, Details::Alarm { priority: Some(70), .. }));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// The subscriptions that asked for it.
    pub subscriptions: Vec<Subscription>,
    /// What happened.
    pub change: Change,
    /// Whether it was created during a gap, and fetched afterwards.
    pub missed: bool,
    /// Its id, which stays the same through its changes.
    pub id: String,
    /// The id of the object that it concerns.
    pub object_id: Option<String>,
    /// That object's reference.
    pub item_reference: Option<String>,
    /// That object's name.
    pub object_name: Option<String>,
    /// `pending`, `acknowledged` or `discarded`.
    pub status: Option<String>,
    /// When it was created.
    pub created: Option<Timestamp>,
    /// What only an alarm, or only an audit, has.
    pub details: Details,
    /// The event's data, or for a missed one its entry in the server's list.
    pub json: String,
    /// The server's ids for the subscriptions that the event names.
    pub(crate) subscription_ids: Vec<String>,
}

impl Activity {
    /// Whether it is an alarm or an audit.
    pub fn kind(&self) -> ActivityKind {
        match self.details {
            Details::Alarm { .. } => ActivityKind::Alarm,
            Details::Audit { .. } => ActivityKind::Audit,
        }
    }
}

/// The kind of an [`Activity`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActivityKind {
    /// An alarm.
    Alarm,
    /// An audit.
    Audit,
}

/// What happened to an [`Activity`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It was created.
    New,
    /// Somebody acknowledged it.
    Acknowledged,
    /// Somebody added a note to it.
    Annotated,
    /// Somebody discarded it.
    Discarded,
}

/// The part of an [`Activity`] that depends on its kind.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Details {
    /// An object changed its state.
    #[non_exhaustive]
    Alarm {
        /// Such as `alarmValueEnumSet.avHiAlarm`.
        alarm_type: Option<String>,
        /// From 0, the most urgent, to 255.
        priority: Option<u8>,
        /// Whether somebody must acknowledge it.
        ack_required: bool,
        /// The message that was set up for it.
        message: Option<String>,
        /// The value that set it off, as text.
        trigger_value: Option<String>,
    },
    /// A user or the system did something.
    #[non_exhaustive]
    Audit {
        /// Such as `auditActionTypeEnumSet.writeAuditActionType`.
        action_type: Option<String>,
        /// Who did it.
        user: Option<String>,
        /// What it was done to.
        description: Option<String>,
    },
}
