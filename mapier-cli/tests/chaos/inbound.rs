//! Numbered inbound messages, and the check of the bots' replies to them.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{MissedTickBehavior, interval};

use crate::audit::{self, Counts};
use crate::bot;
use crate::site::Site;
use crate::wait::until;

pub(crate) struct InboundMessages<'a> {
    site: &'a Site,
    conversations: usize,
    sent: Cell<usize>,
}

/// A reply that Mapier has queued.
pub(crate) struct Reply {
    pub(crate) number: usize,
    pub(crate) bot: u32,
}

impl<'a> InboundMessages<'a> {
    pub(crate) fn new(site: &'a Site, conversations: usize) -> Self {
        Self {
            site,
            conversations,
            sent: Cell::new(0),
        }
    }

    /// How many messages there have been, which is also the number of the next.
    pub(crate) fn sent(&self) -> usize {
        self.sent.get()
    }

    /// Two messages in a row go to one conversation, so that bots could answer them out of order.
    pub(crate) fn send(&self) {
        let number = self.sent.replace(self.sent() + 1);
        let sandbox = &self.site.sandbox;
        sandbox.inbound(&self.conversation(number), &number.to_string());
    }

    /// Sends a message in each `period` while `work` runs.
    pub(crate) async fn send_during<T>(
        &self,
        period: Duration,
        work: impl Future<Output = T>,
    ) -> T {
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut work = Box::pin(work);
        loop {
            tokio::select! {
                output = &mut work => return output,
                _ = ticks.tick() => self.send(),
            }
        }
    }

    /// In the order in which they were queued.
    pub(crate) fn replies(&self) -> impl Iterator<Item = Reply> + use<> {
        let commands = self.site.sandbox.commands().into_iter();
        let replies = commands.filter_map(|command| bot::read_reply(&command.text?));
        replies.map(|(number, bot)| Reply { number, bot })
    }

    /// Waits for the bots to finish. Each message must have one reply, in its conversation's order.
    pub(crate) async fn check_replies(&self) -> Result<Counts> {
        let database = &self.site.database;
        until("every message to be stored and acknowledged", async || {
            Ok(database.count("mapier_items WHERE state = 'done'").await? >= self.sent())
        })
        .await?;
        until("every verdict", async || {
            Ok(database
                .count("mapier_messages WHERE verdict IS NULL")
                .await?
                == 0)
        })
        .await?;
        ensure!(
            database.count("mapier_items").await? == self.sent(),
            "a message was stored twice"
        );

        let (mut answered, mut latest) = (HashSet::new(), HashMap::new());
        for Reply { number, .. } in self.replies() {
            ensure!(answered.insert(number), "message {number} got two replies");
            let before = latest.insert(self.conversation(number), number);
            ensure!(
                before < Some(number),
                "message {number} was answered after {before:?}"
            );
        }
        ensure!(
            answered.len() == self.sent(),
            "{} of {} messages got a reply",
            answered.len(),
            self.sent()
        );
        audit::ledger(self.site).await
    }

    fn conversation(&self, number: usize) -> String {
        format!("customer-{}", number / 2 % self.conversations)
    }
}
