//! Writing rows of `mapier_commands`.
//!
//! A write takes effect only if the row is still the one that was read. If it is not, the caller
//! reads it again and decides again.

use std::collections::HashMap;
use std::sync::Arc;

use super::{columns, items};
use crate::database::{Output, Results, Script, Statement, fields};
use crate::key::{self, Key};
use crate::record::{AccountId, Record, Stage};
use crate::stamp::Stamp;

/// It has no effect if the key is in use, or if it holds a first attempt and its batch has been cancelled.
const INSERT: &str = "
    INSERT INTO mapier_commands (
        account, key, version, type, digest, conversation, origin, batch, recorded_at, due_at, send_by,
        body, owner, claim_group, order_group, stage, verdict, generation, first_attempt_at,
        last_attempt_at, attempt, in_doubt, command_id, adopted, queued_at, status, error_code, frame,
        frame_received_at, earlier_frames, may_have_happened, advice, reason, reason_json, closed_at,
        revision, changes, tries, other_tries)
    SELECT :account, :key, :version, :type, :digest, :conversation, :origin, :batch, :recorded_at,
        :due_at, :send_by, :body, :owner, :claim_group, :order_group, :stage, :verdict, :generation,
        :first_attempt_at, :last_attempt_at, :attempt, :in_doubt, :command_id, :adopted, :queued_at,
        :status, :error_code, :frame, :frame_received_at, :earlier_frames, :may_have_happened, :advice,
        :reason, :reason_json, :closed_at, :revision, :changes, :tries, :other_tries
    {FROM input}
    WHERE CASE WHEN :was_read THEN true ELSE
        (SELECT id FROM mapier_commands WHERE key = :key LIMIT 1) IS NULL
        AND (SELECT id FROM mapier_outbox WHERE key = :key LIMIT 1) IS NULL END
      AND NOT (:is_first_attempt AND EXISTS (
          SELECT 1 FROM mapier_cancelled_batches WHERE batch = :batch AND cancelled_at > :asked_at))
    ON CONFLICT (key, account) DO NOTHING
    RETURNING id, account, key";

/// Besides a changed version, three things stop the write, in the order of its conditions:
/// - It has a new verdict, and its writer did not know that a queue takes verdicts.
/// - It is a first attempt, and its batch has been cancelled.
/// - It is a first attempt, and an earlier command of its conversation belongs to another worker or
///   is still to be claimed by this one.
const UPDATE_PROGRESS: &str = "
    UPDATE mapier_commands AS c SET
        version = :version, owner = :owner, claim_group = :claim_group, order_group = :order_group,
        stage = :stage, verdict = :verdict, generation = :generation, first_attempt_at = :first_attempt_at,
        last_attempt_at = :last_attempt_at, attempt = :attempt, in_doubt = :in_doubt,
        command_id = :command_id, adopted = :adopted, queued_at = :queued_at, status = :status,
        error_code = :error_code, frame = :frame, frame_received_at = :frame_received_at,
        earlier_frames = :earlier_frames, may_have_happened = :may_have_happened, advice = :advice,
        reason = :reason, reason_json = :reason_json, closed_at = :closed_at, revision = :revision,
        changes = :changes, tries = :tries, other_tries = :other_tries,
        body = CASE WHEN :keeps_body THEN c.body END
    {FROM input}
    WHERE c.id IN (:id) AND c.version = :old_version
      AND NOT (:omits_verdict_queue AND EXISTS (
          SELECT 1 FROM mapier_subscriptions WHERE account = c.account AND source IN ('verdicts', 'activity')))
      AND NOT (:is_first_attempt AND EXISTS (
          SELECT 1 FROM mapier_cancelled_batches WHERE batch = c.batch AND cancelled_at > :asked_at))
      AND NOT (:is_first_attempt AND EXISTS (
          SELECT 1 FROM mapier_commands earlier
          WHERE earlier.order_group = c.order_group AND (earlier.due_at, earlier.id) < (c.due_at, c.id)
            AND CASE WHEN earlier.owner IS NOT NULL THEN earlier.owner <> c.owner
                     WHEN earlier.claim_group = 'recovery' THEN :recovers ELSE :serves END))";

/// A separate statement, because SQLite rewrites the index entries of every column that is named.
const UPDATE_REQUEST: &str = "
    UPDATE mapier_commands SET
        type = :type, digest = :digest, conversation = :conversation, origin = :origin, batch = :batch,
        recorded_at = :recorded_at, due_at = :due_at, send_by = :send_by, body = :body
    {FROM input} WHERE id IN (:id) AND version = :version";

const INSERT_COMMAND_ID: &str = "
    INSERT INTO mapier_command_ids (command_id, account, command)
    SELECT :command_id, :account,
        coalesce(:id, (SELECT id FROM mapier_commands WHERE key = :key AND account = :account))
    {FROM input} WHERE true ON CONFLICT DO NOTHING";

const INSERT_RETRY_KEY: &str = "
    INSERT INTO mapier_retry_keys (retry_key, account, key) SELECT :retry_key, :account, :key
    {FROM input} WHERE true ON CONFLICT DO NOTHING";

/// One row's change.
pub(crate) struct Write {
    /// `None` if there was no row, or none is expected.
    pub(crate) before: Option<Arc<Record>>,
    pub(crate) after: Record,
    /// Whether the key was looked up. If not, a new row is stored only if no account and no row of
    /// the outbox has its key. That saves a round trip, since most keys are new.
    pub(crate) was_read: bool,
    /// For a worker's write: a cancellation of the batch since this time forbids a first attempt.
    pub(crate) asked_at: Option<Stamp>,
}

/// What the writing process knows of the account, and which commands it claims.
#[derive(Clone, Copy, Default)]
pub(crate) struct Writer {
    /// Whether a queue takes verdicts. If this is wrongly `false`, the write of a verdict has no
    /// effect, and the next read of the row corrects it.
    pub(crate) has_verdict_queue: bool,
    /// Whether it claims the commands that other clients left open.
    pub(crate) recovers: bool,
    /// Whether it claims the commands of the outbox.
    pub(crate) serves: bool,
}

/// Some writes, as part of a script.
pub(crate) struct Store {
    writes: Vec<Write>,
    /// Indexes into `writes`, in the order of the update's input.
    updates: Vec<usize>,
    inserted: Output,
    changed: Output,
}

impl Write {
    /// The command ids that the row gains.
    pub(crate) fn new_command_ids(&self) -> impl Iterator<Item = &str> {
        let ids = self.after.all_tries().filter_map(|one| one.command_id());
        ids.filter(|id| {
            !self
                .before
                .as_ref()
                .is_some_and(|before| before.has_command_id(id))
        })
    }

    fn has_new_verdict(&self) -> bool {
        self.after.revision != self.before.as_ref().map_or(0, |before| before.revision)
    }

    fn has_new_request(&self) -> bool {
        let has_new_body = |before: &Record| self.after.body.is_some() && before.body.is_none();
        (self.before.as_ref())
            .is_some_and(|before| before.request != self.after.request || has_new_body(before))
    }

    fn is_first_attempt(&self) -> bool {
        let was_waiting = self
            .before
            .as_ref()
            .is_none_or(|it| it.stage() == Stage::Recorded);
        was_waiting && self.after.stage() == Stage::Attempted
    }

    fn new_retry_keys(&self) -> impl Iterator<Item = Key> {
        let known = self
            .before
            .as_ref()
            .map_or(0, |before| before.latest.generation);
        (known + 1..=self.after.latest.generation)
            .map(|it| key::of_generation(&self.after.key, it).into())
    }
}

impl Store {
    /// No key may be written twice.
    pub(crate) fn new(script: &mut Script, mut writes: Vec<Write>, by: Writer) -> Self {
        let version = key::unique_number();
        for write in &mut writes {
            write.after.version = version;
            write.after.changes =
                (write.before.as_ref()).map_or(1, |it| it.changes.saturating_add(1));
        }
        let new_rows = writes
            .iter()
            .filter(|write| write.before.is_none())
            .map(|write| {
                let record = &write.after;
                let identity = fields! {
                    account: record.account,
                    key: record.key,
                    was_read: write.was_read,
                    is_first_attempt: write.is_first_attempt(),
                    asked_at: write.asked_at,
                };
                identity
                    .into_iter()
                    .chain(columns::request(record))
                    .chain(columns::progress(record))
            });
        let inserted =
            script.write(Statement::new(INSERT, fields! { version: version }).for_each(new_rows));

        // Rows are locked in one order, so that two workers cannot wait for each other.
        let mut updates: Vec<_> = (0..writes.len())
            .filter(|it| writes[*it].before.is_some())
            .collect();
        updates.sort_unstable_by_key(|index| writes[*index].after.id);
        let changed_rows = updates.iter().map(|index| {
            let write = &writes[*index];
            let conditions = fields! {
                id: write.after.id,
                old_version: write.before.as_ref().map(|before| before.version),
                keeps_body: write.after.body.is_some(),
                omits_verdict_queue: write.has_new_verdict() && !by.has_verdict_queue,
                is_first_attempt: write.is_first_attempt(),
                asked_at: write.asked_at,
            };
            conditions
                .into_iter()
                .chain(columns::progress(&write.after))
        });
        let parameters = fields! { version: version, recovers: by.recovers, serves: by.serves };
        let update = Statement::new(UPDATE_PROGRESS, parameters).for_each(changed_rows);
        let changed = script.write(update.reporting_changes());

        let requests = writes
            .iter()
            .filter(|write| write.has_new_request())
            .map(|write| {
                (fields! { id: write.after.id })
                    .into_iter()
                    .chain(columns::request(&write.after))
            });
        script
            .write(Statement::new(UPDATE_REQUEST, fields! { version: version }).for_each(requests));
        write_references(script, &writes);
        // An insert is not checked against the queues as an update is, so its verdict always goes
        // to any queue that takes verdicts.
        let verdicts = writes.iter().filter(|write| {
            (by.has_verdict_queue || write.before.is_none()) && write.has_new_verdict()
        });
        script.write(items::insert_verdicts(verdicts.map(|write| &write.after)));
        Self {
            writes,
            updates,
            inserted,
            changed,
        }
    }

    pub(crate) fn writes(&self) -> &[Write] {
        &self.writes
    }

    /// Each write's key, with the row as it is now stored, or `None` if the write had no effect.
    pub(crate) fn finish(mut self, results: &mut Results) -> Vec<(Key, Option<Arc<Record>>)> {
        let mut is_stored = vec![false; self.writes.len()];
        for position in results.changed(self.changed) {
            is_stored[self.updates[position]] = true;
        }
        let ids: HashMap<(AccountId, Key), i64> = (results.take(self.inserted).into_iter())
            .filter_map(|mut row| {
                let id = row.take("id").ok()?;
                Some(((row.take("account").ok()?, row.take("key").ok()?), id))
            })
            .collect();
        for (write, is_stored) in self.writes.iter_mut().zip(&mut is_stored) {
            if write.before.is_none()
                && let Some(id) = ids.get(&(write.after.account, Arc::clone(&write.after.key)))
            {
                (write.after.id, *is_stored) = (*id, true);
            }
        }
        (self.writes.into_iter().zip(is_stored))
            .map(|(write, is_stored)| {
                (
                    Arc::clone(&write.after.key),
                    is_stored.then(|| Arc::new(write.after)),
                )
            })
            .collect()
    }
}

/// Writes the look-up rows for new command ids and retry keys. They are correct even if the
/// command's own write has no effect.
fn write_references(script: &mut Script, writes: &[Write]) {
    let command_ids = writes.iter().flat_map(|write| {
        let record = &write.after;
        write.new_command_ids().map(move |command_id| {
            fields! {
                command_id: key::indexable(command_id),
                account: record.account,
                key: record.key,
                id: write.before.as_ref().map(|before| before.id),
            }
        })
    });
    script.write(Statement::new(INSERT_COMMAND_ID, []).for_each(command_ids));
    let retry_keys = writes.iter().flat_map(|write| {
        let record = &write.after;
        (write.new_retry_keys())
            .map(move |it| fields! { retry_key: it, account: record.account, key: record.key })
    });
    script.write(Statement::new(INSERT_RETRY_KEY, []).for_each(retry_keys));
}
