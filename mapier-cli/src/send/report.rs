//! The verdicts that a batch has printed, so that it can report those that change afterwards.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use mapier_commands::{Entry, Outcome, Reason, RetryAdvice, Verdict};

use super::causes::{self, CauseId, Causes};
use crate::exit::Exit;
use crate::output::note;
use crate::verdicts::{self, Tally};

#[derive(Default)]
pub(super) struct Report {
    tally: Tally,
    /// The rows that are not done only because of a bad API key, which is an error.
    unauthenticated: u64,
    causes: Causes,
    /// Every row that is not "done", by a hash of its key.
    unsuccessful: HashMap<u64, CountedRow>,
    hasher: RandomState,
}

struct CountedRow {
    cause: CauseId,
    is_retryable: bool,
}

impl Report {
    pub(super) fn add(&mut self, outcome: &Outcome) {
        self.tally.add(outcome.verdict());
        self.unauthenticated += u64::from(verdicts::exit_status(outcome) == Exit::Error);
        self.count_cause(outcome, outcome.verdict(), outcome.reason());
    }

    /// Updates a row's verdict from the ledger, and warns if it differs from the printed one.
    pub(super) fn revise(&mut self, entry: &Entry) {
        let (key, Some(verdict)) = (entry.key(), entry.verdict()) else {
            return;
        };
        let counted = self.unsuccessful.remove(&self.hasher.hash_one(key));
        let printed = counted.map_or(Verdict::Done, |counted| self.causes.remove(counted.cause));
        self.count_cause(entry, verdict, entry.reason());
        if verdict != printed {
            note::warning(format_args!(
                "{key} was printed as {printed}, and has since become {verdict}"
            ));
            self.tally.replace(printed, verdict);
        }
    }

    fn count_cause(&mut self, entry: &Entry, verdict: Verdict, reason: Option<&Reason>) {
        if verdict != Verdict::Done {
            let counted = CountedRow {
                cause: self.causes.add(verdict, &causes::cause(entry, reason)),
                is_retryable: entry.retry_advice() == RetryAdvice::Worthwhile,
            };
            (self.unsuccessful).insert(self.hasher.hash_one(entry.key()), counted);
        }
    }

    pub(super) fn causes(&self) -> &Causes {
        &self.causes
    }

    /// How many rows are worth sending again.
    pub(super) fn retryable(&self) -> u64 {
        self.unsuccessful
            .values()
            .filter(|row| row.is_retryable)
            .count() as u64
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally
    }

    /// The highest exit status of the rows.
    pub(super) fn exit(&self) -> Exit {
        if self.tally.unknown > 0 {
            Exit::Unknown
        } else if self.tally.not_done > self.unauthenticated {
            Exit::NotDone
        } else if self.unauthenticated > 0 {
            Exit::Error
        } else {
            Exit::Done
        }
    }
}
