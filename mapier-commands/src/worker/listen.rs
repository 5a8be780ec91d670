//! Reads the response stream into the ledger.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use mapier_stream::{Cause, Delivery, LaneDown, ResponseError, ResponseEvent, ResponseStream};
use tokio::sync::Semaphore;

use super::Worker;
use super::jobs::Hear;
use crate::error::describe;
use crate::ledger::job::Kind;
use crate::rules::capture::{Heard, Hearing};
use crate::rules::items::Content;
use crate::{DecodeError, Event, Frame, Gap, Reason, StoredEvent, lock};

/// How many bytes of frames may wait for the ledger. Past that, reading pauses, and the stream
/// reports as a gap whatever is lost.
const MAX_BACKLOG: u32 = 16 << 20;
/// What a waiting frame costs besides its text.
const FRAME_OVERHEAD: usize = 512;

pub(super) struct Listener {
    worker: Arc<Worker>,
    backlog: Arc<Semaphore>,
    heard: u64,
}

impl Listener {
    pub(super) fn new(worker: Arc<Worker>) -> Self {
        Self {
            worker,
            backlog: Arc::new(Semaphore::new(MAX_BACKLOG as usize)),
            heard: 0,
        }
    }

    /// Runs until the stream ends for good, or `close` completes and no frame is left unread.
    pub(super) async fn run(mut self, mut stream: ResponseStream, close: impl Future) -> Reason {
        let mut close = pin!(close);
        let mut lanes = self.worker.lanes_wanted.subscribe();
        stream.set_lanes(*lanes.borrow_and_update());
        loop {
            let event = tokio::select! {
                biased;
                _ = lanes.changed() => None,
                event = stream.next() => Some(event),
                _ = &mut close => return Reason::ShutDown,
            };
            match event {
                None => stream.set_lanes(*lanes.borrow_and_update()),
                Some(Ok(ResponseEvent::Frame(frame))) => self.handle_frame(frame).await,
                Some(Ok(notice)) => self.handle_notice(notice),
                Some(Err(ResponseError::Unauthenticated)) => return Reason::Unauthenticated,
                Some(Err(error)) => {
                    return Reason::StreamEnded {
                        cause: describe(&error),
                    };
                }
            }
        }
    }

    async fn handle_frame(&mut self, delivery: Delivery<'_>) {
        let worker = &self.worker;
        let (is_stored, up_since) = lock(&worker.presence).interest_in(delivery.name());
        let is_watched = lock(&worker.audience).everything.has_subscribers();
        if !is_stored && !is_watched && delivery.name() != "command" {
            return;
        }
        let decoded = delivery.decode();
        if let Err(error) = &decoded {
            tracing::warn!(%error, "a frame cannot be read");
            lock(&worker.audience).lanes.send(Event::Skipped {
                cause: error.to_string(),
                event: None,
            });
        }
        let mut live = is_watched.then(|| live_event(delivery, &decoded));

        let at = Instant::now();
        self.heard += 1;
        let hearing = Hearing {
            worker: worker.id,
            serial: self.heard,
            at,
            listening_since: up_since.unwrap_or(at),
        };
        let event =
            is_stored.then(|| Heard::new(content(delivery), decoded.as_ref().ok(), hearing));
        let settlement = match decoded {
            Ok(Frame::Command(settlement)) => Some(settlement.into_owned()),
            _ => None,
        };
        // A frame that a queue takes is told only once a crash can no longer lose it.
        if let Some(live) = live.take_if(|_| !is_stored) {
            lock(&worker.audience).everything.send(live);
        }
        if settlement.is_none() && event.is_none() {
            // Lets a subscriber on this thread keep up with a flood.
            return tokio::task::coop::consume_budget().await;
        }

        let cost = u32::try_from(delivery.data().len() + FRAME_OVERHEAD)
            .map_or(MAX_BACKLOG, |cost| cost.min(MAX_BACKLOG));
        let share = Arc::clone(&self.backlog).acquire_many_owned(cost).await;
        let (hear, teller) = (
            Hear {
                worker: Arc::clone(worker),
                settlement,
                event,
                at,
            },
            Arc::clone(worker),
        );
        worker.ledger.run_then(Kind::Insist, hear, move |stored| {
            drop(share);
            if let Some(live) = live {
                lock(&teller.audience).everything.send(live);
            }
            stored.inspect_err(|error| tracing::error!(%error, "a frame could not be stored"))
        });
    }

    fn handle_notice(&self, notice: ResponseEvent<'_>) {
        let worker = &self.worker;
        match notice {
            ResponseEvent::LaneUp { lane, .. } => {
                worker.report_change(|presence| presence.handle_lane_up(lane, Instant::now()));
                lock(&worker.audience).tell_all(Event::LaneUp { lane });
            }
            ResponseEvent::LaneDown(down) => {
                let cause = down.to_string();
                worker.report_change(|presence| {
                    presence.handle_lane_down(down.lane, up_until(&down), &down.reason());
                });
                lock(&worker.audience).tell_all(Event::LaneDown {
                    lane: down.lane,
                    cause,
                });
            }
            ResponseEvent::Gap(gap) => {
                worker.report_change(|presence| {
                    presence.handle_gap(instant_of(gap.start), instant_of(gap.end));
                });
                lock(&worker.audience).everything.send(Event::Gap(Gap {
                    from: gap.start,
                    to: gap.end,
                }));
            }
            ResponseEvent::Skipped(error) => lock(&worker.audience).tell_all(Event::Skipped {
                cause: error.to_string(),
                event: None,
            }),
            _ => {}
        }
    }
}

fn live_event(delivery: Delivery<'_>, decoded: &Result<Frame<'_>, DecodeError>) -> Event {
    match decoded {
        Ok(frame) => Event::Frame {
            frame: Arc::new(frame.clone().into_owned()),
            id: delivery.id().map(str::to_owned),
        },
        Err(error) => Event::Skipped {
            cause: error.to_string(),
            event: Some(StoredEvent(content(delivery))),
        },
    }
}

fn content(delivery: Delivery<'_>) -> Content {
    Content {
        name: delivery.name().to_owned(),
        frame_id: delivery.id().map(str::to_owned),
        data: delivery.data().to_owned(),
    }
}

/// A lane that the server ends in good order was up to the last; any other, to its last byte.
fn up_until(down: &LaneDown) -> Instant {
    down.last_heard
        .filter(|_| !matches!(down.cause, Cause::Ended))
        .map_or_else(Instant::now, instant_of)
}

fn instant_of(past: Timestamp) -> Instant {
    let (now, ago) = (
        Instant::now(),
        Timestamp::now()
            .duration_since(past)
            .try_into()
            .unwrap_or_default(),
    );
    now.checked_sub(ago).unwrap_or(now)
}
