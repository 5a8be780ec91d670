//! How long an operator waits for `status`, for `cancel` of a key, and for a filtered `list`.

use std::time::{Duration, Instant};

use mapier_commands::{Command, Filter, Ledger, Schedule, Timestamp, Verdict};
use mapier_sandbox::Sandbox;

use crate::database::{Database, Kind};
use crate::{Result, SMALL, Sizes, account, median_time, random_key};

const PAGE: usize = 100;

enum Query {
    Status,
    Cancel,
    List(Filter),
}

pub(crate) async fn measure(
    kind: &Kind,
    sandbox: &Sandbox,
    large: &Database,
    sizes: Sizes,
) -> Result<()> {
    let small = Database::filled(kind, sandbox, SMALL).await?;
    let ledgers = [small.open().await?, large.open().await?];
    let [small, large] = [SMALL, sizes.large].map(|entries| format!("{entries} entries"));
    println!("{kind:40}{small:>16}{large:>18}");
    for (name, query) in queries() {
        let time = async |ledger| {
            median_time(sizes.rounds, async || time(&query, ledger, sandbox).await).await
        };
        let (small, large) = (time(&ledgers[0]).await?, time(&ledgers[1]).await?);
        println!("{name:40}{small:>16.1?}{large:>18.1?}");
    }
    println!();
    Ok(())
}

fn queries() -> [(&'static str, Query); 9] {
    let list = |verdict: Option<Verdict>, configure: fn(&mut Filter)| {
        let mut filter = Filter::default();
        filter.verdicts.extend(verdict.map(Some));
        configure(&mut filter);
        Query::List(filter)
    };
    // The last batch and the last minutes, which a scan from the start would reach last.
    let batch = |filter: &mut Filter| filter.batch = Some("batch-9".to_owned());
    let since =
        |filter: &mut Filter| filter.since = Some(Timestamp::now() - Duration::from_secs(600));
    let conversation =
        |filter: &mut Filter| filter.conversation = Some("conversation-1".to_owned());
    let unknown = Some(Verdict::Unknown);
    [
        ("status", Query::Status),
        ("cancel KEY", Query::Cancel),
        ("list --batch", list(None, batch)),
        ("list --conversation", list(None, conversation)),
        ("list --since", list(None, since)),
        ("list --verdict unknown", list(unknown, |_| {})),
        ("list --verdict unknown --batch", list(unknown, batch)),
        (
            "list --verdict unknown --conversation",
            list(unknown, conversation),
        ),
        (
            "list --verdict done --since",
            list(Some(Verdict::Done), since),
        ),
    ]
}

async fn time(query: &Query, ledger: &Ledger, sandbox: &Sandbox) -> Result<Duration> {
    let mut began = Instant::now();
    match query {
        Query::Status => assert!(ledger.status().await?.done > 0),
        Query::Cancel => {
            let rows = [(random_key(), Command::text("conversation-0", "Never mind."))];
            let (account, schedule) = (account(sandbox)?, Schedule::default());
            ledger.enqueue(&account, &rows, &schedule).await?;
            began = Instant::now();
            assert_eq!(ledger.cancel(&rows[0].0).await?.cancelled, 1);
        }
        Query::List(filter) => {
            let page = ledger.list_where(filter, None, PAGE).await?;
            assert!(!page.entries.is_empty());
        }
    }
    Ok(began.elapsed())
}
