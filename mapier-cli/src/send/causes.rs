//! Counts the rows that are not done or unknown by their cause.

use std::cmp::Reverse;

use mapier_commands::{Entry, Reason, Verdict};

/// The causes contain the server's text, so their number and length need limits.
const MAX_CAUSES: usize = 20;
const MAX_CHARS: usize = 120;
const OTHER: &str = "other causes";

#[derive(Default)]
pub(super) struct Causes(Vec<Count>);

struct Count {
    verdict: Verdict,
    cause: String,
    rows: u64,
}

/// The index of the count that a row was added to.
#[derive(Clone, Copy)]
pub(super) struct CauseId(u16);

impl Causes {
    pub(super) fn add(&mut self, verdict: Verdict, cause: &str) -> CauseId {
        let mut cause: String = cause.chars().take(MAX_CHARS).collect();
        if self.0.len() >= MAX_CAUSES && self.find(verdict, &cause).is_none() {
            OTHER.clone_into(&mut cause);
        }
        let index = self.find(verdict, &cause).unwrap_or_else(|| {
            self.0.push(Count {
                verdict,
                cause,
                rows: 0,
            });
            self.0.len() - 1
        });
        self.0[index].rows += 1;
        CauseId(index.try_into().expect("there are few causes"))
    }

    /// Takes a row out of its count, and returns the verdict that it had.
    pub(super) fn remove(&mut self, id: CauseId) -> Verdict {
        let count = &mut self.0[usize::from(id.0)];
        count.rows -= 1;
        count.verdict
    }

    /// A line for each cause, the most frequent first.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let mut counts: Vec<_> = self.0.iter().filter(|count| count.rows > 0).collect();
        counts.sort_by_key(|count| Reverse(count.rows));
        (counts.into_iter())
            .map(|count| format!("{} {}: {}", count.rows, count.verdict, count.cause))
    }

    fn find(&self, verdict: Verdict, cause: &str) -> Option<usize> {
        (self.0.iter()).position(|count| count.verdict == verdict && count.cause == cause)
    }
}

/// The settlement's status and error code or, without a settlement, the kind of reason.
pub(super) fn cause(entry: &Entry, reason: Option<&Reason>) -> String {
    let Some(settlement) = entry.settlement() else {
        return reason.map_or_else(|| OTHER.to_owned(), without_details);
    };
    let status = settlement.status();
    match settlement.error_code() {
        Some(code) => format!("{} ({})", status.as_str(), code.as_str()),
        None => status.as_str().to_owned(),
    }
}

/// A reason without the details that differ from row to row.
fn without_details(reason: &Reason) -> String {
    match reason {
        Reason::Refused { status, .. } => format!("Mapier refused it (HTTP {status})"),
        Reason::ResendRefused { .. } => "a reply was lost, and the resend refused".to_owned(),
        Reason::NoStream { .. } => "the response stream did not open in time".to_owned(),
        Reason::NotAccepted { .. } => "no 202 came in time".to_owned(),
        Reason::NoSettlement { .. } => "no settlement came in time".to_owned(),
        Reason::StreamEnded { .. } => "the response stream ended".to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests;
