//! An entry as a line: its verdict, server and account, since a ledger may hold a sandbox's entries
//! beside live ones.

use mapier_commands::{Account, Entry, Settlement};

use crate::output::text::DIM;
use crate::output::{Line, Object, Text};
use crate::verdicts::VerdictLine;

/// The two forms differ only as text; their JSON is the same.
pub(super) enum EntryLine<'a> {
    Short(&'a Entry),
    Detailed(&'a Entry),
}

impl Line for EntryLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let (Self::Short(entry) | Self::Detailed(entry)) = *self;
        VerdictLine::from(entry).json(object);
        object
            .string("stage", entry.stage().as_str())
            .value("batch", &entry.batch())
            .string("type", entry.command_type())
            .value("conversation", &entry.conversation_id())
            .string("baseUrl", entry.base_url())
            .string("account", entry.account())
            .value("recordedAt", &entry.recorded_at())
            .value("closedAt", &entry.closed_at());
    }

    fn text(&self, text: &mut Text<'_>) {
        match self {
            Self::Short(entry) => short(entry, text),
            Self::Detailed(entry) => detailed(entry, text),
        }
    }
}

fn short(entry: &Entry, text: &mut Text<'_>) {
    text.styled(DIM, format_args!("{:.0}  ", entry.recorded_at()));
    VerdictLine::from(entry).text(text);
    if entry.verdict().is_none() {
        text.plain("  ").plain(entry.stage().as_str());
    }
    if let Some(batch) = entry.batch() {
        text.styled(DIM, format_args!("  batch {batch}"));
    }
    if entry.base_url() != Account::LIVE_URL {
        text.styled(DIM, format_args!("  {}", entry.base_url()));
    }
}

fn detailed(entry: &Entry, text: &mut Text<'_>) {
    VerdictLine::from(entry).text(text);
    let (recorded, closed) = (Some(entry.recorded_at()), entry.closed_at());
    let [recorded, closed] = [recorded, closed].map(|at| at.map(|at| format!("{at:.3}")));
    let settlement = entry.settlement();
    for (name, value) in [
        ("stage", Some(entry.stage().as_str())),
        ("batch", entry.batch()),
        ("type", Some(entry.command_type())),
        ("conversation", entry.conversation_id()),
        ("command", entry.command_id()),
        ("server", Some(entry.base_url())),
        ("account", Some(entry.account())),
        ("recorded", recorded.as_deref()),
        ("closed", closed.as_deref()),
        ("settlement", settlement.as_ref().map(Settlement::json)),
    ] {
        if let Some(value) = value {
            let label = format_args!("  {name:14}");
            text.newline().styled(DIM, label).plain(value);
        }
    }
}
