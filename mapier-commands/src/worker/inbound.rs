//! Stores events in the durable queues, once each, however many workers receive them.
//!
//! An event takes two rounds. The first reads the subscriptions, after the event was heard, so that
//! one which another process has just made is not missed. The second stores it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{Now, Shared};
use crate::coverage::LedgerGap;
use crate::database::{Output, Results, Script};
use crate::key::indexable;
use crate::ledger::items::{self, Content, NewItem, State};
use crate::ledger::settlements::ReceivedFrame;
use crate::ledger::subscriptions::{self, QueueSpec, Source};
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

struct ReceivedEvent {
    content: Content,
    at: Stamp,
    /// Since when this worker has had a lane up.
    listening_since: Stamp,
    /// Worked out only if some queue takes it.
    identity: Option<Identity>,
    /// The event that live subscribers get once this is stored.
    live: Option<Event>,
}

struct Identity {
    fingerprint: Arc<str>,
    /// Whether the event has an id of its own. If not, the fingerprint is a hash of its text, and
    /// identical events are told apart by counting them.
    is_unique: bool,
    is_readable: bool,
}

pub(super) struct Inbound {
    account: AccountId,
    specs: Vec<QueueSpec>,
    received: VecDeque<ReceivedEvent>,
    /// Events that the last round has looked up, and the items that the next stores for them.
    looked_up: Vec<ReceivedEvent>,
    items: Vec<NewItem>,
    /// For events without an identity: the occurrence that this worker last heard, and when.
    occurrences: HashMap<Arc<str>, (i64, Stamp)>,
    backlog: usize,
}

/// What a round reads for the received events, kept until its results come.
pub(super) struct InboundQueries {
    events: usize,
    specs: Output,
    occurrences: Output,
}

impl Inbound {
    pub(super) fn new(account: AccountId, specs: &[QueueSpec]) -> Self {
        Self {
            account,
            specs: specs.to_vec(),
            received: VecDeque::new(),
            looked_up: Vec::new(),
            items: Vec::new(),
            occurrences: HashMap::new(),
            backlog: 0,
        }
    }

    pub(super) fn add_spec(&mut self, spec: &QueueSpec) {
        self.specs
            .extend((!self.specs.contains(spec)).then(|| spec.clone()));
    }

    pub(super) fn has_room(&self) -> bool {
        self.backlog < MAX_BACKLOG
    }

    pub(super) fn is_empty(&self) -> bool {
        self.received.is_empty() && self.looked_up.is_empty()
    }

    /// Whether a round is needed at once. Events that no queue seems to take can wait for the next.
    pub(super) fn is_urgent(&self) -> bool {
        let is_taken = |received: &ReceivedEvent| is_taken(&self.specs, &received.content);
        !self.items.is_empty()
            || self.received.len() >= EVENTS_PER_ROUND
            || !self.has_room()
            || self.received.iter().any(is_taken)
    }

    /// The time before which all that was heard is stored, once the next round has committed.
    pub(super) fn stored_until(&self, now: Now) -> Stamp {
        self.received
            .front()
            .map_or(now.stamp, |received| received.at)
    }

    /// Returns the frame if it is a settlement.
    pub(super) fn handle_frame(
        &mut self,
        now: Now,
        content: Content,
        listening_since: Stamp,
        shared: &Shared,
    ) -> Option<ReceivedFrame> {
        let subscribers = shared.subscribers();
        let (is_taken, is_watched) = (
            is_taken(&self.specs, &content),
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
            Some(Ok(Frame::Command(settlement))) => Some(ReceivedFrame {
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
        // A frame that a queue takes goes to live subscribers only once it is stored.
        if let Some(live) = live.take_if(|_| !is_taken) {
            subscribers.everything.send(live);
        }
        self.backlog += content.size() + FRAME_OVERHEAD;
        self.received.push_back(ReceivedEvent {
            content,
            at: now.stamp,
            listening_since,
            identity: None,
            live,
        });
        settlement
    }

    pub(super) fn takes_gaps(&self) -> bool {
        self.specs.iter().any(|it| it.source == Source::Activity)
    }

    /// A gap is handled like an event, so it too is stored once.
    pub(super) fn handle_gap(&mut self, now: Now, gap: LedgerGap) {
        let content = Content::of_gap(gap.into());
        self.backlog += content.size() + FRAME_OVERHEAD;
        self.received.push_back(ReceivedEvent {
            content,
            at: now.stamp,
            listening_since: now.stamp,
            identity: Some(Identity {
                fingerprint: items::gap_fingerprint(gap.from),
                is_unique: true,
                is_readable: false,
            }),
            live: None,
        });
    }

    pub(super) fn write(
        &mut self,
        script: &mut Script,
        now: Now,
        reads_specs: bool,
    ) -> InboundQueries {
        script.write(items::insert(&self.items, now.stamp));
        let events = self.received.len().min(EVENTS_PER_ROUND);
        let mut asked = HashMap::new();
        for received in self
            .received
            .range_mut(..events)
            .filter(|it| is_taken(&self.specs, &it.content))
        {
            let identity = received
                .identity
                .get_or_insert_with(|| identify(&received.content));
            if !identity.is_unique {
                let after = self
                    .occurrences
                    .get(&identity.fingerprint)
                    .map_or(0, |(last, _)| *last);
                let since = received
                    .listening_since
                    .max(received.at - SAME_EVENT_WITHIN);
                asked
                    .entry(Arc::clone(&identity.fingerprint))
                    .or_insert((after, since));
            }
        }
        let asked = asked
            .into_iter()
            .map(|(fingerprint, (after, since))| (fingerprint, after, since));
        let specs =
            (events > 0 || reads_specs).then(|| script.read(subscriptions::select(self.account)));
        InboundQueries {
            events,
            specs: specs.unwrap_or(Output::Empty),
            occurrences: script.read(items::select_occurrences(self.account, asked)),
        }
    }

    pub(super) fn finish(
        &mut self,
        queries: &InboundQueries,
        results: &mut Results,
        shared: &Shared,
    ) {
        if !std::mem::take(&mut self.items).is_empty() {
            shared.items_changed.send_replace(());
        }
        self.release_looked_up(shared);
        if !matches!(queries.specs, Output::Empty) {
            self.specs = subscriptions::decode(results.take(queries.specs), results.now);
        }
        let is_unexamined =
            |it: &ReceivedEvent| it.identity.is_none() && is_taken(&self.specs, &it.content);
        if self.received.range(..queries.events).any(is_unexamined) {
            // A subscription is new, so the next round looks these up again.
            return;
        }
        // One worker's third occurrence of an event is another's third, if both were listening.
        let mut next: HashMap<Arc<str>, i64> = (results.decode(queries.occurrences, |mut row| {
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
        self.looked_up = self.received.drain(..queries.events).collect();
        for received in &self.looked_up {
            let Some(identity) = &received.identity else {
                continue;
            };
            let mut occurrence = 0;
            if let Some(next) = next.get_mut(&identity.fingerprint) {
                occurrence = std::mem::replace(next, *next + 1);
                self.occurrences
                    .insert(Arc::clone(&identity.fingerprint), (occurrence, received.at));
            }
            self.items.extend(new_items(
                self.account,
                &self.specs,
                received,
                identity,
                occurrence,
            ));
        }
        if self.items.is_empty() {
            self.release_looked_up(shared);
        }
    }

    fn release_looked_up(&mut self, shared: &Shared) {
        for received in self.looked_up.drain(..) {
            self.backlog -= received.content.size() + FRAME_OVERHEAD;
            if let Some(live) = received.live {
                shared.subscribers().everything.send(live);
            }
        }
    }
}

fn is_taken(specs: &[QueueSpec], content: &Content) -> bool {
    specs.iter().any(|spec| spec.takes(content))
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
    specs: &[QueueSpec],
    received: &ReceivedEvent,
    identity: &Identity,
    occurrence: i64,
) -> Vec<NewItem> {
    let mut takers: Vec<_> = (specs.iter())
        .filter(|spec| {
            spec.takes(&received.content)
                && (identity.is_readable || spec.source != Source::Messages)
        })
        .collect();
    takers.dedup_by_key(|spec| &spec.queue);
    let event_id = if identity.is_unique {
        Arc::clone(&identity.fingerprint)
    } else {
        // With the time, since the count starts again once the earlier occurrences are forgotten.
        items::event_id(&[
            &identity.fingerprint,
            &occurrence.to_string(),
            &received.at.0.to_string(),
        ])
    };
    let order_key = |pointer: &String| {
        let event: serde_json::Value = serde_json::from_str(&received.content.data).ok()?;
        let value = event.pointer(pointer).filter(|value| !value.is_null())?;
        Some(items::order_key(value))
    };
    let item = |spec: &QueueSpec| NewItem {
        account,
        queue: Arc::clone(&spec.queue),
        fingerprint: Arc::clone(&identity.fingerprint),
        occurrence,
        event_id: Arc::clone(&event_id),
        order_key: spec.order_by.as_ref().and_then(order_key),
        state: State::Pending,
        stored_at: received.at,
        due_at: received.at,
        tries: 0,
        content: received.content.clone(),
    };
    takers.into_iter().map(item).collect()
}
