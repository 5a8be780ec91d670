use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::lock;
use crate::rules::record::{EntryRecord, Owner};

/// For each conversation, the commands that are still to be posted, in the ledger's order.
///
/// A command that another worker owns stands in line too. All workers use one order, so none can
/// wait for another in a circle.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, BTreeMap<Place, Arc<Notify>>>>);

/// The entry's sequence number, and a claim, since several may follow one entry.
type Place = (i64, u64);

/// A place in line, given up when it is dropped.
pub(crate) struct Turn {
    turns: Arc<Turns>,
    conversation: String,
    place: Place,
    moved_up: Arc<Notify>,
}

impl Turns {
    /// Keeps `turn` in step with the entry: in line until it is past posting.
    pub(crate) fn keep(
        self: &Arc<Self>,
        turn: &mut Option<Turn>,
        entry: &EntryRecord,
        follower: Owner,
    ) {
        let conversation = entry
            .conversation
            .as_ref()
            .filter(|_| entry.queued.is_none() && entry.closed.is_none());
        let place = (entry.sequence, follower.1);
        if conversation.is_none() || turn.as_ref().is_none_or(|turn| turn.place != place) {
            *turn = conversation.map(|conversation| {
                let moved_up = Arc::new(Notify::new());
                lock(&self.0)
                    .entry(conversation.clone())
                    .or_default()
                    .insert(place, Arc::clone(&moved_up));
                Turn {
                    turns: Arc::clone(self),
                    conversation: conversation.clone(),
                    place,
                    moved_up,
                }
            });
        }
    }
}

impl Turn {
    pub(crate) fn has_come(&self) -> bool {
        let lines = lock(&self.turns.0);
        lines
            .get(&self.conversation)
            .and_then(BTreeMap::first_key_value)
            .is_none_or(|(first, _)| first.0 == self.place.0)
    }

    pub(crate) async fn moved_up(&self) {
        self.moved_up.notified().await;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lines = lock(&self.turns.0);
        let Some(line) = lines.get_mut(&self.conversation) else {
            return;
        };
        line.remove(&self.place);
        match line.first_key_value() {
            None => drop(lines.remove(&self.conversation)),
            Some((&(next, _), _)) if next > self.place.0 => {
                line.range((next, 0)..=(next, u64::MAX))
                    .for_each(|(_, waiting)| waiting.notify_one());
            }
            Some(_) => {}
        }
    }
}
