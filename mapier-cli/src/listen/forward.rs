//! `listen --forward-to`: each event is stored in the ledger, then printed and posted.

use std::collections::HashSet;
use std::time::Duration;

use mapier_commands::{Client, Error, Event, Events};
use mapier_gateway::Webhooks;
use mapier_stream::Account;

use super::{Printer, warn_skipped};
use crate::exit::Exit;
use crate::forward::{self, Target};
use crate::output::note;
use crate::settings::LedgerLocation;
use crate::stop::Stop;

pub(super) async fn run(
    account: Account,
    ledger: &LedgerLocation,
    target: &Target,
    printer: Printer<'_>,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let mut subscription = Webhooks::events(&target.queue);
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
    target.announce();
    let forwarding = async {
        target
            .webhooks
            .forward_events(queue, forward::report)
            .await?;
        // The client has stopped, and its last event says why.
        std::future::pending().await
    };

    let ended = stop.ok_if_stopped(async {
        tokio::select! {
            biased;
            ended = print(events, printer) => ended,
            ended = forwarding => ended,
        }
    });
    let ended = ended.await;
    client.shutdown(Duration::ZERO).await?;
    ended
}

async fn print(mut events: Events, mut printer: Printer<'_>) -> anyhow::Result<Exit> {
    let mut up = HashSet::new();
    while let Some(event) = printer.wait_with_reminders(events.next()).await {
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
            Event::Skipped { cause, .. } => warn_skipped(cause),
            Event::Lagged { missed, .. } => note::warning(format_args!(
                "standard output fell behind: {missed} events are forwarded, but not printed"
            )),
            Event::Ended(error) => return Err(error.into()),
            _ => {}
        }
    }
    Err(Error::ShutDown.into())
}
