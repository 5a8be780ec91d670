//! `ledger list`: the entries that pass a filter, as lines or as CSV.

use clap::ValueEnum;
use mapier_commands::{Entry, Filter, Ledger, Timestamp, Verdict};

use super::entry_line::EntryLine;
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::{time, verdicts};

const EXAMPLES: &str = "\
Examples:
  mapier ledger list --verdict unknown,open
  mapier ledger list --conversation ID --since 24h
  mapier ledger list --batch spring-sale --format csv > spring-sale.csv";

const PAGE_SIZE: usize = 1000;

const CSV_HEADER: [&str; 15] = [
    "key",
    "verdict",
    "status",
    "error_code",
    "reason",
    "command_id",
    "tries",
    "stage",
    "batch",
    "type",
    "conversation",
    "base_url",
    "account",
    "recorded_at",
    "closed_at",
];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only the entries with one of these verdicts
    #[arg(long, value_delimiter = ',')]
    verdict: Vec<VerdictFilter>,
    /// Only the rows of the batch with this name
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
    /// Only the commands to this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only those recorded since a time ('2027-03-01 09:00', local) or within a duration (24h)
    #[arg(long, value_name = "TIME|DURATION", value_parser = time::parse_or_ago)]
    since: Option<Timestamp>,
    /// Lines as other commands print them, or CSV for a spreadsheet
    #[arg(long, default_value = "lines")]
    format: Format,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum VerdictFilter {
    Done,
    #[value(alias = "not-done")]
    NotDone,
    Unknown,
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Lines,
    Csv,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    let (format, filter) = (args.format, args.filter());
    let mut page = ledger.list_where(&filter, None, PAGE_SIZE).await?;
    if format == Format::Csv {
        output.start_csv(&CSV_HEADER).await;
    }
    if page.entries.is_empty() && page.next.is_none() {
        note::info("No entries");
    }
    loop {
        for entry in &page.entries {
            match format {
                Format::Lines => output.emit(&EntryLine::Short(entry)).await,
                Format::Csv => output.emit_csv(&cells(entry)).await,
            }
        }
        if page.next.is_none() {
            return Ok(Exit::Done);
        }
        page = ledger.list_where(&filter, page.next, PAGE_SIZE).await?;
    }
}

impl Args {
    fn filter(self) -> Filter {
        let verdict = |wanted| match wanted {
            VerdictFilter::Done => Some(Verdict::Done),
            VerdictFilter::NotDone => Some(Verdict::NotDone),
            VerdictFilter::Unknown => Some(Verdict::Unknown),
            VerdictFilter::Open => None,
        };
        let mut filter = Filter::default();
        filter.verdicts = self.verdict.into_iter().map(verdict).collect();
        filter.batch = self.batch;
        filter.conversation = self.conversation.map(|id| id.trim().to_owned());
        filter.since = self.since;
        filter
    }
}

fn cells(entry: &Entry) -> [String; CSV_HEADER.len()] {
    let [verdict, status, error_code, reason, command_id] = verdicts::cells(entry);
    let time = |at: Timestamp| format!("{at:.3}");
    [
        entry.key().to_owned(),
        verdict,
        status,
        error_code,
        reason,
        command_id,
        entry.tries().to_string(),
        entry.stage().as_str().to_owned(),
        entry.batch().unwrap_or_default().to_owned(),
        entry.command_type().to_owned(),
        entry.conversation_id().unwrap_or_default().to_owned(),
        entry.base_url().to_owned(),
        entry.account().to_owned(),
        time(entry.recorded_at()),
        entry.closed_at().map(time).unwrap_or_default(),
    ]
}
