//! The verdicts that a batch has printed, so that it can own up to those that change meanwhile.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use mapier_commands::{Entry, Outcome, Verdict};

use crate::exit::Exit;
use crate::output::note;
use crate::verdicts::{self, Tally};

#[derive(Default)]
pub(super) struct Report {
    tally: Tally,
    /// The rows that are not done only because of a bad API key, which is an error.
    unauthenticated: u64,
    /// Every verdict but "done", by a hash of its key.
    others: HashMap<u64, Verdict>,
    hasher: RandomState,
}

impl Report {
    pub(super) fn add(&mut self, outcome: &Outcome) {
        let verdict = outcome.verdict();
        self.tally.add(verdict);
        self.unauthenticated += u64::from(verdicts::exit(outcome) == Exit::Error);
        if verdict != Verdict::Done {
            let key = self.hasher.hash_one(outcome.key());
            self.others.insert(key, verdict);
        }
    }

    /// Takes the ledger's verdict for a row that was added, and warns if it is another.
    pub(super) fn revise(&mut self, entry: &Entry) {
        let key = entry.key();
        let printed = self.others.get(&self.hasher.hash_one(key));
        let printed = printed.copied().unwrap_or(Verdict::Done);
        if let Some(verdict) = entry.verdict().filter(|verdict| *verdict != printed) {
            note::warning(format_args!(
                "{key} was printed as {printed}, and has since become {verdict}"
            ));
            self.tally.replace(printed, verdict);
        }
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
