//! Renews a credential once, however many requests were refused with it.

/// Says what a request should do after the server has rejected its credential.
///
/// Each request remembers the [`generation`](Self::generation) that it was sent with. The owner
/// holds the credential itself, renews it, and wakes the requests that wait.
///
/// ```
/// # use mapier_stream::{Renewal, RenewalStep};
/// let mut renewal = Renewal::default();
/// let sent_with = renewal.generation();
///
/// // Three requests come back with a 401, the last of them late.
/// assert_eq!(renewal.after_rejection(sent_with), RenewalStep::Start);
/// renewal.start();
/// assert_eq!(renewal.after_rejection(sent_with), RenewalStep::Wait);
/// renewal.finish(true);
/// assert_eq!(renewal.after_rejection(sent_with), RenewalStep::Repeat);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Renewal {
    generation: u64,
    is_running: bool,
}

/// What a request whose credential was rejected should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenewalStep {
    /// Send it again: the credential has been renewed since it was sent.
    Repeat,
    /// Wait for the renewal that is running.
    Wait,
    /// Call [`Renewal::start`], renew the credential, and call [`Renewal::finish`].
    Start,
}

impl Renewal {
    /// How often the credential has been renewed.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Whether a renewal has started and not finished.
    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// What to do about a rejection of the credential of generation `sent_with`.
    pub fn after_rejection(&self, sent_with: u64) -> RenewalStep {
        if sent_with != self.generation {
            RenewalStep::Repeat
        } else if self.is_running {
            RenewalStep::Wait
        } else {
            RenewalStep::Start
        }
    }

    /// A renewal starts.
    pub fn start(&mut self) {
        self.is_running = true;
    }

    /// The renewal ends, with a new credential or without. Returns whether a new generation began,
    /// which it does not if no renewal was running, as when one answers after its timeout.
    pub fn finish(&mut self, renewed: bool) -> bool {
        let is_new = std::mem::take(&mut self.is_running) && renewed;
        self.generation += u64::from(is_new);
        is_new
    }
}

#[cfg(test)]
mod tests;
