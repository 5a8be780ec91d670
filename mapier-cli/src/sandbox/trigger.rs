//! `mapier sandbox trigger`: asks a running sandbox for an inbound message.

use std::time::Duration;

use anyhow::{Context, ensure};
use mapier_sandbox::CONVERSATION;
use mapier_stream::{Client, Request};
use serde::Deserialize;
use serde_json::json;
use url::{Host, Url};

use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text, note};
use crate::request::Security;

const NOT_A_SANDBOX: &str =
    "MAPIER_BASE_URL is no running sandbox; set it to the address that `mapier sandbox` printed";

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mapier sandbox trigger 'Is anybody there?'")]
pub(super) struct Args {
    /// What the message says
    #[arg(default_value = "Hello from the sandbox")]
    text: String,
    /// The conversation that it comes from
    #[arg(long, value_name = "ID", default_value = CONVERSATION)]
    conversation: String,
    #[command(flatten)]
    security: Security,
}

pub(super) async fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let base_url = std::env::var("MAPIER_BASE_URL").unwrap_or_default();
    // A sandbox listens only on loopback, and no other server is to get this request.
    let url = Url::parse(&base_url).ok().filter(is_loopback);
    let url = url.context(NOT_A_SANDBOX)?.join("/sandbox/inbound")?;
    let body = json!({ "text": args.text, "conversationId": args.conversation });
    let request = Request::post(url.as_str())?.json(body.to_string());
    let client = Client::new(args.security.connector()?);
    let reply = client.send(&request, Duration::from_secs(10)).await;
    let reply = reply.context(NOT_A_SANDBOX)?;
    ensure!(reply.status().is_success(), NOT_A_SANDBOX);

    let triggered: Triggered = serde_json::from_slice(reply.body()).context(NOT_A_SANDBOX)?;
    output.emit(&triggered).await;
    if triggered.streams == 0 {
        output.flush().await;
        note::warning("nobody was listening, so nobody got it; start `mapier listen` first");
    }
    Ok(Exit::Done)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Triggered {
    external_id: String,
    streams: usize,
}

impl Line for Triggered {
    fn json(&self, object: &mut Object<'_>) {
        object.string("externalId", &self.external_id);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain("Made the inbound message ")
            .plain(&self.external_id);
    }
}
