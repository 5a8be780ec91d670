//! What a command costs from `send` to its verdict, with 256 in flight and a sandbox that settles at
//! once. The two sizes take turns, and the small ledger is made anew for each round.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use mapier_commands::hooks::{Hooks, Transaction};
use mapier_commands::{Client, Command, LedgerError, Timestamp, Verdict};
use mapier_sandbox::Sandbox;

use crate::database::{Database, Kind};
use crate::{Result, SMALL, Sizes, account, median, random_key};

const IN_FLIGHT: usize = 256;

pub(crate) async fn measure(
    kind: &Kind,
    sandbox: &Sandbox,
    large: &Database,
    sizes: Sizes,
) -> Result<()> {
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..sizes.rounds {
        let small = Database::filled(kind, sandbox, SMALL).await?;
        rounds[0].push(round(sandbox, &small, sizes.commands).await?);
        rounds[1].push(round(sandbox, large, sizes.commands).await?);
    }
    let [small, large] = rounds.map(median);
    println!("{kind:40}{:>12}{:>20}", "commands/s", "commands a commit");
    for (entries, (time, commits)) in [(SMALL, small), (sizes.large, large)] {
        let commands = f64::from(sizes.commands);
        println!(
            "{:40}{:12.0}{:20.1}",
            format!("{entries} entries"),
            commands / time.as_secs_f64(),
            commands / f64::from(commits)
        );
    }
    println!(
        "{} entries: {:.2} times the cost (goal: within 1.5)\n",
        sizes.large,
        large.0.div_duration_f64(small.0)
    );
    Ok(())
}

/// The time that the commands took, and the commits that wrote something.
async fn round(sandbox: &Sandbox, database: &Database, commands: u32) -> Result<(Duration, u32)> {
    sandbox.reset();
    sandbox.configure(|settings| settings.settle_delay = Duration::ZERO);
    let commits = Arc::new(Commits::default());
    let ledger = database.open().await?.with_hooks(commits.clone());
    let client = Client::connect(account(sandbox)?, ledger).await?;
    client.ready().await?;

    let send = async |number: u32| {
        let conversation = format!("conversation-{}", number % 1000);
        let command = Command::text(conversation, "Your order is on its way.");
        let outcome = client.send(&random_key(), command).await?.settled().await?;
        assert_eq!(outcome.verdict(), Verdict::Done);
        Ok::<_, mapier_commands::Error>(())
    };
    commits.0.store(0, Ordering::Relaxed);
    let began = Instant::now();
    let mut sending = stream::iter(0..commands)
        .map(&send)
        .buffer_unordered(IN_FLIGHT);
    while sending.next().await.transpose()?.is_some() {}
    let figures = (began.elapsed(), commits.0.load(Ordering::Relaxed));
    client.shutdown(Duration::ZERO).await?;
    Ok(figures)
}

#[derive(Default)]
struct Commits(AtomicU32);

impl Hooks for Commits {
    fn clock(&self, told: Timestamp) -> Timestamp {
        told
    }

    fn before<'a>(&'a self, _: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>> {
        Box::pin(async { Ok(()) })
    }

    fn after<'a>(&'a self, transaction: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>> {
        self.0
            .fetch_add(transaction.is_write().into(), Ordering::Relaxed);
        Box::pin(async { Ok(()) })
    }
}
