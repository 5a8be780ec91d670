//! Says when sending pauses and when it goes on, without a line for every short pause.

use std::time::Duration;

use mapier_commands::{Event, Events};
use tokio::time::{Instant, timeout_at};

use crate::duration;
use crate::output::note;

/// The time between two warnings.
const WARN_EVERY: Duration = Duration::from_secs(60);
/// A new pause that lasts this long is shown even within `WARN_EVERY` of the last warning.
const LONG_PAUSE: Duration = Duration::from_secs(5);

/// Runs until the client stops.
pub(super) async fn report(mut events: Events) {
    let mut pauses = PauseReporter::default();
    loop {
        if let Some(warning) = pauses.poll_warning(Instant::now()) {
            note::warning(warning);
        }
        let event = match pauses.next_warning_at() {
            Some(deadline) => timeout_at(deadline, events.next()).await,
            None => Ok(events.next().await),
        };
        match event {
            Ok(Some(Event::Paused { cause, .. })) => pauses.handle_paused(Instant::now(), cause),
            Ok(Some(Event::Resumed)) => {
                if let Some(message) = pauses.handle_resumed(Instant::now()) {
                    note::info(message);
                }
            }
            Ok(None) => return,
            _ => {}
        }
    }
}

#[derive(Default)]
struct PauseReporter {
    current: Option<Pause>,
    warned_at: Option<Instant>,
}

struct Pause {
    since: Instant,
    cause: String,
    is_shown: bool,
}

impl PauseReporter {
    fn handle_paused(&mut self, now: Instant, cause: String) {
        let before = self.current.take();
        let (since, is_shown) = before.map_or((now, false), |it| (it.since, it.is_shown));
        self.current = Some(Pause {
            since,
            cause,
            is_shown,
        });
    }

    /// The message for the end of the pause, if its start was shown.
    fn handle_resumed(&mut self, now: Instant) -> Option<String> {
        let Pause { since, cause, .. } = self.current.take().filter(|pause| pause.is_shown)?;
        let length = duration::show(now - since);
        Some(format!(
            "Sending goes on after a pause of {length} ({cause})"
        ))
    }

    fn next_warning_at(&self) -> Option<Instant> {
        let pause = self.current.as_ref()?;
        Some(match self.warned_at {
            None => pause.since,
            Some(last) if pause.is_shown => last + WARN_EVERY,
            Some(last) => (last + WARN_EVERY).min(pause.since + LONG_PAUSE),
        })
    }

    fn poll_warning(&mut self, now: Instant) -> Option<String> {
        self.next_warning_at().filter(|due| *due <= now)?;
        self.warned_at = Some(now);
        let pause = self.current.as_mut()?;
        Some(if std::mem::replace(&mut pause.is_shown, true) {
            let length = duration::show(now - pause.since);
            format!("sending has been paused for {length}: {}", pause.cause)
        } else {
            format!("sending is paused: {}", pause.cause)
        })
    }
}

#[cfg(test)]
mod tests;
