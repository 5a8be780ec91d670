//! Decides when refusals of the stream itself are final.

use std::time::Duration;

use mapier_stream::Moment;

/// Each 401 leads to a new login, so this many in a row show that no token will do.
const MAX_REFUSALS: u32 = 5;
/// Throttling looks like a lack of permission, but ends within a minute.
const THROTTLING: Duration = Duration::from_secs(70);

/// The server refuses the stream, and another attempt will not help.
#[derive(Debug)]
pub(crate) struct FinalRefusal {
    pub(crate) status: u16,
}

#[derive(Debug, Default)]
pub(super) struct Refusals {
    ever_accepted: bool,
    /// The latest status, since when it has been the answer, and how often.
    run: Option<(u16, Moment, u32)>,
}

impl Refusals {
    pub(super) fn handle_accepted(&mut self) {
        self.ever_accepted = true;
        self.run = None;
    }

    pub(super) fn handle_refused(&mut self, now: Moment, status: u16) -> Result<(), FinalRefusal> {
        let (_, since, count) =
            (self.run.filter(|run| run.0 == status)).unwrap_or((status, now, 0));
        let count = count.saturating_add(1);
        self.run = Some((status, since, count));
        let is_final = match status {
            401 => count >= MAX_REFUSALS,
            403 | 429 => count >= MAX_REFUSALS && now - since >= THROTTLING,
            // A web server answers so while the application behind it restarts.
            404 => !self.ever_accepted,
            408 | 500.. => false,
            _ => true,
        };
        if is_final {
            return Err(FinalRefusal { status });
        }
        Ok(())
    }
}
