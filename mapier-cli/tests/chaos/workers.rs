//! Four reply bots on one PostgreSQL, while one is killed and the database crashes.

use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mapier_commands::store::{self, Access, IfMissing, Table};
use mapier_commands::{
    Account, Client, Command, Cursor, Delivery, InboundMessage, Ledger, Subscription,
};
use mapier_sandbox::{API_KEY, Plan, Sandbox};
use serde_json::Value;
use tokio::process::Child;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep};

use crate::{audit, entries, until};

const WORKERS: usize = 4;
const HANDLERS: usize = 256;
const CONVERSATIONS: usize = 500;
/// A burst of this many messages comes every 100 ms.
const BURST: usize = 30;

pub(crate) async fn run(url: &str, messages: usize) -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.configure(|settings| {
        settings.mix = vec![(50, Plan::succeed()), (1, Plan::succeed().lose_reply())];
    });
    let mut workers = (0..WORKERS)
        .map(|_| start_worker(&sandbox, url))
        .collect::<Result<Vec<_>>>()?;
    sandbox
        .wait_until(|stats| stats.streams_open >= WORKERS)
        .await;

    let began = Instant::now();
    let flood = async {
        for number in 0..messages {
            sandbox.inbound(
                &format!("conversation-{}", number % CONVERSATIONS),
                &number.to_string(),
            );
            if number % BURST == 0 {
                sleep(Duration::from_millis(100)).await;
            }
        }
        anyhow::Ok(())
    };
    let havoc = async {
        sandbox
            .wait_until(|stats| stats.inbound >= messages / 3)
            .await;
        workers
            .swap_remove(fastrand::usize(..WORKERS))
            .kill()
            .await?;
        sandbox
            .wait_until(|stats| stats.inbound >= messages / 2)
            .await;
        // `cargo xtask chaos` reads this line, and answers when the database is back.
        println!("restarting the database");
        spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
        Ok(())
    };
    tokio::try_join!(flood, havoc)?;

    let (ledger, pause) = (Ledger::open(url).await?, Duration::from_secs(1));
    until("a reply to every message", pause, async || {
        Ok(sandbox.stats().settled >= messages)
    })
    .await?;
    let took = began.elapsed();
    until("every verdict", pause, async || {
        Ok(entries(&ledger, &sandbox)
            .await?
            .iter()
            .all(|entry| entry.verdict().is_some()))
    })
    .await?;
    until("every acknowledgement", pause, async || {
        Ok(count_items(url).await? == (messages, 0))
    })
    .await?;

    let [done, not_done, unknown] = audit(&sandbox, &entries(&ledger, &sandbox).await?)?;
    let mut answered = HashSet::new();
    for reply in sandbox.commands() {
        let text = reply.text.context("a reply has no text")?;
        let number: usize = text.split(' ').next().unwrap_or_default().parse()?;
        ensure!(answered.insert(number), "message {number} got two replies");
    }
    ensure!(
        answered.len() == messages,
        "{} of {messages} messages got a reply",
        answered.len()
    );
    for worker in &mut workers {
        ensure!(worker.try_wait()?.is_none(), "a worker has ended");
    }
    println!(
        "{WORKERS} workers, one killed: {messages} messages stored, each with exactly one reply, in {took:.0?}; \
         {done} done, {not_done} not done, {unknown} unknown"
    );
    Ok(())
}

fn start_worker(sandbox: &Sandbox, url: &str) -> Result<Child> {
    let mut worker = tokio::process::Command::new(std::env::current_exe()?);
    worker
        .arg("worker")
        .env_clear()
        .env("MAPIER_BASE_URL", sandbox.url())
        .env("MAPIER_LEDGER", url);
    Ok(worker
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()?)
}

/// How many items the inbox has stored, and how many of them are not acknowledged.
async fn count_items(url: &str) -> Result<(usize, usize)> {
    let mut store = store::open(url, IfMissing::Fail)?;
    spawn_blocking(move || {
        store.begin(Access::Read)?;
        let [all, finished] = [None, Some("finished")]
            .map(|list| store.scan(Table::Items, list, Cursor::START, usize::MAX));
        let stored = all?.len();
        Ok((stored, stored - finished?.len()))
    })
    .await?
}

/// The worker's own process.
pub(crate) async fn work() -> Result<()> {
    let account = Account::new(&std::env::var("MAPIER_BASE_URL")?, API_KEY)?;
    let ledger = Ledger::open(std::env::var("MAPIER_LEDGER")?).await?;
    let client = Client::builder(account, ledger)
        .subscribe(&Subscription::inbox())
        .connect()
        .await?;
    let (mut inbox, mut handlers) = (client.inbox().await?, JoinSet::new());
    loop {
        while handlers.len() > HANDLERS / 2 {
            if let Some(Err(error)) = handlers.join_next().await.transpose()? {
                eprintln!("a message will be offered again: {error}");
            }
        }
        match inbox.next_batch(HANDLERS / 2).await {
            Ok(messages) => handlers.extend(messages.into_iter().map(answer)),
            Err(mapier_commands::Error::Ledger(error)) => eprintln!("{error}"),
            Err(error) => return Err(error.into()),
        }
    }
}

/// The wording differs each time, as a language model's would.
async fn answer(message: Delivery<InboundMessage<'static>>) -> Result<()> {
    let fields: Value = message.parse()?;
    let [conversation, number] =
        ["conversationId", "text"].map(|name| fields[name].as_str().unwrap_or_default());
    let reply = Command::text(
        conversation,
        format!("{number} gets the answer {}", fastrand::u64(..)),
    );
    ensure!(
        message
            .reply(reply)
            .await?
            .accepted()
            .await?
            .command_id()
            .is_some(),
        "the reply was not queued"
    );
    message.ack().await?;
    Ok(())
}
