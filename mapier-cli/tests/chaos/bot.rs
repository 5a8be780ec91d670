//! A bot's own process. It answers each conversation in order, and serves the outbox.

use std::time::Duration;

use anyhow::{Result, ensure};
use mapier_commands::{
    Account, Client, Command, Delivery, Error, InboundMessage, Ledger, Queue, Subscription,
};
use mapier_sandbox::API_KEY;
use serde_json::Value;
use tokio::task::JoinSet;

const HANDLERS: usize = 256;
const GRACE: Duration = Duration::from_secs(30);

/// Runs until SIGINT.
pub(crate) async fn run() -> Result<()> {
    let account = Account::new(&std::env::var("MAPIER_BASE_URL")?, API_KEY)?;
    let ledger = Ledger::open(std::env::var("MAPIER_LEDGER")?).await?;
    let subscription = Subscription::inbox().order_by("/conversationId");
    let client = Client::builder(account, ledger)
        .subscribe(&subscription)
        .serve_outbox(true)
        .connect()
        .await?;
    let (inbox, mut handlers) = (client.subscribe(&subscription).await?, JoinSet::new());
    tokio::select! {
        failed = serve(inbox, &mut handlers) => failed?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(client.shutdown(GRACE).await?)
}

async fn serve(
    mut inbox: Queue<InboundMessage<'static>>,
    handlers: &mut JoinSet<Result<()>>,
) -> Result<()> {
    loop {
        while handlers.len() > HANDLERS / 2 {
            if let Some(Err(error)) = handlers.join_next().await.transpose()? {
                eprintln!("a message will be offered again: {error}");
            }
        }
        match inbox.next_batch(HANDLERS / 2).await {
            Ok(messages) => handlers.extend(messages.into_iter().map(answer)),
            Err(Error::Ledger(error)) => eprintln!("{error}"),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Some handlers fail, before or after their reply. The wording differs from bot to bot.
async fn answer(message: Delivery<InboundMessage<'static>>) -> Result<()> {
    let fields: Value = message.parse()?;
    let [conversation, number] =
        ["conversationId", "text"].map(|name| fields[name].as_str().unwrap_or_default());
    let text = format!("{number} is answered by {}", std::process::id());
    let fail_at_random = || {
        ensure!(fastrand::u8(..200) > 0, "the handler failed");
        Ok(())
    };
    fail_at_random()?;
    let reply = message.reply(Command::text(conversation, text)).await?;
    let entry = reply.accepted().await?;
    ensure!(entry.command_id().is_some(), "the reply was not queued");
    fail_at_random()?;
    message.ack().await?;
    Ok(())
}

/// The number of the message that a bot's reply answers, and the bot's process id.
pub(crate) fn read_reply(text: &str) -> Option<(usize, u32)> {
    let (number, bot) = text.split_once(" is answered by ")?;
    Some((number.parse().ok()?, bot.parse().ok()?))
}
