//! Awaits a Mapier command's verdict from another process.
//!
//! Mapier has nothing to poll, but the gateway (`mapier serve`) does: `/v1/messages/{key}` is a
//! dual-mode route. This runs a sandbox, a gateway and a client on loopback:
//! `cargo run -p mapier-fallback --example await_verdict`.

use std::time::Duration;

use mapier_commands::{Account, Client, Command, Ledger, Verdict};
use mapier_fallback::{Binding, BoxError, Fallback, HttpTransport, Origin, Request};
use mapier_gateway::{Gateway, Settings, Token};
use mapier_sandbox::{API_KEY, CONVERSATION, Listen, Plan, Sandbox, Server};
use serde::Deserialize;

/// Of what the route serves, as a snapshot and as an event, the part that matters here.
#[derive(Debug, Clone, Deserialize)]
struct Message {
    /// It rises with each change, which makes it the version.
    revision: u32,
    verdict: Option<Verdict>,
}

/// The client: a back office, a phone's back end or, through the core alone, a browser.
async fn await_verdict(
    gateway_url: &str,
    token: &str,
    key: &str,
) -> Result<(Message, Origin), BoxError> {
    // The stream calls a message that has a verdict `verdict`. A poll that finds one does the same.
    let binding =
        Binding::snapshot_events(|message: Message| message.verdict.map(|_| ("verdict", message)))
            .version(|message| message.revision)
            .terminal(["verdict"]);
    let route = Request::get(&format!("{gateway_url}/v1/messages/{key}"))?.bearer(token)?;
    let subscription = Fallback::new(binding, HttpTransport::route(route)).subscribe()?;
    let event = subscription.finished().await?;
    Ok((event.data().clone(), event.origin()))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    run().await.map(drop)
}

async fn run() -> Result<Vec<Option<Verdict>>, BoxError> {
    let sandbox = Sandbox::start().await?;
    let plans = [Plan::succeed(), Plan::settle("failed")];
    sandbox.script(plans.map(|plan| plan.after(Duration::from_millis(500))));

    let token = Token::random();
    let settings = Settings::new(token.clone());
    let builder = Client::builder(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
    let mapier = settings.prepare(builder).connect().await?;
    let gateway = Gateway::start(mapier.clone(), settings).await?;
    let server = Server::start(gateway.router(), Listen::default()).await?;

    let mut verdicts = Vec::new();
    for key in ["order-1", "order-2"] {
        mapier
            .send(
                key,
                Command::text(CONVERSATION, "Your order is on its way."),
            )
            .await?;
        let (message, origin) = await_verdict(&server.url(), token.expose(), key).await?;
        println!("{key}: {message:?}, via {origin:?}");
        verdicts.push(message.verdict);
    }
    Ok(verdicts)
}

#[tokio::test]
async fn the_client_gets_each_verdict_from_the_gateway() {
    let verdicts = tokio::time::timeout(Duration::from_secs(60), run()).await;
    let expected = [Some(Verdict::Done), Some(Verdict::NotDone)];
    assert_eq!(verdicts.unwrap().unwrap(), expected);
}
