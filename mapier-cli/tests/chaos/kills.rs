//! `mapier send --batch` under `kill -9`, and run again when only the ledger remembers.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use mapier_commands::{Entry, Stage, Verdict};
use mapier_sandbox::{Line, Plan, Refusal};
use tokio::time::sleep;

use crate::audit::{self, ANY_VERDICT, Counts};
use crate::batch::Batch;
use crate::database::Kind;
use crate::process::Process;
use crate::site::Site;
use crate::wait::until;

const ROWS: usize = 2000;
const CONVERSATIONS: usize = 200;
const KILLS_PER_BATCH: usize = 20;
const OPTIONS: &[&str] = &["--timeout", "5s"];

pub(crate) async fn run(kind: Kind, kills: usize) -> Result<()> {
    let (mut killed, mut counts, mut adopted) = (0, Counts::default(), 0);
    loop {
        let site = new_site(kind).await?;
        let batch = Batch::new(&site, ROWS, CONVERSATIONS)?;
        killed += kill_repeatedly(&batch, KILLS_PER_BATCH.min(kills - killed)).await?;
        recover(&site).await?;
        site.sandbox.configure(|settings| settings.mix.clear());
        batch.send(OPTIONS).await?;
        counts.add(audit::ledger(&site).await?);
        adopted += site.sandbox.stats().adopted;
        if killed == kills {
            println!(
                "{kind}: {killed} kills, {adopted} resends adopted; {counts}; none sent twice, none false, none open"
            );
            run_again(&batch).await?;
            break;
        }
    }
    println!(
        "{kind}: a finished batch sent nothing after the server forgot its keys, after prune, or with a new API key"
    );
    let site = new_site(kind).await?;
    let (attempted, sent) = resume_a_day_later(&Batch::new(&site, ROWS, CONVERSATIONS)?).await?;
    println!(
        "{kind}: a batch killed after {attempted} attempts and resumed a day later sent exactly the other {sent} rows"
    );
    Ok(())
}

/// The budget is about what one batch's senders use, so that some of them meet a 429.
async fn new_site(kind: Kind) -> Result<Site> {
    Site::new(kind, |settings| {
        (settings.line_rate, settings.stream_budget) = (Some(300.0), Some(36));
    })
    .await
}

/// Returns how many kills found the sender still running.
async fn kill_repeatedly(batch: &Batch<'_>, kills: usize) -> Result<usize> {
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
    let sandbox = &batch.site.sandbox;
    sandbox.configure(|settings| {
        settings.mix = faults.map(|plan| (1, plan)).to_vec();
        settings.mix.push((40, Plan::succeed()));
    });
    for killed in 0..kills {
        let (line, posts, delay) = match fastrand::u8(..8) {
            // Kill early, while it opens the ledger, registers as a worker or records its rows.
            0 | 1 => (Line::Online, 0, 300),
            // Its queued commands settle after the kill, when no process is listening.
            2 => (Line::Offline, 1, 1000),
            _ => (Line::Online, fastrand::usize(1..150), 20),
        };
        sandbox.configure(|settings| settings.line = line);
        let delay = Duration::from_millis(fastrand::u64(..delay));
        let was_running = send_and_kill(batch, posts, delay).await?;
        sandbox.configure(|settings| settings.line = Line::Online);
        if !was_running {
            return Ok(killed);
        }
    }
    Ok(kills)
}

/// Kills the sender after `posts` more POSTs and a further `delay`. Returns `false` if it had ended.
async fn send_and_kill(batch: &Batch<'_>, posts: usize, delay: Duration) -> Result<bool> {
    let sandbox = &batch.site.sandbox;
    let target = sandbox.stats().posts + posts;
    let mut sender = batch.start(OPTIONS)?;
    until("POSTs", async || {
        Ok(sandbox.stats().posts >= target || sender.has_ended()?)
    })
    .await?;
    sleep(delay).await;
    let was_running = sender.kill().await?;
    if !was_running {
        sender.finish(ANY_VERDICT).await?;
    }
    audit::output(sandbox, &sender)?;
    Ok(was_running)
}

/// `ledger recover` must close what may have been sent, and must leave the rest to a rerun.
async fn recover(site: &Site) -> Result<()> {
    let waiting = waiting_keys(&entries_after_a_kill(site).await?);
    let posts = site.sandbox.stats().posts;
    let mut recovery = Process::start(site.mapier(&["ledger", "recover"]).args(OPTIONS))?;
    recovery.finish(ANY_VERDICT).await?;
    audit::output(&site.sandbox, &recovery)?;

    let mut entries = site.entries().await?;
    ensure!(
        waiting_keys(&entries) == waiting && !posted(site, posts).any(|key| waiting.contains(&key)),
        "`ledger recover` took a row that had never left"
    );
    entries.retain(|entry| !waiting.contains(entry.key()));
    audit::entries(&site.sandbox, &entries).map(drop)
}

async fn run_again(batch: &Batch<'_>) -> Result<()> {
    let site = batch.site;
    let posts = site.sandbox.stats().posts;
    site.sandbox.forget_keys();
    batch.send(OPTIONS).await?;
    let mut prune = Process::start(&mut site.mapier(&["ledger", "prune", "--older-than", "0s"]))?;
    prune.finish(&[0]).await?;
    batch.send(OPTIONS).await?;

    site.sandbox
        .configure(|settings| settings.api_keys = vec!["a-new-key".to_owned()]);
    let mut sender = Process::start(batch.command(OPTIONS).env("MAPIER_API_KEY", "a-new-key"))?;
    sender.finish(&[1]).await?;
    let notes = sender.notes()?;
    ensure!(notes.contains("MAPIER_ACCOUNT="), "{notes}");
    ensure!(
        site.sandbox.stats().posts == posts,
        "a finished batch was sent again"
    );
    Ok(())
}

/// Returns how many rows had been attempted, and how many were sent on resuming.
async fn resume_a_day_later(batch: &Batch<'_>) -> Result<(usize, usize)> {
    let site = batch.site;
    ensure!(
        send_and_kill(batch, ROWS / 4, Duration::ZERO).await?,
        "the batch ended before it was killed"
    );
    let left = entries_after_a_kill(site).await?;
    let attempted: HashSet<_> = (left.iter())
        .filter(|entry| entry.stage() > Stage::Recorded)
        .map(Entry::key)
        .collect();
    age_by_a_day(site).await?;

    let before = site.sandbox.stats().posts;
    site.sandbox.forget_keys();
    batch.send(OPTIONS).await?;
    let mut posted: Vec<_> = posted(site, before).collect();
    let mut expected = batch.keys.clone();
    expected.retain(|key| !attempted.contains(&**key));
    posted.sort();
    expected.sort();
    ensure!(
        posted == expected,
        "{} rows were posted, and {} had never been attempted",
        posted.len(),
        expected.len()
    );
    let entries = site.entries().await?;
    ensure!(
        entries
            .iter()
            .all(|entry| attempted.contains(entry.key()) || entry.verdict() == Some(Verdict::Done))
    );
    audit::entries(&site.sandbox, &entries)?;
    Ok((attempted.len(), posted.len()))
}

/// Moves the times of every open entry back, as if a day had passed.
async fn age_by_a_day(site: &Site) -> Result<()> {
    let day = match site.database.kind {
        Kind::Sqlite => "86400000000",
        Kind::Postgres | Kind::Pgbouncer => "interval '1 day'",
    };
    let times = [
        "recorded_at",
        "due_at",
        "first_attempt_at",
        "last_attempt_at",
        "queued_at",
    ];
    let changes = times.map(|time| format!("{time} = {time} - {day}"));
    let update = format!(
        "UPDATE mapier_commands SET {} WHERE verdict IS NULL",
        changes.join(", ")
    );
    site.database.execute(update).await
}

/// Waits until the lease has run out, since a server may still commit what the sender sent it last.
async fn entries_after_a_kill(site: &Site) -> Result<Vec<Entry>> {
    site.until_status("the end of a lease", |status| Ok(status.workers == 0))
        .await?;
    site.entries().await
}

fn waiting_keys(entries: &[Entry]) -> BTreeSet<String> {
    let waiting = entries.iter().filter(|it| it.stage() == Stage::Recorded);
    waiting.map(|entry| entry.key().to_owned()).collect()
}

/// The key of each POST but the first `skipped`.
fn posted(site: &Site, skipped: usize) -> impl Iterator<Item = String> {
    let posts = site.sandbox.command_requests().into_iter();
    posts.skip(skipped).filter_map(|post| post.key)
}
