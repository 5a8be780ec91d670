//! The JSON of format 1, and what each value becomes. Its times are Unix milliseconds.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::coverage::Span;
use crate::entry::AccountRecord;
use crate::key::{indexable, unique_number};
use crate::ledger::items::{self, Content, Kind, NewItem, State};
use crate::ledger::subscriptions::{QueueSpec, Source};
use crate::record::{AccountId, Closed, Frames, Origin, Queued, Record, Request, Try};
use crate::stamp::Stamp;
use crate::{Reason, RetryAdvice, Verdict};

#[derive(Clone, Copy, Default, Deserialize)]
struct Millis(i64);

impl From<Millis> for Stamp {
    fn from(time: Millis) -> Self {
        Self(time.0.saturating_mul(1000))
    }
}

#[derive(Deserialize)]
pub(super) struct OldAccount {
    pub(super) base_url: String,
    name: Option<String>,
    key_labels: Vec<String>,
}

impl OldAccount {
    pub(super) fn into_record(self, number: usize) -> AccountRecord {
        let Self {
            base_url,
            name,
            key_labels,
        } = self;
        AccountRecord {
            id: 0,
            base_url,
            number,
            name,
            key_labels,
        }
    }
}

#[derive(Default, Deserialize)]
pub(super) struct OldEntry {
    pub(super) key: Arc<str>,
    kind: Arc<str>,
    digest: Arc<str>,
    recorded_at: Millis,
    revision: u32,
    conversation: Option<String>,
    body: Option<Arc<str>>,
    first_attempt_at: Option<Millis>,
    in_flight: Option<IgnoredAny>,
    #[serde(default)]
    in_doubt: bool,
    queued: Option<OldQueued>,
    frames: OldFrames,
    closed: Option<OldClosed>,
}

#[derive(Deserialize)]
struct OldQueued {
    command_id: Arc<str>,
    adopted: bool,
    at: Millis,
}

#[derive(Deserialize)]
struct OldClosed {
    verdict: Verdict,
    advice: RetryAdvice,
    at: Millis,
    reason: Option<Reason>,
}

#[derive(Default, Deserialize)]
pub(super) struct OldFrames {
    current: Option<Arc<str>>,
    received_at: Millis,
    #[serde(default)]
    earlier: Vec<String>,
    may_have_happened: bool,
}

impl OldFrames {
    pub(super) fn into_frames(self) -> Frames {
        Frames {
            current: self.current,
            received_at: self.received_at.into(),
            earlier: self.earlier,
            may_have_happened: self.may_have_happened,
        }
    }
}

impl OldEntry {
    /// Stands for an entry that cannot be read. Its key must never be taken for a free one.
    pub(super) fn damaged(key: &str) -> Self {
        Self {
            key: key.into(),
            revision: 1,
            in_doubt: true,
            closed: Some(OldClosed {
                verdict: Verdict::Unknown,
                advice: RetryAdvice::Never,
                at: Millis::default(),
                reason: Some(Reason::Unreadable),
            }),
            ..Self::default()
        }
    }

    /// Whether a retry may have followed it, under a derived key.
    pub(super) fn may_have_been_retried(&self) -> bool {
        // An entry that is done now can have been not done before, and then has a second revision.
        let is_done_at_once = self.revision == 1
            && self
                .closed
                .as_ref()
                .is_some_and(|it| it.verdict == Verdict::Done);
        !is_done_at_once && (self.queued.is_some() || self.in_doubt)
    }

    pub(super) fn into_record(self, account: AccountId, now: Stamp) -> Record {
        let request = Request {
            kind: self.kind,
            digest: self.digest,
            conversation: self.conversation.as_deref().map(indexable),
            origin: Origin::Send,
            batch: None,
            recorded_at: self.recorded_at.into(),
            due_at: self.recorded_at.into(),
            send_by: None,
        };
        // The worker of an attempt in flight can no longer report on it.
        let in_doubt = self.in_doubt || self.in_flight.is_some();
        let first_attempt_at = self
            .first_attempt_at
            .filter(|_| in_doubt || self.queued.is_some());
        // The last attempt was not recorded, but came no later than this.
        let last_attempt_at = (self.queued.as_ref().map(|queued| queued.at))
            .or(self.closed.as_ref().map(|closed| closed.at))
            .map_or(now, Into::into);
        let latest = Try {
            generation: 0,
            first_attempt_at: first_attempt_at.map(Into::into),
            last_attempt_at: first_attempt_at.and(Some(last_attempt_at)),
            in_flight: None,
            in_doubt,
            queued: self.queued.map(
                |OldQueued {
                     command_id,
                     adopted,
                     at,
                 }| Queued {
                    command_id,
                    adopted,
                    at: at.into(),
                },
            ),
            frames: self.frames.into_frames(),
            closed: self.closed.map(
                |OldClosed {
                     verdict,
                     advice,
                     at,
                     reason,
                 }| Closed {
                    verdict,
                    advice,
                    at: at.into(),
                    reason,
                },
            ),
        };
        Record {
            account,
            key: self.key,
            request: Arc::new(request),
            body: self.body,
            revision: self.revision,
            tries: 1,
            latest,
            ..Record::default()
        }
    }

    /// Adds this retry to the record of the key that it retried.
    pub(super) fn add_to(self, record: &mut Record, now: Stamp) {
        let mut retry = self.into_record(record.account, now);
        retry.latest.generation = record.latest.generation + 1;
        record
            .earlier
            .push(std::mem::replace(&mut record.latest, retry.latest));
        if record.request.digest.is_empty() {
            // The first try is damaged, and a retry asks for the same.
            record.request = Arc::clone(&retry.request);
        }
        Arc::make_mut(&mut record.request).due_at = retry.request.due_at;
        (record.tries, record.revision) = (record.tries + 1, record.revision + retry.revision);
        record.body = retry.body;
        record.stop_needless_retry(retry.request.due_at);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OldCommand {
    Unmatched { frames: OldFrames },
}

#[derive(Deserialize)]
pub(super) struct OldItem {
    /// The account, a slash, and the hash of the queue's name.
    queue: String,
    id: Arc<str>,
    stored_at: Millis,
    tries: u32,
    state: OldState,
    content: OldContent,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldState {
    Waiting { until: Millis },
    Leased {},
    Parked,
    Done,
}

#[derive(Deserialize)]
struct OldContent {
    name: Arc<str>,
    frame_id: Option<Arc<str>>,
    data: Arc<str>,
}

impl OldItem {
    pub(super) fn into_item(self, account: AccountId, now: Stamp) -> Option<NewItem> {
        let queue: Arc<str> = self.queue.split_once('/')?.1.into();
        let OldContent {
            name,
            frame_id,
            data,
        } = self.content;
        let is_verdict = queue == QueueSpec::verdicts().queue && !data.is_empty();
        let content = if is_verdict {
            items::verdict_content(
                &serde_json::from_str::<OldEntry>(&data)
                    .ok()?
                    .into_record(account, now),
            )
        } else {
            Content {
                kind: Kind::Event,
                name,
                frame_id,
                data,
            }
        };
        let (state, due_at) = match self.state {
            OldState::Waiting { until } => (State::Pending, until),
            OldState::Leased {} => (State::Pending, self.stored_at),
            OldState::Parked => (State::Parked, self.stored_at),
            OldState::Done => (State::Done, self.stored_at),
        };
        Some(NewItem {
            account,
            queue,
            fingerprint: Arc::clone(&self.id),
            occurrence: 0,
            event_id: self.id,
            order_key: None,
            state,
            stored_at: self.stored_at.into(),
            due_at: due_at.into(),
            tries: self.tries,
            content,
        })
    }
}

#[derive(Deserialize)]
pub(super) struct OldWorkers {
    members: Vec<OldMember>,
    coverage: Vec<(Millis, Millis)>,
    subscriptions: Vec<(OldTopic, Millis)>,
}

#[derive(Deserialize)]
struct OldMember {
    seen_at: Millis,
    up: Option<OldUp>,
}

#[derive(Clone, Copy, Deserialize)]
struct OldUp {
    since: Millis,
}

#[derive(Deserialize)]
struct OldTopic {
    queue: String,
    source: OldSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldSource {
    Verdicts,
    Messages,
    Events(Option<Vec<String>>),
}

impl OldWorkers {
    pub(super) fn specs(&self) -> impl Iterator<Item = (QueueSpec, Stamp)> {
        self.subscriptions.iter().map(|(spec, held_at)| {
            let source = match &spec.source {
                OldSource::Verdicts => Source::Verdicts,
                OldSource::Messages => Source::Messages,
                OldSource::Events(names) => Source::Events(names.clone()),
            };
            (QueueSpec::new(&spec.queue, source), (*held_at).into())
        })
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        let of_members = self
            .members
            .iter()
            .filter_map(|it| Some((it.up?.since, it.seen_at)));
        self.coverage
            .iter()
            .copied()
            .chain(of_members)
            .map(|(from, to)| Span {
                id: unique_number(),
                may_listen: true,
                started_at: from.into(),
                ended_at: to.into(),
                is_open: false,
            })
    }
}
