//! `mapier send --batch` under `kill -9`, and run again when only the ledger remembers.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use mapier_commands::store::{self, Access, IfMissing, Row, Table};
use mapier_commands::{Cursor, Entry, Ledger, Stage, Verdict};
use mapier_sandbox::{Plan, Refusal};
use serde_json::Value;

use crate::batch::{Batch, ROWS, SEND};
use crate::{audit, entries};

const KILLS_PER_BATCH: usize = 20;
const DAY_MILLISECONDS: i64 = 24 * 3600 * 1000;

pub(crate) async fn run(name: &str, location: &str, kills: usize) -> Result<()> {
    let ledger = Ledger::open(location).await?;
    let (mut killed, mut totals, mut adopted) = (0, [0; 3], 0);
    let finished = loop {
        let batch = Batch::new(location).await?;
        killed += kill_repeatedly(&batch, KILLS_PER_BATCH.min(kills - killed)).await?;
        let counts = complete(&batch, &ledger).await?;
        totals = std::array::from_fn(|verdict| totals[verdict] + counts[verdict]);
        adopted += batch.sandbox.stats().adopted;
        if killed == kills {
            break batch;
        }
    };
    let [done, not_done, unknown] = totals;
    println!(
        "{name}: {killed} kills, {adopted} resends adopted; {done} done, {not_done} not done, {unknown} unknown; \
         none sent twice, none false, none open"
    );

    run_again(&finished).await?;
    println!(
        "{name}: a finished batch sent nothing after the server forgot its keys, after prune, or with a new API key"
    );
    let (attempted, sent) = resume_a_day_later(&Batch::new(location).await?, &ledger).await?;
    println!(
        "{name}: a batch killed after {attempted} attempts and resumed a day later sent exactly the other {sent} rows"
    );
    Ok(())
}

/// Returns how many kills found the sender still running.
async fn kill_repeatedly(batch: &Batch, kills: usize) -> Result<usize> {
    let faults = [
        Plan::settle("failed"),
        Plan::settle("ambiguous"),
        Plan::succeed().before_reply(),
        Plan::succeed().lose_frame(),
        Plan::succeed().lose_reply(),
        Plan::succeed().reply_with(Refusal::new(502)),
        Plan::lose_request(),
        Plan::refuse(Refusal::new(422)),
        Plan::refuse(Refusal::new(429).retry_after(0)),
    ];
    batch.sandbox.configure(|settings| {
        settings.seed = fastrand::u64(..);
        settings.mix = faults
            .map(|plan| (1, plan))
            .into_iter()
            .chain([(40, Plan::succeed())])
            .collect();
    });
    for killed in 0..kills {
        // One kill in four is timed from the start, to fall on opening, joining and recording.
        let (posts, delay) = if fastrand::u8(..4) == 0 {
            (0, 300)
        } else {
            (fastrand::usize(1..150), 20)
        };
        if !batch
            .send_and_kill(posts, Duration::from_millis(fastrand::u64(..delay)))
            .await?
        {
            return Ok(killed);
        }
    }
    Ok(kills)
}

/// Recovers what the kills left, sends the rest, and returns the count of each verdict.
async fn complete(batch: &Batch, ledger: &Ledger) -> Result<[usize; 3]> {
    batch
        .finish(&["ledger", "recover", "--timeout", "3s"])
        .await?;
    let recovered = own_entries(batch, ledger).await?;
    audit(&batch.sandbox, &recovered)?;
    let recorded: HashSet<_> = recovered.iter().map(Entry::key).collect();
    ensure!(
        batch
            .sandbox
            .commands()
            .iter()
            .all(|command| recorded.contains(&*command.key)),
        "a command was sent unrecorded"
    );

    batch.sandbox.configure(|settings| settings.mix.clear());
    ensure!(batch.finish(&SEND).await? == ROWS, "a row got no verdict");
    batch.check_nothing_is_doubled()?;
    audit(&batch.sandbox, &own_entries(batch, ledger).await?)
}

async fn run_again(batch: &Batch) -> Result<()> {
    let posts = batch.sandbox.stats().posts;
    batch.sandbox.forget_keys();
    ensure!(batch.finish(&SEND).await? == ROWS, "a row got no verdict");
    ensure!(
        batch
            .mapier(&["ledger", "prune", "--older-than", "0s"])?
            .status()
            .await?
            .success(),
        "{}",
        batch.notes()?
    );
    ensure!(batch.finish(&SEND).await? == ROWS, "a row got no verdict");

    batch
        .sandbox
        .configure(|settings| settings.api_keys = vec!["a-new-key".to_owned()]);
    let status = batch
        .mapier(&SEND)?
        .env("MAPIER_API_KEY", "a-new-key")
        .status()
        .await?;
    ensure!(
        status.code() == Some(1) && batch.notes()?.contains("MAPIER_ACCOUNT="),
        "{status}: {}",
        batch.notes()?
    );
    ensure!(
        batch.sandbox.stats().posts == posts,
        "a finished batch was sent again"
    );
    Ok(())
}

/// Returns how many rows had been attempted, and how many were sent on resuming.
async fn resume_a_day_later(batch: &Batch, ledger: &Ledger) -> Result<(usize, usize)> {
    ensure!(
        batch.send_and_kill(ROWS / 4, Duration::ZERO).await?,
        "the batch ended before it was killed"
    );
    let location = batch.ledger.clone();
    tokio::task::spawn_blocking(move || age_by_a_day(&location)).await??;
    let left = own_entries(batch, ledger).await?;
    let attempted: HashSet<_> = left
        .iter()
        .filter(|entry| entry.stage() > Stage::Recorded)
        .map(Entry::key)
        .collect();

    let before = batch.sandbox.stats().posts;
    batch.sandbox.forget_keys();
    ensure!(batch.finish(&SEND).await? == ROWS, "a row got no verdict");
    let mut posted: Vec<_> = batch
        .sandbox
        .command_requests()
        .into_iter()
        .skip(before)
        .filter_map(|request| request.key)
        .collect();
    let mut expected: Vec<_> = batch
        .keys()
        .filter(|key| !attempted.contains(&**key))
        .collect();
    posted.sort();
    expected.sort();
    ensure!(
        posted == expected,
        "{} rows were posted, and {} had never been attempted",
        posted.len(),
        expected.len()
    );
    let entries = own_entries(batch, ledger).await?;
    ensure!(
        entries
            .iter()
            .all(|entry| attempted.contains(entry.key()) || entry.verdict() == Some(Verdict::Done))
    );
    audit(&batch.sandbox, &entries)?;
    Ok((attempted.len(), posted.len()))
}

/// Moves the times of every open entry back, which is all that a day does to a ledger at rest.
fn age_by_a_day(location: &str) -> Result<()> {
    let mut store = store::open(location, IfMissing::Fail)?;
    store.begin(Access::Write)?;
    let mut rows = Vec::new();
    for found in store.scan(Table::Entries, None, Cursor::START, usize::MAX)? {
        let mut entry: Value = serde_json::from_str(&found.value)?;
        if entry.get("closed").is_none() {
            for time in ["/recorded_at", "/first_attempt_at", "/queued/at"] {
                if let Some(time) = entry.pointer_mut(time) {
                    *time = time.as_i64().map(|time| time - DAY_MILLISECONDS).into();
                }
            }
            let list = entry["account"]
                .as_str()
                .map(|account| format!("{account}/open"));
            rows.push(Row {
                key: found.key,
                list,
                rank: found.cursor.rank,
                value: entry.to_string(),
            });
        }
    }
    store.write(Table::Entries, &rows, &[])?;
    Ok(store.commit()?)
}

async fn own_entries(batch: &Batch, ledger: &Ledger) -> Result<Vec<Entry>> {
    let mut entries = entries(ledger, &batch.sandbox).await?;
    entries.retain(|entry| batch.owns(entry.key()));
    Ok(entries)
}
