//! Step 4: a settlement is matched to its command, in this worker's memory or through the ledger.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Change, Commands};
use crate::Settlement;
use crate::database::{Output, Script};
use crate::key::{Key, indexable};
use crate::ledger::settlements::{self, Match, ReceivedFrame};
use crate::record::{AccountId, Record};
use crate::stamp::Stamp;
use crate::worker::Now;

/// How many unmatched frames are stored between two evictions.
const EVICT_EVERY: usize = 500;

#[derive(Default)]
pub(super) struct Settlements {
    /// The keys of the tracked commands that Mapier has queued.
    by_command_id: HashMap<Arc<str>, Key>,
    /// Frames for no command in memory, which the next round stores.
    unmatched: Vec<ReceivedFrame>,
    /// Commands whose frames may have been stored by another worker.
    to_look_up: Vec<Arc<str>>,
    /// Stored frames that are now in their commands' rows.
    applied: Vec<i64>,
    /// The command ids of the frames that were stored since the last eviction.
    recently_stored: HashSet<Arc<str>>,
    stored_since_eviction: usize,
}

/// What a round stores and looks up for settlements, kept until its results come.
pub(super) struct SettlementQueries {
    unmatched: Vec<ReceivedFrame>,
    looked_up: Vec<Arc<str>>,
    pub(super) matches: Output,
}

impl Settlements {
    /// Returns whether the id was new.
    pub(super) fn expect(&mut self, command_id: &str, key: &Key) -> bool {
        self.by_command_id
            .insert(indexable(command_id), Arc::clone(key))
            .is_none()
    }

    /// Whether this command's frame came before its `202`, and so is found only through the ledger.
    pub(super) fn was_just_stored(&self, command_id: &str) -> bool {
        self.recently_stored.contains(&indexable(command_id))
    }

    /// Notes a row as it has been read.
    pub(super) fn handle_record(&mut self, record: &Record) {
        if let Some(command_id) = record.latest.command_id().filter(|_| record.is_open())
            && self.expect(command_id, &record.key)
        {
            self.to_look_up.push(indexable(command_id));
        }
    }

    pub(super) fn forget(&mut self, record: Option<&Record>) {
        for command_id in record
            .iter()
            .flat_map(|it| it.all_tries())
            .filter_map(|it| it.command_id())
        {
            self.by_command_id.remove(&indexable(command_id));
        }
    }

    pub(super) fn handle_applied(&mut self, row: i64) {
        self.applied.push(row);
    }

    pub(super) fn has_work(&self) -> bool {
        !self.unmatched.is_empty() || !self.to_look_up.is_empty()
    }

    /// `new_ids` are the command ids that the same round stores.
    pub(super) fn write(
        &mut self,
        script: &mut Script,
        account: AccountId,
        now: Stamp,
        new_ids: impl Iterator<Item = Arc<str>>,
    ) -> SettlementQueries {
        let unmatched = std::mem::take(&mut self.unmatched);
        let mut looked_up = std::mem::take(&mut self.to_look_up);
        looked_up.extend(new_ids);
        if script.has_writes() {
            self.write_deletions(script);
        }
        script.write(settlements::insert(account, &unmatched, now));
        self.stored_since_eviction += unmatched.len();
        if self.stored_since_eviction >= EVICT_EVERY {
            self.stored_since_eviction = 0;
            self.recently_stored.clear();
            settlements::evict(script, now);
        }
        let heard = unmatched.iter().map(|frame| Arc::clone(&frame.command_id));
        self.recently_stored.extend(heard.clone());
        let ids: Vec<_> = heard.chain(looked_up.iter().cloned()).collect();
        let matches = script.read(settlements::select_by_id(account, &ids));
        SettlementQueries {
            unmatched,
            looked_up,
            matches,
        }
    }

    /// If this write is lost, a sweep finds the frames again, and they are ignored as copies.
    pub(super) fn write_deletions(&mut self, script: &mut Script) {
        let mut applied = std::mem::take(&mut self.applied);
        applied.sort_unstable();
        script.write(settlements::delete(&applied));
    }

    pub(super) fn handle_failure(&mut self, matching: SettlementQueries) {
        self.unmatched.splice(..0, matching.unmatched);
        self.to_look_up.extend(matching.looked_up);
    }
}

impl Commands {
    pub(in crate::worker) fn handle_frame(&mut self, frame: ReceivedFrame) {
        self.frames.unmatched.push(frame);
    }

    /// Hands the frames that were heard to the commands in memory. It runs just before a round, when
    /// the replies that came soon after their frames are in too.
    pub(super) fn match_in_memory(&mut self) {
        for frame in std::mem::take(&mut self.frames.unmatched) {
            match self.frames.by_command_id.get(&frame.command_id).cloned() {
                Some(key) if self.tracked.contains_key(&key) => {
                    self.change(&key, Change::Frame(frame, None));
                }
                _ => self.frames.unmatched.push(frame),
            }
        }
    }

    /// Takes stored frames that the ledger has matched to commands, whoever owns those.
    pub(in crate::worker) fn handle_matches(&mut self, now: Now, matches: Vec<Match>) {
        for Match { id, frame, command } in matches {
            let key = Arc::clone(&command.key);
            // A command id can be stored before the row has it. Its worker then looks again.
            let is_in_row = |record: &Arc<Record>| {
                Settlement::decode(&frame.json)
                    .is_ok_and(|it| record.has_command_id(it.command_id()))
            };
            if command.record.as_ref().is_ok_and(is_in_row) {
                self.set_loaded(now, command);
                self.change(&key, Change::Frame(frame, Some(id)));
                self.step(now, &key);
            }
        }
    }
}
