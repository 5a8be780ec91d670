//! One of three busy bots gets SIGSTOP at a random point. The others must go on without it.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use crate::database::Kind;
use crate::inbound::InboundMessages;
use crate::process::Process;
use crate::site::Site;
use crate::wait::until;

const BOTS: usize = 3;
/// So many that a new message seldom waits behind one that the frozen bot holds.
const CONVERSATIONS: usize = 5000;
const MESSAGE_EVERY: Duration = Duration::from_millis(25);
/// Long enough for the others to take over the bot's commands and its listener's place.
const LONG_FREEZE: Duration = Duration::from_secs(6);

pub(crate) async fn run(kind: Kind, freezes: usize) -> Result<()> {
    let site = Site::new(kind, |settings| {
        (settings.line_rate, settings.stream_budget) = (Some(200.0), Some(120));
    })
    .await?;
    let mut bots = site.start_bots(BOTS).await?;
    let inbound = InboundMessages::new(&site, CONVERSATIONS);

    let mut stalls = Vec::new();
    let freezing = async {
        for round in 0..freezes {
            sleep(Duration::from_micros(fastrand::u64(..300_000))).await;
            let bot = &mut bots[fastrand::usize(..BOTS)];
            stalls.push(freeze(&site, &inbound, bot, round).await?);
            wake(&inbound, bot).await?;
        }
        anyhow::Ok(())
    };
    inbound.send_during(MESSAGE_EVERY, freezing).await?;

    let counts = inbound.check_replies().await?;
    stalls.sort();
    println!(
        "{kind}: {freezes} freezes; the others answered a message and sent an outbox row within \
         {:.2?} (median) and {:.2?} (longest; goal: seconds); each bot carried on; \
         {} messages answered once and in order; {counts}",
        stalls.get(freezes / 2).copied().unwrap_or_default(),
        stalls.last().copied().unwrap_or_default(),
        inbound.sent()
    );
    counts.check_all_are_done()
}

/// Keeps the bot frozen until the others have done new work of each kind. Returns how long that took.
async fn freeze(
    site: &Site,
    inbound: &InboundMessages<'_>,
    bot: &mut Process,
    round: usize,
) -> Result<Duration> {
    bot.signal("STOP").await?;
    let (began, first) = (Instant::now(), inbound.sent());
    let key = format!("outbox-{round}");
    let insert = format!(
        "INSERT INTO mapier_outbox (key, conversation, text) VALUES ('{key}', '{key}', '{key}')"
    );
    site.database.execute(insert).await?;
    let done = format!("mapier_messages WHERE key = '{key}' AND verdict = 'done'");
    until("the other bots", async || {
        Ok(site.sandbox.sent_with_key(&key) == 1
            && inbound.replies().any(|reply| reply.number >= first)
            && site.database.count(&done).await? == 1)
    })
    .await?;
    let stall = began.elapsed();
    if round.is_multiple_of(5) {
        sleep_until(began + LONG_FREEZE).await;
    }
    Ok(stall)
}

/// Returns once the bot has answered a message that came after it woke.
async fn wake(inbound: &InboundMessages<'_>, bot: &mut Process) -> Result<()> {
    bot.signal("CONT").await?;
    let first = inbound.sent();
    until("the bot that woke", async || {
        bot.check_is_running()?;
        let mut replies = inbound.replies();
        Ok(replies.any(|reply| reply.number >= first && reply.bot == bot.id))
    })
    .await
}
