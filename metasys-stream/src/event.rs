//! What a stream tells its reader.

use std::time::Duration;

use jiff::Timestamp;

use crate::{Activity, Cause, Failure, Gap, Subject, Subscription, Update};

/// Something that the server sent, or that happened to the stream.
///
/// None of these ends the stream, and none needs an answer, though a [`Gap`](Self::Gap) means
/// that changes were lost.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A value: the current one when a subscription is made, then each change.
    Update(Update),
    /// An attribute changed, and the server left its value out, as it does for some lists and
    /// structures. [`MetasysStream::read`](crate::MetasysStream::read) fetches it.
    Notification(Update),
    /// An alarm or an audit is new, or has changed.
    Activity(Box<Activity>),
    /// A sign of life.
    Heartbeat(Heartbeat),
    /// An event with a name or a shape that this crate does not know.
    Unknown(UnknownEvent),

    /// The server opened a new stream.
    #[non_exhaustive]
    Hello {
        /// The server's id for it.
        stream_id: String,
    },
    /// A connection is open. After a drop, what was sent meanwhile comes next.
    Connected,
    /// The connection ended, or an attempt failed.
    #[non_exhaustive]
    Disconnected {
        /// Why.
        cause: Box<Cause>,
        /// The wait before the next attempt.
        retry_in: Duration,
    },
    /// The server lost the stream, and changes of value with it.
    ///
    /// The gap runs from shortly before the last event of the old stream came, however late that
    /// was read, to when the new stream opened. Every subscription is now being made again, and a
    /// point's changes are lost until its current value follows, which is later still if the
    /// subscription is delayed. The alarms and audits that were created meanwhile follow too.
    Gap(Gap),

    /// The server accepted these subscriptions, for the first time or again.
    Subscribed(Vec<Subscription>),
    /// The server sent nothing for these subscriptions when it should have, so changes may have
    /// been lost. They are being made again.
    Silent(Vec<Subscription>),
    /// A request for these subscriptions failed, and will be repeated.
    #[non_exhaustive]
    Delayed {
        /// Those that wait.
        subscriptions: Vec<Subscription>,
        /// What went wrong.
        cause: Failure,
        /// The least wait before the next try.
        retry_in: Duration,
    },
    /// The server refused a subscription for good. Its handle is no longer valid, and the other
    /// subscriptions go on.
    #[non_exhaustive]
    Refused {
        /// Its handle.
        subscription: Subscription,
        /// What it was for.
        subject: Box<Subject>,
        /// The server's answer.
        cause: Failure,
    },
    /// Some of the alarms and audits that were missed in a gap cannot be fetched. New ones arrive.
    #[non_exhaustive]
    Incomplete {
        /// The subscription that missed them.
        subscription: Subscription,
        /// They were created after this time, by the server's clock.
        since: Timestamp,
        /// What went wrong.
        cause: Failure,
    },
}

/// One of the server's heartbeats.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heartbeat {
    /// What it shows to be alive.
    pub scope: HeartbeatScope,
    /// The server's clock.
    pub time: Option<Timestamp>,
    /// The server's ids for the subscriptions that it names, if it has such a list.
    pub subscription_ids: Option<Vec<String>>,
}

/// What a [`Heartbeat`] shows to be alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeartbeatScope {
    /// The stream itself.
    Stream,
    /// Subscriptions to values.
    Values,
    /// Subscriptions to alarms and audits.
    Activities,
}

/// An event as it came. Of one over the size limit of 16 MiB, only the problem is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownEvent {
    /// Its name, which is `message` if it had none.
    pub name: String,
    /// Its id.
    pub id: String,
    /// Its data. Of an array of updates, this is the part that could not be read.
    pub data: String,
    /// If the name is a known one, what is wrong with the data.
    pub problem: Option<String>,
}
