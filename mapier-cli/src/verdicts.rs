//! Verdicts as lines, as a tally and as an exit status.

use std::fmt;

use anstyle::Style;
use mapier_commands::{Entry, LedgerError, Outcome, Reason, Verdict};

use crate::exit::Exit;
use crate::output::text::{BAD, DIM, DOUBT, GOOD};
use crate::output::{Line, Object, Text, note};

/// A verdict, as text and as the JSON that the gateway also serves.
pub(crate) struct VerdictLine<'a> {
    entry: &'a Entry,
    verdict: Option<Verdict>,
    reason: Option<&'a Reason>,
    json: mapier_gateway::VerdictLine<'a>,
}

impl<'a> From<&'a Outcome> for VerdictLine<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self {
            entry: outcome,
            verdict: Some(outcome.verdict()),
            reason: outcome.reason(),
            json: outcome.into(),
        }
    }
}

impl<'a> From<&'a Entry> for VerdictLine<'a> {
    fn from(entry: &'a Entry) -> Self {
        Self {
            entry,
            verdict: entry.verdict(),
            reason: entry.reason(),
            json: entry.into(),
        }
    }
}

impl Line for VerdictLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        object.flatten(&self.json);
    }

    fn text(&self, text: &mut Text<'_>) {
        match self.verdict {
            Some(verdict) => text.styled(style(verdict), format_args!("{verdict:8}")),
            None => text.styled(DIM, "open    "),
        };
        text.plain("  ").plain(self.entry.key());
        let settlement = self.entry.settlement();
        if let Some(settlement) = settlement.filter(|_| self.verdict != Some(Verdict::Done)) {
            text.plain("  ").plain(settlement.status().as_str());
            if let Some(code) = settlement.error_code() {
                text.plain(format_args!(" ({})", code.as_str()));
            }
        }
        if let Some(reason) = self.reason {
            text.plain("  ").plain(reason);
        }
        if self.entry.tries() > 1 {
            text.styled(DIM, format_args!("  {} tries", self.entry.tries()));
        }
        if self.entry.adopted() {
            text.styled(DIM, "  Mapier knew this key, and sent nothing new");
        }
    }
}

fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Done => GOOD,
        Verdict::NotDone => BAD,
        Verdict::Unknown => DOUBT,
    }
}

/// Verdict, status, error code, reason and command id, as cells of CSV.
pub(crate) fn cells(entry: &Entry) -> [String; 5] {
    let settlement = entry.settlement();
    let settlement = settlement.as_ref();
    [
        Some(entry.verdict().map_or("open", Verdict::as_str).to_owned()),
        settlement.map(|settlement| settlement.status().as_str().to_owned()),
        settlement.and_then(|settlement| Some(settlement.error_code()?.as_str().to_owned())),
        entry.reason().map(ToString::to_string),
        entry.command_id().map(str::to_owned),
    ]
    .map(Option::unwrap_or_default)
}

/// Whether it ended as not done before Mapier queued it, as after a 422.
pub(crate) fn was_never_queued(entry: &Entry) -> bool {
    entry.verdict() == Some(Verdict::NotDone) && entry.command_id().is_none()
}

/// Whether it was cancelled, resolved or past its send-by time. Only a retry sends it then.
pub(crate) fn was_closed_deliberately(entry: &Entry) -> bool {
    matches!(
        entry.reason(),
        Some(Reason::Cancelled | Reason::TooLate | Reason::Resolved { .. })
    )
}

/// Whether the client stopped before the command had its verdict.
pub(crate) fn was_stopped(outcome: &Outcome) -> bool {
    outcome.reason() == Some(&Reason::ShutDown)
}

/// Whether Mapier rejected the API key of this run. A stored unknown with that reason does not
/// count, since it may date from an earlier API key.
pub(crate) fn api_key_was_rejected(outcome: &Outcome) -> bool {
    outcome.reason() == Some(&Reason::Unauthenticated)
        && Entry::verdict(outcome) != Some(Verdict::Unknown)
}

/// Reports a ledger that failed while a command was open. The command may have been sent, so the
/// status is 4: a script could take 1 to mean "not sent".
pub(crate) fn report_ledger_failure(error: &LedgerError) -> Exit {
    note::error(format_args!("the verdict is unknown, because {error:#}"));
    Exit::Unknown
}

pub(crate) fn exit_status(outcome: &Outcome) -> Exit {
    match outcome.verdict() {
        Verdict::Done => Exit::Done,
        Verdict::NotDone if outcome.reason() == Some(&Reason::Unauthenticated) => Exit::Error,
        Verdict::NotDone => Exit::NotDone,
        Verdict::Unknown => Exit::Unknown,
    }
}

/// How many commands got each verdict.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Tally {
    pub(crate) done: u64,
    pub(crate) not_done: u64,
    pub(crate) unknown: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, verdict: Verdict) {
        *self.count(verdict) += 1;
    }

    pub(crate) fn replace(&mut self, old: Verdict, new: Verdict) {
        *self.count(old) -= 1;
        self.add(new);
    }

    fn count(&mut self, verdict: Verdict) -> &mut u64 {
        match verdict {
            Verdict::Done => &mut self.done,
            Verdict::NotDone => &mut self.not_done,
            Verdict::Unknown => &mut self.unknown,
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.done + self.not_done + self.unknown
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (done, not_done, unknown) = (self.done, self.not_done, self.unknown);
        write!(f, "{done} done, {not_done} not done, {unknown} unknown")
    }
}
