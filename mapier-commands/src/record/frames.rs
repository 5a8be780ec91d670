//! Decides which settlement counts, if a command gets several.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::key::digest;
use crate::stamp::{CLOCK_SLACK, Stamp};
use crate::{Settlement, Verdict};

/// How many replaced frames are remembered, so that their copies are ignored. Mapier sends one
/// frame for a command, and rarely a second.
const MAX_EARLIER: usize = 32;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frames {
    pub(crate) current: Option<Arc<str>>,
    /// When the current frame was first received, by any worker.
    pub(crate) received_at: Stamp,
    /// The hashes of the frames that it replaced.
    pub(crate) earlier: Vec<String>,
    /// Whether any frame, even one since replaced, said something other than "not done".
    pub(crate) may_have_happened: bool,
}

impl Frames {
    pub(crate) fn settlement(&self) -> Option<Settlement<'_>> {
        Settlement::decode(self.current.as_deref()?).ok()
    }

    /// Handles a frame, and returns whether it has become the current one.
    pub(crate) fn handle(
        &mut self,
        settlement: &Settlement<'_>,
        received_at: Stamp,
        now: Stamp,
    ) -> bool {
        let json = settlement.json();
        if self.current.is_some() || !self.earlier.is_empty() {
            let current = self.current.as_deref();
            if current == Some(json) {
                if received_at + CLOCK_SLACK / 2 < self.received_at {
                    self.received_at = received_at;
                }
                return false;
            }
            let identity = identity(json);
            if self.earlier.contains(&identity)
                || current.is_some_and(|current| self::identity(current) == identity)
            {
                return false;
            }
            // An older frame can be written late, by a worker that could not reach the ledger. The
            // times are compared only if the current frame's is not in the future, as it is after
            // the clock was set back.
            if received_at + CLOCK_SLACK < self.received_at && self.received_at <= now {
                self.may_have_happened |= settlement.verdict() != Verdict::NotDone;
                self.remember(identity);
                return false;
            }
            self.drop_current();
        }
        self.may_have_happened |= settlement.verdict() != Verdict::NotDone;
        self.current = Some(json.into());
        self.received_at = received_at;
        true
    }

    /// Drops the current frame, and remembers its hash so that a copy is ignored.
    pub(crate) fn drop_current(&mut self) {
        if let Some(current) = self.current.take() {
            self.remember(identity(&current));
        }
    }

    fn remember(&mut self, identity: String) {
        if self.earlier.len() == MAX_EARLIER {
            self.earlier.remove(0);
        }
        self.earlier.push(identity);
    }
}

/// The same for frames that differ only in spacing or in the order of their fields.
fn identity(json: &str) -> String {
    let canonical = serde_json::from_str(json).map(|mut value: serde_json::Value| {
        value.sort_all_objects();
        value.to_string()
    });
    digest(&[canonical.as_deref().unwrap_or(json)])
}

#[cfg(test)]
mod tests;
