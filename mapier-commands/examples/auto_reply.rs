//! A bot that answers each inbound message once, however many copies of it run.
//!
//! ```sh
//! mapier sandbox    # prints the address and the API key to use below
//! export MAPIER_BASE_URL=http://127.0.0.1:PORT MAPIER_API_KEY=KEY
//! export MAPIER_LEDGER=bot.db    # or a postgres:// URL, with the `postgres` feature
//! cargo run -p mapier-commands --example auto_reply
//! ```

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use mapier_commands::{Account, Client, Command, Delivery, InboundMessage, Ledger, Subscription};
use serde::Deserialize;
use tokio::sync::Semaphore;

/// Mapier documents only a message's `externalId`. These two fields are the sandbox's: check them
/// against a real frame before going live.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    conversation_id: String,
    text: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // Without it the bot would write to real people on the live service.
    std::env::var("MAPIER_BASE_URL")
        .map_err(|_| "set MAPIER_BASE_URL, such as to the address of `mapier sandbox`")?;
    let ledger = Ledger::open(
        std::env::var("MAPIER_LEDGER").map_err(|_| "set MAPIER_LEDGER, such as to bot.db")?,
    )
    .await?;
    let client = Client::builder(Account::from_env()?, ledger)
        .subscribe(&Subscription::inbox())
        .connect()
        .await?;
    client.ready().await?;
    println!("listening; Ctrl-C stops");

    tokio::select! {
        stopped = serve(&client) => stopped?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(client.shutdown(Duration::from_secs(10)).await?)
}

async fn serve(client: &Client) -> Result<(), Box<dyn Error>> {
    let mut inbox = client.inbox().await?;
    let handlers = Arc::new(Semaphore::new(64));
    loop {
        let handler = Arc::clone(&handlers).acquire_owned().await?;
        match inbox.next().await {
            Ok(delivery) => drop(tokio::spawn(async move {
                if let Err(error) = answer(delivery).await {
                    eprintln!("the message will be offered again: {error:#}");
                }
                drop(handler);
            })),
            // Messages are kept in memory until the database is back.
            Err(mapier_commands::Error::Ledger(error)) => eprintln!("{error:#}"),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Returning early drops the delivery, which gives the message back to the inbox.
async fn answer(
    delivery: Delivery<InboundMessage<'static>>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let message: Message = delivery.parse()?;
    let reply = Command::text(
        &message.conversation_id,
        format!("You said: {}", message.text),
    );
    let entry = delivery.reply(reply).await?.accepted().await?;
    if entry.command_id().is_none() {
        return Err(format!("Mapier has not queued the reply {}", entry.key()).into());
    }
    delivery.ack().await?;
    println!("answered under the key {}", entry.key());
    Ok(())
}
