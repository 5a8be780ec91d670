//! Four bots on one ledger, while one is killed, the database crashes and the line goes offline.

use std::time::Duration;

use anyhow::Result;
use mapier_sandbox::{Line, Plan};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::database::Kind;
use crate::inbound::InboundMessages;
use crate::process::Process;
use crate::site::Site;
use crate::wait::until;

const BOTS: usize = 4;
const CONVERSATIONS: usize = 500;
/// A burst of this many messages comes every 100 ms.
const BURST: usize = 30;
const OFFLINE: Duration = Duration::from_secs(5);

pub(crate) async fn run(kind: Kind, messages: usize) -> Result<()> {
    let site = Site::new(kind, |settings| {
        (settings.line_rate, settings.stream_budget) = (Some(500.0), Some(30));
        settings.mix = vec![(50, Plan::succeed()), (1, Plan::succeed().lose_reply())];
    })
    .await?;
    let mut bots = site.start_bots(BOTS).await?;
    let inbound = InboundMessages::new(&site, CONVERSATIONS);

    let began = Instant::now();
    let flood = async {
        for number in 0..messages {
            inbound.send();
            if number % BURST == 0 {
                sleep(Duration::from_millis(100)).await;
            }
        }
        anyhow::Ok(())
    };
    let reach = async |count| until("the flood", async || Ok(inbound.sent() >= count)).await;
    let faults = async {
        reach(messages / 3).await?;
        bots.swap_remove(fastrand::usize(..BOTS)).kill().await?;
        reach(messages / 2).await?;
        if kind != Kind::Sqlite {
            restart_the_database().await?;
        }
        reach(messages * 2 / 3).await?;
        let set_line = |line| site.sandbox.configure(|settings| settings.line = line);
        set_line(Line::Offline);
        sleep(OFFLINE).await;
        set_line(Line::Online);
        Ok(())
    };
    tokio::try_join!(flood, faults)?;

    until("a reply to every message", async || {
        bots.iter_mut().try_for_each(Process::check_is_running)?;
        Ok(site.sandbox.stats().settled >= messages)
    })
    .await?;
    let took = began.elapsed();
    let counts = inbound.check_replies().await?;
    bots.iter_mut().try_for_each(Process::check_is_running)?;
    println!(
        "{kind}: {BOTS} bots, one killed: {messages} messages stored, each with exactly one reply \
         and in its conversation's order, in {took:.0?}; {counts}"
    );
    Ok(())
}

/// `cargo xtask chaos` reads this line, and answers when the database is back.
async fn restart_the_database() -> Result<()> {
    println!("restarting the database");
    spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    Ok(())
}
