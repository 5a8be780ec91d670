//! The task that drives the lanes, so that they reconnect even while the caller is busy.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::task::{Context, Poll};
use std::time::Duration;

use http::StatusCode;
use sse_wire::Kind;

use super::queue::{Batch, Queue};
use super::suspend_detector::SuspendDetector;
use super::{LaneDown, ResponseError, ResponseEvent};
use crate::lanes::{LaneAction, Lanes, RETRY_RULES};
use crate::net::{Input, Link};
use crate::{Cause, Failures, Gap, Moment, Refusal, Request, counters};

/// What one lane may read before the others, and the runtime's other tasks, get their turn.
const CHUNKS_PER_TURN: usize = 64;
const BYTES_PER_TURN: usize = 128 * 1024;

/// Represents a skipped event in the merge, so that it is reported once and not once for each lane.
/// No real frame can have this name.
const SKIPPED: sse_wire::Event<'static> = sse_wire::Event::new("").with_name("\n");

pub(super) struct Driver {
    machine: Lanes,
    lanes: Vec<Lane>,
    new_link: Box<dyn Fn() -> Link + Send>,
    request: Request,
    /// Records whether the address has ever worked. If so, a refusal is an outage and not a wrong
    /// setting.
    failures: Failures,
    /// Until when a `Retry-After` holds back the lanes, and how long it asked for.
    retry_after: Option<(Moment, Duration)>,
    suspend_detector: SuspendDetector,
    queue: Queue,
    batch: Batch,
}

struct Lane {
    link: Link,
    ended: Option<Box<Cause>>,
}

impl Driver {
    pub(super) fn new(
        machine: Lanes,
        request: Request,
        known_good: bool,
        new_link: impl Fn() -> Link + Send + 'static,
        queue: Queue,
    ) -> Self {
        let mut failures = Failures::default();
        if known_good {
            failures.handle_success();
        }
        Self {
            machine,
            lanes: Vec::new(),
            new_link: Box::new(new_link),
            request,
            failures,
            retry_after: None,
            suspend_detector: SuspendDetector::new(),
            queue,
            batch: Batch::default(),
        }
    }

    pub(super) async fn run(mut self) {
        while poll_fn(|cx| self.poll_round(cx)).await.is_continue() {
            // Yielding lets the caller take this round's events while they are still in the CPU
            // cache. It takes two yields, because hyper has already woken this task, which ends the
            // first at once.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        }
    }

    /// Is ready if there is more to do at once, or the stream has stopped.
    fn poll_round(&mut self, cx: &mut Context<'_>) -> Poll<ControlFlow<()>> {
        let outcome = self.run_round(cx);
        self.queue.publish(&mut self.batch);
        match outcome {
            Ok(true) => Poll::Ready(ControlFlow::Continue(())),
            Ok(false) => Poll::Pending,
            Err(error) => {
                tracing::debug!(%error, "the response stream has stopped");
                self.queue.fail(error);
                Poll::Ready(ControlFlow::Break(()))
            }
        }
    }

    /// Gives every lane one turn. Returns whether there may be more to do at once.
    fn run_round(&mut self, cx: &mut Context<'_>) -> Result<bool, ResponseError> {
        if self.queue.poll_room(cx).is_pending() {
            self.suspend_detector.handle_queue_full();
            return Ok(false);
        }
        if let Some(pause) = self.suspend_detector.update() {
            self.machine
                .handle_pause(self.suspend_detector.now(), pause);
        }
        let now = self.suspend_detector.now();
        let mut is_busy = false;
        for lane in 0..self.lanes.len() {
            is_busy |= self.read(cx, now, lane);
        }
        // Ends are handled after all reads, so that the merge first sees what the other lanes
        // received in the same round.
        for lane in 0..self.lanes.len() {
            if let Some(cause) = self.lanes[lane].ended.take() {
                self.handle_end(now, lane, *cause)?;
            }
        }
        if self
            .suspend_detector
            .poll_until(cx, self.machine.poll_timeout())
            .is_ready()
        {
            self.machine.handle_timeout(now);
            is_busy = true;
        }
        while let Some(action) = self.machine.poll_action() {
            self.perform(now, action);
        }
        Ok(is_busy)
    }

    /// Returns whether the lane used up its turn.
    fn read(&mut self, cx: &mut Context<'_>, now: Moment, lane: usize) -> bool {
        let (mut chunks, mut bytes) = (0, 0);
        let used_up_turn = loop {
            match self.lanes[lane].link.poll_input(cx) {
                Poll::Ready(Input::Bytes) => {
                    chunks += 1;
                    bytes += self.merge_frames(now, lane);
                }
                Poll::Ready(Input::Opened(_)) => {
                    self.failures.handle_success();
                    self.machine.handle_opened(now, lane);
                    self.batch.push_notice(ResponseEvent::LaneUp {
                        lane,
                        lanes_up: self.lanes_up(),
                    });
                }
                Poll::Ready(Input::Closed(cause)) => {
                    self.lanes[lane].ended = Some(cause);
                    break false;
                }
                Poll::Pending => break false,
            }
            if chunks >= CHUNKS_PER_TURN || bytes >= BYTES_PER_TURN {
                break true;
            }
        };
        if let Some(hint) = self.lanes[lane].link.framer.take_retry() {
            self.machine.handle_retry_hint(lane, hint);
        }
        if chunks > 0 {
            self.machine.handle_bytes(now, lane);
        }
        used_up_turn
    }

    /// Queues the lane's new frames. Returns how much data it has gone through.
    #[inline]
    fn merge_frames(&mut self, now: Moment, lane: usize) -> usize {
        let framer = &mut self.lanes[lane].link.framer;
        let (mut bytes, mut copies) = (0, 0);
        while let Some(item) = framer.advance().transpose() {
            match item {
                Ok(Kind::Event) => {
                    let frame = framer.event();
                    bytes += frame.data().len();
                    if self.machine.handle_frame(now, lane, frame) {
                        self.batch.push_frame(frame);
                    } else {
                        copies += 1;
                    }
                }
                Err(error) if self.machine.handle_frame(now, lane, SKIPPED) => {
                    tracing::warn!(%error, "skipped an event");
                    self.batch.push_notice(ResponseEvent::Skipped(error));
                }
                Ok(Kind::Comment) => self.machine.handle_comment(now, lane),
                Err(_) => {}
            }
        }
        if copies > 0 {
            counters::add(counters::COPIES_DROPPED, copies);
        }
        bytes
    }

    fn handle_end(&mut self, now: Moment, lane: usize, cause: Cause) -> Result<(), ResponseError> {
        let should_retry = match cause.status() {
            Some(status) => (self.failures).handle_refusal(&RETRY_RULES, now, status.as_u16()),
            None => self.failures.has_succeeded() || cause.is_transient(false),
        };
        if !should_retry {
            return Err(match cause.status() {
                Some(StatusCode::UNAUTHORIZED) => ResponseError::Unauthenticated,
                _ => ResponseError::Failed(Box::new(cause)),
            });
        }
        if let Some(asked) = cause.refusal().and_then(Refusal::retry_after) {
            self.retry_after = Some((now + RETRY_RULES.bound_retry_after(asked), asked));
        }
        match cause {
            Cause::Ended if !self.lanes[lane].link.framer.is_mid_frame() => {
                self.machine.handle_ended(now, lane);
            }
            _ => self.machine.handle_closed(now, lane, cause.ending()),
        }
        self.close(now, lane, cause);
        Ok(())
    }

    fn perform(&mut self, now: Moment, action: LaneAction) {
        match action {
            LaneAction::Connect(lane) => {
                while self.lanes.len() <= lane {
                    self.lanes.push(Lane {
                        link: (self.new_link)(),
                        ended: None,
                    });
                }
                self.lanes[lane]
                    .link
                    .connect(std::future::ready(Ok(self.request.clone())));
            }
            LaneAction::Close(lane, timeout) => {
                self.close(now, lane, Cause::TimedOut(timeout));
            }
            LaneAction::Gap(span) => {
                let gap = Gap {
                    from: self.suspend_detector.timestamp(span.start),
                    to: self.suspend_detector.timestamp(span.end),
                };
                tracing::warn!("{gap}, so events may be lost");
                counters::add(
                    counters::GAP_MILLISECONDS,
                    gap.duration().as_millis().try_into().unwrap_or(u64::MAX),
                );
                self.batch.push_notice(ResponseEvent::Gap(gap));
            }
        }
    }

    fn close(&mut self, now: Moment, lane: usize, cause: Cause) {
        let was_up = self.lanes[lane].link.is_open();
        self.lanes[lane].link.close();
        let last_heard = self.machine.last_heard();
        let active_retry_after = self.retry_after.filter(|&(until, _)| until > now);
        let notice = LaneDown {
            lane,
            cause,
            retry_in: self.machine.retry_in(now, lane),
            retry_after: active_retry_after.map(|(_, asked)| asked),
            was_up,
            lanes_up: self.lanes_up(),
            last_heard: last_heard.map(|heard| self.suspend_detector.timestamp(heard)),
        };
        tracing::info!(lane, "{notice}");
        self.batch
            .push_notice(ResponseEvent::LaneDown(Box::new(notice)));
    }

    fn lanes_up(&self) -> usize {
        self.lanes.iter().filter(|lane| lane.link.is_open()).count()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.queue.fail(ResponseError::RuntimeGone);
    }
}
