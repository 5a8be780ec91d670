//! Which of a command's settlements stands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::key::digest;
use crate::stamp::{CLOCK_SLACK, Stamp};
use crate::{Settlement, Verdict};

/// How many earlier frames are known again. Mapier sends one frame a command, and rarely a second.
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

    /// Takes in a frame, and says whether it now stands in place of what stood before.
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
            // A worker that could not write for a while brings a frame that the others missed.
            // A stamp ahead of the clock proves nothing about order.
            if received_at + CLOCK_SLACK < self.received_at && self.received_at <= now {
                self.may_have_happened |= settlement.verdict() != Verdict::NotDone;
                self.remember(identity);
                return false;
            }
            self.retire_current();
        }
        self.may_have_happened |= settlement.verdict() != Verdict::NotDone;
        self.current = Some(json.into());
        self.received_at = received_at;
        true
    }

    /// Drops the frame, and keeps enough to know a copy of it.
    pub(crate) fn retire_current(&mut self) {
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
mod tests {
    use super::*;

    fn handle(frames: &mut Frames, status: &str, received_at: i64, now: i64) -> bool {
        let json = format!(r#"{{"commandId":"c","status":"{status}"}}"#);
        frames.handle(
            &Settlement::decode(&json).unwrap(),
            Stamp(received_at * 1000),
            Stamp(now * 1000),
        )
    }

    #[test]
    fn a_copy_with_its_fields_in_another_order_is_still_a_copy() {
        let mut frames = Frames::default();
        assert!(handle(&mut frames, "ambiguous", 0, 0) && handle(&mut frames, "succeeded", 1, 1));
        let copy = Settlement::decode(r#"{ "status":"ambiguous", "commandId":"c" }"#).unwrap();
        assert!(!frames.handle(&copy, Stamp(2000), Stamp(2000)));
        frames.retire_current();
        assert!(!handle(&mut frames, "succeeded", 3, 3));
    }

    #[test]
    fn an_older_frame_that_is_written_late_does_not_stand_but_still_forbids_a_retry() {
        let mut frames = Frames::default();
        assert!(handle(&mut frames, "failed", 9_000, 9_000));
        assert!(!handle(&mut frames, "ambiguous", 1_000, 20_000));
        assert_eq!(frames.settlement().unwrap().verdict(), Verdict::NotDone);
        assert!(frames.may_have_happened);
    }

    #[test]
    fn a_slow_worker_that_writes_first_does_not_make_the_newer_frame_look_older() {
        let mut frames = Frames::default();
        assert!(handle(&mut frames, "ambiguous", 9_000, 9_000));
        assert!(!handle(&mut frames, "ambiguous", 1_000, 9_001));
        assert!(handle(&mut frames, "succeeded", 2_000, 9_001));
    }

    #[test]
    fn a_new_frame_stands_after_the_clock_is_set_back() {
        let mut frames = Frames::default();
        assert!(handle(&mut frames, "ambiguous", 900_000, 900_000));
        assert!(handle(&mut frames, "succeeded", 5_000, 5_000));
    }
}
