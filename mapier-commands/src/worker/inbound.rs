//! Events on their way into the durable queues: each once, however many workers hear it.
//!
//! An event takes two rounds. The first reads the subscriptions, after the event was heard, so that
//! one which another process has just made is not missed. The second stores it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{Link, Now};
use crate::coverage::Hole;
use crate::database::{Output, Results, Script};
use crate::key::indexable;
use crate::ledger::items::{self, Content, NewItem, State};
use crate::ledger::settlements::HeardFrame;
use crate::ledger::subscriptions::{self, Source, Topic};
use crate::record::AccountId;
use crate::stamp::Stamp;
use crate::{Event, Frame, StoredEvent};

/// How many bytes of frames may wait for the ledger. Past that, reading pauses, and the stream
/// reports as a gap whatever is lost.
const MAX_BACKLOG: usize = 16 << 20;
/// What a waiting frame costs besides its text.
const FRAME_OVERHEAD: usize = 512;
const EVENTS_PER_ROUND: usize = 2048;
/// Two workers hear one event within this time of each other.
const SAME_EVENT_WITHIN: Duration = Duration::from_secs(30);

struct Heard {
    content: Content,
    at: Stamp,
    /// Since when this worker has had a lane up.
    listening_since: Stamp,
    /// Worked out only if some queue takes it.
    identity: Option<Identity>,
    /// What live subscribers are told once it is stored.
    live: Option<Event>,
}

struct Identity {
    fingerprint: Arc<str>,
    /// If not, the fingerprint stands only for how the event reads, and occurrences are counted.
    is_unique: bool,
    is_readable: bool,
}

pub(super) struct Inbound {
    account: AccountId,
    topics: Vec<Topic>,
    heard: VecDeque<Heard>,
    /// Events that the last round has looked up, and the items that the next stores for them.
    looked_up: Vec<Heard>,
    items: Vec<NewItem>,
    /// For events without an identity: the occurrence that this worker last heard, and when.
    occurrences: HashMap<Arc<str>, (i64, Stamp)>,
    backlog: usize,
}

/// This part of a round.
pub(super) struct Lookup {
    events: usize,
    topics: Output,
    occurrences: Output,
}

impl Inbound {
    pub(super) fn new(account: AccountId, topics: &[Topic]) -> Self {
        Self {
            account,
            topics: topics.to_vec(),
            heard: VecDeque::new(),
            looked_up: Vec::new(),
            items: Vec::new(),
            occurrences: HashMap::new(),
            backlog: 0,
        }
    }

    pub(super) fn add_topic(&mut self, topic: &Topic) {
        self.topics
            .extend((!self.topics.contains(topic)).then(|| topic.clone()));
    }

    pub(super) fn has_room(&self) -> bool {
        self.backlog < MAX_BACKLOG
    }

    pub(super) fn is_empty(&self) -> bool {
        self.heard.is_empty() && self.looked_up.is_empty()
    }

    /// Whether a round is needed at once. Events that no queue seems to take can wait for the next.
    pub(super) fn is_urgent(&self) -> bool {
        let is_taken = |heard: &Heard| is_taken(&self.topics, &heard.content);
        !self.items.is_empty()
            || self.heard.len() >= EVENTS_PER_ROUND
            || !self.has_room()
            || self.heard.iter().any(is_taken)
    }

    /// The time before which all that was heard is stored, once the next round has committed.
    pub(super) fn stored_until(&self, now: Now) -> Stamp {
        self.heard.front().map_or(now.stamp, |heard| heard.at)
    }

    /// Returns the frame if it is a settlement.
    pub(super) fn handle_frame(
        &mut self,
        now: Now,
        content: Content,
        listening_since: Stamp,
        link: &Link,
    ) -> Option<HeardFrame> {
        let subscribers = link.subscribers();
        let (is_taken, is_watched) = (
            is_taken(&self.topics, &content),
            subscribers.everything.has_subscribers(),
        );
        let needs_decoding = is_taken || is_watched || &*content.name == "command";
        let decoded = needs_decoding.then(|| Frame::decode(&content.name, &content.data));
        if let Some(Err(error)) = &decoded {
            tracing::warn!(%error, "a frame cannot be read");
            subscribers.lanes.send(Event::Skipped {
                cause: error.to_string(),
                event: None,
            });
        }
        let settlement = match &decoded {
            Some(Ok(Frame::Command(settlement))) => Some(HeardFrame {
                command_id: indexable(settlement.command_id()),
                json: Arc::clone(&content.data),
                received_at: now.stamp,
            }),
            _ => None,
        };
        let mut live = decoded.filter(|_| is_watched).map(|decoded| match decoded {
            Ok(frame) => Event::Frame {
                frame: Arc::new(frame.into_owned()),
                id: content.frame_id.as_deref().map(str::to_owned),
            },
            Err(error) => Event::Skipped {
                cause: error.to_string(),
                event: Some(StoredEvent(content.clone())),
            },
        });
        // A frame that a queue takes is told only once a crash can no longer lose it.
        if let Some(live) = live.take_if(|_| !is_taken) {
            subscribers.everything.send(live);
        }
        self.backlog += content.size() + FRAME_OVERHEAD;
        self.heard.push_back(Heard {
            content,
            at: now.stamp,
            listening_since,
            identity: None,
            live,
        });
        settlement
    }

    pub(super) fn takes_gaps(&self) -> bool {
        self.topics.iter().any(|it| it.source == Source::Activity)
    }

    /// A gap goes the way of an event, so it too is stored once.
    pub(super) fn handle_gap(&mut self, now: Now, hole: Hole) {
        let content = Content::of_gap(hole.into());
        self.backlog += content.size() + FRAME_OVERHEAD;
        self.heard.push_back(Heard {
            content,
            at: now.stamp,
            listening_since: now.stamp,
            identity: Some(Identity {
                fingerprint: items::gap_fingerprint(hole.from),
                is_unique: true,
                is_readable: false,
            }),
            live: None,
        });
    }

    pub(super) fn write(&mut self, script: &mut Script, now: Now, reads_topics: bool) -> Lookup {
        script.write(items::insert(&self.items, now.stamp));
        let events = self.heard.len().min(EVENTS_PER_ROUND);
        let mut asked = HashMap::new();
        for heard in self
            .heard
            .range_mut(..events)
            .filter(|it| is_taken(&self.topics, &it.content))
        {
            let identity = heard
                .identity
                .get_or_insert_with(|| identify(&heard.content));
            if !identity.is_unique {
                let after = self
                    .occurrences
                    .get(&identity.fingerprint)
                    .map_or(0, |(last, _)| *last);
                let since = heard.listening_since.max(heard.at - SAME_EVENT_WITHIN);
                asked
                    .entry(Arc::clone(&identity.fingerprint))
                    .or_insert((after, since));
            }
        }
        let asked = asked
            .into_iter()
            .map(|(fingerprint, (after, since))| (fingerprint, after, since));
        let topics =
            (events > 0 || reads_topics).then(|| script.read(subscriptions::select(self.account)));
        Lookup {
            events,
            topics: topics.unwrap_or(Output::Empty),
            occurrences: script.read(items::select_occurrences(self.account, asked)),
        }
    }

    pub(super) fn finish(&mut self, lookup: &Lookup, results: &mut Results, link: &Link) {
        if !std::mem::take(&mut self.items).is_empty() {
            link.items_changed.send_replace(());
        }
        self.release_looked_up(link);
        if !matches!(lookup.topics, Output::Empty) {
            self.topics = subscriptions::decode(results.take(lookup.topics), results.now);
        }
        let is_unexamined =
            |it: &Heard| it.identity.is_none() && is_taken(&self.topics, &it.content);
        if self.heard.range(..lookup.events).any(is_unexamined) {
            // A subscription is new, so the next round looks these up again.
            return;
        }
        // One worker's third occurrence of an event is another's third, if both were listening.
        let mut next: HashMap<Arc<str>, i64> = (results.decode(lookup.occurrences, |mut row| {
            let (fingerprint, last): (Arc<str>, Option<i64>) =
                (row.take("fingerprint")?, row.take("last")?);
            let own = self.occurrences.get(&fingerprint).map(|(last, _)| *last);
            let first: Option<i64> = row.take("first")?;
            Ok((fingerprint, first.unwrap_or(last.max(own).unwrap_or(0) + 1)))
        }))
        .into_iter()
        .collect();
        self.occurrences
            .retain(|_, (_, at)| at.age(results.now) < 2 * SAME_EVENT_WITHIN);
        self.looked_up = self.heard.drain(..lookup.events).collect();
        for heard in &self.looked_up {
            let Some(identity) = &heard.identity else {
                continue;
            };
            let mut occurrence = 0;
            if let Some(next) = next.get_mut(&identity.fingerprint) {
                occurrence = std::mem::replace(next, *next + 1);
                self.occurrences
                    .insert(Arc::clone(&identity.fingerprint), (occurrence, heard.at));
            }
            self.items.extend(new_items(
                self.account,
                &self.topics,
                heard,
                identity,
                occurrence,
            ));
        }
        if self.items.is_empty() {
            self.release_looked_up(link);
        }
    }

    fn release_looked_up(&mut self, link: &Link) {
        for heard in self.looked_up.drain(..) {
            self.backlog -= heard.content.size() + FRAME_OVERHEAD;
            if let Some(live) = heard.live {
                link.subscribers().everything.send(live);
            }
        }
    }
}

fn is_taken(topics: &[Topic], content: &Content) -> bool {
    topics.iter().any(|topic| topic.takes(content))
}

/// How a fingerprint is made is part of the ledger's format: it is the `webhook-id` too.
fn identify(content: &Content) -> Identity {
    let Content {
        name,
        frame_id,
        data,
        ..
    } = content;
    let frame = Frame::decode(name, data).ok();
    let own = match &frame {
        Some(Frame::Message(message)) => message.external_id(),
        Some(Frame::Command(_)) => Some(&**data),
        _ => None,
    };
    Identity {
        fingerprint: match own {
            Some(own) => items::event_id(&[name, own]),
            None => items::event_id(&[name, frame_id.as_deref().unwrap_or_default(), data]),
        },
        is_unique: own.is_some() || frame_id.is_some(),
        is_readable: frame.is_some(),
    }
}

/// One item for each queue that takes the event.
fn new_items(
    account: AccountId,
    topics: &[Topic],
    heard: &Heard,
    identity: &Identity,
    occurrence: i64,
) -> Vec<NewItem> {
    let mut takers: Vec<_> = (topics.iter())
        .filter(|topic| {
            topic.takes(&heard.content)
                && (identity.is_readable || topic.source != Source::Messages)
        })
        .collect();
    takers.dedup_by_key(|topic| &topic.queue);
    let event_id = if identity.is_unique {
        Arc::clone(&identity.fingerprint)
    } else {
        // With the time, since the count starts again once the earlier occurrences are forgotten.
        items::event_id(&[
            &identity.fingerprint,
            &occurrence.to_string(),
            &heard.at.0.to_string(),
        ])
    };
    let order_key = |pointer: &String| {
        let event: serde_json::Value = serde_json::from_str(&heard.content.data).ok()?;
        let value = event.pointer(pointer).filter(|value| !value.is_null())?;
        Some(items::order_key(value))
    };
    let item = |topic: &Topic| NewItem {
        account,
        queue: Arc::clone(&topic.queue),
        fingerprint: Arc::clone(&identity.fingerprint),
        occurrence,
        event_id: Arc::clone(&event_id),
        order_key: topic.order_by.as_ref().and_then(order_key),
        state: State::Pending,
        stored_at: heard.at,
        due_at: heard.at,
        tries: 0,
        content: heard.content.clone(),
    };
    takers.into_iter().map(item).collect()
}
