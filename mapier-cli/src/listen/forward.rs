//! `listen --forward-to`: each event is stored in the ledger, then printed and posted.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use mapier_commands::{Client, Error, Event, Events, Subscription};
use mapier_stream::{Account, Connector, Request};

use super::receiver::Receiver;
use super::signature::Signer;
use super::{Printer, skipped};
use crate::exit::{Exit, Usage};
use crate::output::note;
use crate::request::Headers;
use crate::settings::LedgerPlace;
use crate::stop::Stop;

#[derive(Debug, clap::Args)]
#[group(id = "forwarding")]
pub(super) struct Args {
    /// Also POST each event here as a signed webhook: a URL, HOST:PORT/PATH or PORT
    #[arg(long, value_name = "URL")]
    forward_to: Option<String>,
    /// The name under which unsent webhooks wait in the ledger [default: the URL]
    #[arg(long, value_name = "NAME", requires = "forward_to")]
    queue: Option<String>,
    #[command(flatten)]
    headers: Headers,
}

impl Args {
    pub(super) fn receiver(self, connector: &Connector) -> anyhow::Result<Option<Receiver>> {
        let headers = self.headers.parse()?;
        let Some(target) = self.forward_to else {
            let stray = Usage("--header is for webhooks, so it needs --forward-to".to_owned());
            ensure!(headers.is_empty(), stray);
            return Ok(None);
        };
        let url = whole_url(&target);
        let request = Request::post(&url).map_err(|e| Usage(format!("--forward-to: {e}")))?;
        let request = request.headers(headers);
        connector.check(&request.clone().header("webhook-signature", "v1")?)?;
        Ok(Some(Receiver {
            client: mapier_stream::Client::new(connector.clone()),
            signer: Signer::from_env()?,
            queue: self.queue.unwrap_or(url),
            request,
        }))
    }
}

fn whole_url(target: &str) -> String {
    let port_first = target.trim_start_matches(':');
    let authority = port_first.split('/').next().unwrap_or_default();
    if authority.parse::<u16>().is_ok() {
        format!("http://localhost:{port_first}")
    } else if target.contains("://") {
        target.to_owned()
    } else {
        format!("http://{target}")
    }
}

pub(super) async fn run(
    account: Account,
    ledger: &LedgerPlace,
    receiver: &Receiver,
    printer: Printer<'_>,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let mut subscription = Subscription::events(&receiver.queue);
    if !printer.events.is_empty() {
        subscription = subscription.only(&printer.events);
    }
    let mut builder = Client::builder(account, ledger.open().await?)
        .recover(false)
        .lanes(printer.lanes)
        .subscribe(&subscription);
    let events = builder.events();
    let client = builder.connect().await?;
    let queue = client.subscribe(&subscription).await?;
    note::info(format_args!(
        "Forwarding to {}",
        receiver.request.shown_url()
    ));

    let ended = stop.ends(async {
        tokio::select! {
            biased;
            ended = print(events, printer) => ended,
            ended = receiver.drain(queue) => ended,
        }
    });
    let ended = ended.await;
    client.shutdown(Duration::ZERO).await?;
    ended
}

async fn print(mut events: Events, mut printer: Printer<'_>) -> anyhow::Result<Exit> {
    let mut up = HashSet::new();
    while let Some(event) = printer.reminding(events.next()).await {
        match event {
            Event::Frame { frame, id, .. } => {
                printer
                    .frame(frame.name(), id.as_deref(), frame.json())
                    .await;
            }
            Event::LaneUp { lane, .. } => {
                up.insert(lane);
                printer.lane_up(up.len());
            }
            Event::LaneDown { lane, cause, .. } => {
                printer.lane_down(up.remove(&lane), up.len(), cause);
            }
            Event::Gap(gap) => note::warning(format_args!("a gap: {gap}, so events may be lost")),
            Event::Skipped {
                event: Some(event), ..
            } => printer.frame(event.name(), event.id(), event.data()).await,
            Event::Skipped { cause, .. } => skipped(cause),
            Event::Lagged { missed, .. } => note::warning(format_args!(
                "standard output fell behind: {missed} events are forwarded, but not printed"
            )),
            Event::Ended(error) => return Err(error.into()),
            _ => {}
        }
    }
    Err(Error::ShutDown.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_target_may_be_a_port_a_host_or_a_url() {
        for (target, url) in [
            ("3000", "http://localhost:3000"),
            (":3000/hook", "http://localhost:3000/hook"),
            ("127.0.0.1:3000/hook", "http://127.0.0.1:3000/hook"),
            ("https://app.test/hook", "https://app.test/hook"),
        ] {
            assert_eq!(super::whole_url(target), url);
        }
    }
}
