use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep};

use crate::Moment;

/// Tokio's clock and one timer, for the driver of a state machine. A paused test controls both.
#[derive(Debug)]
pub struct Clock {
    origin: Instant,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Clock {
    /// A clock that starts at [`Moment::ZERO`].
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            timer: None,
        }
    }

    /// The present moment.
    pub fn now(&self) -> Moment {
        Moment::new(self.origin.elapsed())
    }

    /// Is ready once `deadline` has come, and never without one.
    ///
    /// A deadline may move later at no cost, as an idle deadline does with every read: the timer
    /// is set again only when it fires.
    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Option<Moment>) -> Poll<()> {
        let Some(deadline) = deadline.and_then(|at| self.origin.checked_add(at.since_origin()))
        else {
            return Poll::Pending;
        };
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline)));
        if timer.deadline() < deadline {
            ready!(timer.as_mut().poll(cx));
        }
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}
