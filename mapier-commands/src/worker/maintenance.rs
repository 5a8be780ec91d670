//! The background work of a round: claiming commands that have no owner, and deleting old rows.

use std::time::Duration;

use mapier_stream::Moment;
use tokio::sync::oneshot;

use super::commands::Commands;
use super::{MAX_OPEN, Now, Settings, Shared};
use crate::database::{Output, Results, Script};
use crate::ledger::claims::{self, Claim};
use crate::ledger::columns::ClaimGroup;
use crate::ledger::load::Loaded;
use crate::ledger::subscriptions::{self, QueueSpec};
use crate::ledger::{event_log, items, listeners, settlements, workers};
use crate::listeners::LEASE;
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;
use crate::{Handle, LedgerError};

/// How often to delete old rows, and to look for what a dead worker has left behind.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// How many waiting commands of one group a worker holds at most, and how many bytes of them.
const MAX_HELD: usize = 1024;
const MAX_HELD_BYTES: usize = 64 << 20;
/// A claim for fewer commands than this waits until more fit.
const LEAST_CLAIM: usize = 16;

type RecoveryRequest = oneshot::Sender<Result<Vec<Handle>, LedgerError>>;

pub(super) struct Maintenance {
    me: WorkerId,
    account: AccountId,
    recovers: bool,
    serves_outbox: bool,
    is_long_running: bool,
    concurrency: usize,
    specs: Vec<QueueSpec>,
    pending_unsubscribes: Vec<oneshot::Sender<()>>,
    sweep_at: Moment,
    /// The groups in which more commands are likely to wait.
    likely_groups: Vec<ClaimGroup>,
    recovery_requests: Vec<RecoveryRequest>,
    /// The claims of a round that failed. They may have taken effect, so they are read before any other.
    unconfirmed: Vec<Claim>,
    /// What has been claimed for the next request's answer.
    recovered: Vec<Handle>,
}

/// What kind of round this is.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each holds on its own")]
pub(super) struct RoundKind {
    pub(super) is_heartbeat: bool,
    pub(super) is_poll: bool,
    /// Whether this worker may treat a silent one as dead.
    pub(super) may_expire_peers: bool,
    pub(super) has_silent_worker: bool,
}

/// What a round claims and reads in the background, kept until its results come.
pub(super) struct MaintenanceQueries {
    claims: Vec<(Claim, Output)>,
    recovery_request: Option<RecoveryRequest>,
    is_sweep: bool,
    releases: bool,
    leftovers: Output,
    deleted: Output,
}

impl Maintenance {
    pub(super) fn new(shared: &Shared, settings: &Settings) -> Self {
        Self {
            me: shared.id,
            account: shared.account.id,
            recovers: settings.recovers,
            serves_outbox: settings.serves_outbox,
            is_long_running: settings.may_listen || settings.recovers || !settings.specs.is_empty(),
            concurrency: settings.concurrency,
            specs: settings.specs.clone(),
            pending_unsubscribes: Vec::new(),
            sweep_at: Moment::ZERO,
            likely_groups: Vec::new(),
            recovery_requests: Vec::new(),
            unconfirmed: Vec::new(),
            recovered: Vec::new(),
        }
    }

    pub(super) fn subscribe(&mut self, spec: QueueSpec) {
        self.specs.retain(|held| held.queue != spec.queue);
        self.specs.push(spec);
        self.is_long_running = true;
    }

    pub(super) fn unsubscribe(&mut self, spec: &QueueSpec, answer: oneshot::Sender<()>) {
        self.specs.retain(|held| held.queue != spec.queue);
        self.pending_unsubscribes.push(answer);
    }

    /// Answers the calls of `unsubscribe`. Call it between rounds, when none can still renew their
    /// subscriptions.
    pub(super) fn confirm_unsubscribes(&mut self) {
        for answer in self.pending_unsubscribes.drain(..) {
            answer.send(()).ok();
        }
    }

    pub(super) fn request_recovery(&mut self, answer: RecoveryRequest) {
        self.recovery_requests.push(answer);
    }

    pub(super) fn expect_commands(&mut self) {
        self.likely_groups = vec![ClaimGroup::Outbox, ClaimGroup::Detached];
    }

    pub(super) fn is_urgent(&self) -> bool {
        !self.recovery_requests.is_empty()
    }

    /// The claims that are worth making now.
    pub(super) fn claims(&self, now: Now, commands: &Commands, round: RoundKind) -> Vec<Claim> {
        let claim =
            |group, due_before, limit| Claim::new(self.account, self.me, group, due_before, limit);
        let is_likely = |group| self.likely_groups.contains(&group);
        let mut claims = Vec::new();
        if !self.unconfirmed.is_empty() {
            return claims;
        }
        let room = (2 * MAX_OPEN).saturating_sub(commands.len());
        if !self.recovery_requests.is_empty() {
            claims.push(claim(ClaimGroup::Recovery, Stamp(i64::MAX), MAX_OPEN));
        } else if self.recovers
            && (round.is_heartbeat || is_likely(ClaimGroup::Recovery))
            && room >= MAX_HELD
        {
            let held = commands.owned_in(ClaimGroup::Recovery);
            // With no room, it claims only what its own commands may be waiting for.
            let due_before = held.earliest.filter(|_| held.bytes >= MAX_HELD_BYTES);
            let due_before = due_before.unwrap_or(Stamp(i64::MAX));
            claims.push(claim(ClaimGroup::Recovery, due_before, MAX_HELD));
        }
        for group in [ClaimGroup::Outbox, ClaimGroup::Detached] {
            if !self.serves_outbox || !(round.is_poll || is_likely(group)) {
                continue;
            }
            // Enough to start the next round's attempts, and no more, so that other workers get theirs.
            let enough = 2 * commands.pacer().window(now.stamp).min(self.concurrency);
            let lacking = enough.saturating_sub(commands.ready_in(group));
            if 2 * lacking < enough && !round.is_heartbeat {
                continue;
            }
            let held = commands.owned_in(group);
            let room = if held.bytes < MAX_HELD_BYTES {
                MAX_HELD.saturating_sub(held.count).min(room)
            } else {
                0
            };
            if 2 * lacking >= enough && room >= LEAST_CLAIM {
                claims.push(claim(group, now.stamp, lacking.min(room)));
            } else if let Some(earliest) = held.earliest.filter(|_| round.is_heartbeat) {
                // What it holds may be waiting for an earlier command that has lost its owner.
                claims.push(claim(group, earliest.min(now.stamp), LEAST_CLAIM));
            }
        }
        claims
    }

    /// The writes that come before those of the commands.
    pub(super) fn write_subscriptions(&self, script: &mut Script, now: Now) {
        if self.is_sweep_due(now) {
            subscriptions::renew(script, self.account, self.me, &self.specs, now.stamp);
        }
    }

    pub(super) fn write(
        &mut self,
        script: &mut Script,
        now: Now,
        claims: Vec<Claim>,
        round: RoundKind,
    ) -> MaintenanceQueries {
        let recovery_request = (self
            .recovery_requests
            .pop_if(|_| self.unconfirmed.is_empty()))
        .filter(|_| !claims.is_empty());
        let is_sweep = self.is_sweep_due(now);
        let is_due = is_sweep || (round.is_heartbeat && round.has_silent_worker);
        // A caller who asks for a recovery has already waited for the running workers to renew
        // their leases.
        let releases = recovery_request.is_some() || (is_due && round.may_expire_peers);
        if releases {
            script.write(workers::delete_gone(now.stamp));
            script.write(claims::release_abandoned(
                now.stamp - LEASE,
                now.stamp + 10 * LEASE,
            ));
            script.write(items::release_abandoned(now.stamp));
        }
        for claim in &claims {
            script.write(claim.take());
        }
        let claims = (self.unconfirmed.drain(..).chain(claims))
            .map(|claim| (claim, script.read(claim.select_taken())))
            .collect();
        let (mut leftovers, mut deleted) = (Output::Empty, Output::Empty);
        if is_sweep {
            script.write(listeners::delete_old_spans(self.account, true, now.stamp));
            deleted = items::clean_up(script, self.account, now.stamp);
            event_log::erase_if_lapsed(script, now.stamp);
            settlements::evict(script, now.stamp);
            leftovers = script.read(settlements::select_leftovers(self.account));
        }
        MaintenanceQueries {
            claims,
            recovery_request,
            is_sweep,
            releases,
            leftovers,
            deleted,
        }
    }

    pub(super) fn finish(
        &mut self,
        queries: MaintenanceQueries,
        results: &mut Results,
        now: Now,
        commands: &mut Commands,
        shared: &Shared,
    ) {
        for (claim, taken) in queries.claims {
            let taken: Vec<_> = Loaded::decode_all(results.take(taken)).collect();
            self.likely_groups.retain(|group| *group != claim.group);
            self.likely_groups
                .extend((!taken.is_empty()).then_some(claim.group));
            let handles = commands.handle_claimed(now, taken);
            let is_asked_for = queries.recovery_request.is_some() || self.is_urgent();
            if is_asked_for && claim.group == ClaimGroup::Recovery {
                self.recovered.extend(handles);
            }
        }
        if let Some(answer) = queries.recovery_request {
            answer.send(Ok(std::mem::take(&mut self.recovered))).ok();
        }
        if queries.releases {
            shared.items_changed.send_replace(());
        }
        if queries.is_sweep {
            let has_more = results.take(queries.deleted).len() == items::DELETED_AT_ONCE;
            self.sweep_at = now.moment
                + if has_more {
                    Duration::ZERO
                } else {
                    SWEEP_EVERY
                };
        }
        commands.handle_matches(
            now,
            settlements::decode_matches(results.take(queries.leftovers)),
        );
    }

    /// `error` is set once the ledger's patience has ended.
    pub(super) fn handle_failure(
        &mut self,
        queries: MaintenanceQueries,
        error: Option<&LedgerError>,
    ) {
        self.recovery_requests.extend(queries.recovery_request);
        self.unconfirmed = queries.claims.into_iter().map(|(claim, _)| claim).collect();
        if let Some(error) = error {
            for answer in self.recovery_requests.drain(..) {
                answer.send(Err(error.clone())).ok();
            }
        }
    }

    /// Frees the commands and items of a worker that shuts down.
    pub(super) fn write_shutdown(&self, script: &mut Script, now: Now) {
        subscriptions::renew_until(script, self.account, self.me, &self.specs, now.stamp);
        script.write(claims::release_own(self.me));
        script.write(items::release_abandoned(now.stamp));
        settlements::evict(script, now.stamp);
    }

    fn is_sweep_due(&self, now: Now) -> bool {
        self.is_long_running && now.moment >= self.sweep_at
    }
}
