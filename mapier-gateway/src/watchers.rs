//! The messages that requests wait for. One query polls all of them, however many there are.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mapier_commands::{Client, Entry};
use tokio::sync::watch;

use crate::message::Message;
use crate::{json, lock};

/// Verdicts come sooner, from the event log. Polling finds the changes of stage.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct MessageWatchers(Mutex<HashMap<String, watch::Sender<Snapshot>>>);

/// A message, encoded once for all who wait for it.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) revision: u32,
    pub(crate) has_verdict: bool,
    pub(crate) json: Arc<str>,
}

impl From<&Entry> for Snapshot {
    fn from(entry: &Entry) -> Self {
        Self {
            revision: entry.changes(),
            has_verdict: entry.verdict().is_some(),
            json: json::to_string(&Message::from(entry)).into(),
        }
    }
}

impl MessageWatchers {
    /// The message's latest state, which is never older than `entry`.
    pub(crate) fn watch(&self, entry: &Entry) -> watch::Receiver<Snapshot> {
        let mut watched = lock(&self.0);
        let sender = (watched.entry(entry.key().to_owned()))
            .or_insert_with(|| watch::Sender::new(entry.into()));
        update(sender, entry);
        sender.subscribe()
    }

    pub(crate) fn publish(&self, entry: &Entry) {
        if let Some(sender) = lock(&self.0).get(entry.key()) {
            update(sender, entry);
        }
    }

    /// Polls for ever.
    pub(crate) async fn run(&self, client: &Client) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.poll(client).await;
        }
    }

    pub(crate) async fn poll(&self, client: &Client) {
        let known: Vec<_> = {
            let mut watched = lock(&self.0);
            watched.retain(|_, sender| !sender.is_closed());
            (watched
                .iter()
                .map(|(key, sender)| (key.clone(), sender.borrow().revision)))
            .collect()
        };
        // The worker reports a ledger that fails, and the next poll finds the same changes.
        for entry in client.changed_entries(&known).await.unwrap_or_default() {
            self.publish(&entry);
        }
    }
}

fn update(sender: &watch::Sender<Snapshot>, entry: &Entry) {
    sender.send_if_modified(|snapshot| {
        let is_newer = entry.changes() > snapshot.revision;
        if is_newer {
            *snapshot = entry.into();
        }
        is_newer
    });
}
