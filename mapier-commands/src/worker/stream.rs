//! The response stream, which a worker holds only while it cannot rely on a listener.

use std::time::Duration;

use jiff::Timestamp;
use mapier_stream::{Cause, Delivery, ResponseEvent, ResponseStream, ResponseStreamBuilder};

use super::{Settings, Shared, or_never};
use crate::ledger::items::{Content, Kind};
use crate::{Error, Event, Gap};

/// An event of the response stream, in a form that borrows nothing from it.
pub(super) enum StreamEvent {
    Frame(Content),
    Lane(LaneChange),
    Skipped(String),
    /// The stream has ended for good.
    Ended(Error),
}

pub(super) enum LaneChange {
    Up {
        lane: usize,
        lanes_up: usize,
    },
    Down {
        lane: usize,
        lanes_up: usize,
        /// How long ago a lane was last known to be up.
        silent_for: Duration,
        reason: String,
        /// The reason, with what happens next.
        description: String,
    },
    /// A lane that died in silence shows only later that there was a gap.
    Gap(Gap),
}

impl LaneChange {
    pub(super) fn publish(self, shared: &Shared) {
        let subscribers = shared.subscribers();
        match self {
            Self::Up { lane, .. } => subscribers.send_to_all(Event::LaneUp { lane }),
            Self::Down {
                lane,
                description: cause,
                ..
            } => subscribers.send_to_all(Event::LaneDown { lane, cause }),
            // Another worker may have covered it, so those who follow the lanes hear it from the ledger.
            Self::Gap(gap) => subscribers.everything.send(Event::Gap(gap)),
        }
    }
}

pub(super) struct Lanes {
    builder: ResponseStreamBuilder,
    stream: Option<ResponseStream>,
    /// Why the stream could not be started, until `next` has returned that.
    failure: Option<Error>,
    has_ended: bool,
}

impl Lanes {
    pub(super) fn new(settings: &Settings) -> Self {
        let builder = ResponseStream::builder(&settings.account);
        Self {
            builder: builder
                .lanes(settings.lanes)
                .policy(settings.policy.clone()),
            stream: None,
            failure: None,
            has_ended: false,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// `is_known_good` says that some worker has had this stream open, so that a refusal is an outage
    /// and not a wrong address.
    pub(super) fn open(&mut self, is_known_good: bool) {
        if self.stream.is_none() && !self.has_ended {
            match self.builder.clone().known_good(is_known_good).start() {
                Ok(stream) => self.stream = Some(stream),
                Err(error) => self.failure = Some(error.into()),
            }
        }
    }

    pub(super) fn close(&mut self) {
        self.stream = None;
    }

    /// Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> StreamEvent {
        let error = loop {
            if let Some(error) = self.failure.take() {
                break error;
            }
            match or_never(self.stream.as_mut().map(ResponseStream::next)).await {
                Ok(event) => {
                    if let Some(to_owned) = to_owned(event) {
                        return to_owned;
                    }
                }
                Err(error) => break error.into(),
            }
        };
        (self.stream, self.has_ended) = (None, true);
        StreamEvent::Ended(error)
    }
}

fn to_owned(event: ResponseEvent<Delivery<'_>>) -> Option<StreamEvent> {
    Some(match event {
        ResponseEvent::Frame(frame) => StreamEvent::Frame(Content {
            kind: Kind::Event,
            name: frame.name().into(),
            frame_id: frame.id().map(Into::into),
            data: frame.data().into(),
        }),
        ResponseEvent::LaneUp { lane, lanes_up } => {
            StreamEvent::Lane(LaneChange::Up { lane, lanes_up })
        }
        ResponseEvent::LaneDown(down) => StreamEvent::Lane(LaneChange::Down {
            lane: down.lane,
            lanes_up: down.lanes_up,
            // A lane that the server ends in good order was up to the last; any other, to its last byte.
            silent_for: down
                .last_heard
                .filter(|_| !matches!(down.cause, Cause::Ended))
                .map(ago)
                .unwrap_or_default(),
            reason: down.reason(),
            description: down.to_string(),
        }),
        ResponseEvent::Gap(gap) => StreamEvent::Lane(LaneChange::Gap(gap)),
        ResponseEvent::Skipped(error) => StreamEvent::Skipped(error.to_string()),
        _ => return None,
    })
}

/// The stream tells times on this machine's clock, which may differ from the ledger's.
pub(super) fn ago(past: Timestamp) -> Duration {
    Timestamp::now()
        .duration_since(past)
        .try_into()
        .unwrap_or_default()
}
