//! The part of a round that no command asks for: claiming what has no owner, and tidying.

use std::time::Duration;

use mapier_stream::Moment;
use tokio::sync::oneshot;

use super::commands::Commands;
use super::{Link, MAX_OPEN, Now, Settings};
use crate::database::{Output, Results, Script};
use crate::ledger::claims::{self, Claim};
use crate::ledger::columns::ClaimGroup;
use crate::ledger::load::Loaded;
use crate::ledger::subscriptions::{self, Topic};
use crate::ledger::{event_log, items, listeners, settlements, workers};
use crate::listeners::LEASE;
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;
use crate::{Handle, LedgerError};

/// How often to tidy, and to look for what a worker has left behind unnoticed.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// How many waiting commands of one group a worker holds at most, and how many bytes of them.
const MAX_HELD: usize = 1024;
const MAX_HELD_BYTES: usize = 64 << 20;
/// A claim for fewer commands than this waits until more fit.
const LEAST_CLAIM: usize = 16;

type RecoveryRequest = oneshot::Sender<Result<Vec<Handle>, LedgerError>>;

pub(super) struct Upkeep {
    me: WorkerId,
    account: AccountId,
    recovers: bool,
    serves_outbox: bool,
    is_long_running: bool,
    concurrency: usize,
    topics: Vec<Topic>,
    letting_go: Vec<oneshot::Sender<()>>,
    sweep_at: Moment,
    /// The groups in which more commands are likely to wait.
    promising: Vec<ClaimGroup>,
    recovery_requests: Vec<RecoveryRequest>,
    /// The claims of a round that failed. They may have taken effect, so they are read before any other.
    unconfirmed: Vec<Claim>,
    /// What has been claimed for the next request's answer.
    recovered: Vec<Handle>,
}

/// What a round may do for this part.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each holds on its own")]
pub(super) struct Occasion {
    pub(super) is_heartbeat: bool,
    pub(super) is_poll: bool,
    /// Whether this worker is fit to take silent ones for gone.
    pub(super) may_judge: bool,
    pub(super) has_silent_worker: bool,
}

/// This part of a round.
pub(super) struct Chores {
    claims: Vec<(Claim, Output)>,
    recovery_request: Option<RecoveryRequest>,
    is_sweep: bool,
    releases: bool,
    left_behind: Output,
    forgotten: Output,
}

impl Upkeep {
    pub(super) fn new(link: &Link, settings: &Settings) -> Self {
        Self {
            me: link.id,
            account: link.account.id,
            recovers: settings.recovers,
            serves_outbox: settings.serves_outbox,
            is_long_running: settings.may_listen
                || settings.recovers
                || !settings.topics.is_empty(),
            concurrency: settings.concurrency,
            topics: settings.topics.clone(),
            letting_go: Vec::new(),
            sweep_at: Moment::ZERO,
            promising: Vec::new(),
            recovery_requests: Vec::new(),
            unconfirmed: Vec::new(),
            recovered: Vec::new(),
        }
    }

    pub(super) fn hold(&mut self, topic: Topic) {
        self.topics.retain(|held| held.queue != topic.queue);
        self.topics.push(topic);
        self.is_long_running = true;
    }

    pub(super) fn let_go(&mut self, topic: &Topic, answer: oneshot::Sender<()>) {
        self.topics.retain(|held| held.queue != topic.queue);
        self.letting_go.push(answer);
    }

    /// Called between rounds, when none can still renew a topic that was let go.
    pub(super) fn confirm_letting_go(&mut self) {
        for answer in self.letting_go.drain(..) {
            answer.send(()).ok();
        }
    }

    pub(super) fn request_recovery(&mut self, answer: RecoveryRequest) {
        self.recovery_requests.push(answer);
    }

    pub(super) fn expect_commands(&mut self) {
        self.promising = vec![ClaimGroup::Outbox, ClaimGroup::Detached];
    }

    pub(super) fn is_urgent(&self) -> bool {
        !self.recovery_requests.is_empty()
    }

    /// The claims that are worth making now.
    pub(super) fn claims(&self, now: Now, commands: &Commands, occasion: Occasion) -> Vec<Claim> {
        let claim =
            |group, due_before, limit| Claim::new(self.account, self.me, group, due_before, limit);
        let is_promising = |group| self.promising.contains(&group);
        let mut claims = Vec::new();
        if !self.unconfirmed.is_empty() {
            return claims;
        }
        let room = (2 * MAX_OPEN).saturating_sub(commands.len());
        if !self.recovery_requests.is_empty() {
            claims.push(claim(ClaimGroup::Recovery, Stamp(i64::MAX), MAX_OPEN));
        } else if self.recovers
            && (occasion.is_heartbeat || is_promising(ClaimGroup::Recovery))
            && room >= MAX_HELD
        {
            let held = commands.held_in(ClaimGroup::Recovery);
            // With no room, it claims only what its own commands may be waiting for.
            let due_before = held.earliest.filter(|_| held.bytes >= MAX_HELD_BYTES);
            let due_before = due_before.unwrap_or(Stamp(i64::MAX));
            claims.push(claim(ClaimGroup::Recovery, due_before, MAX_HELD));
        }
        for group in [ClaimGroup::Outbox, ClaimGroup::Detached] {
            if !self.serves_outbox || !(occasion.is_poll || is_promising(group)) {
                continue;
            }
            // Enough to start the next round's attempts, and no more, so that other workers get theirs.
            let enough = 2 * commands.pacer().window(now.stamp).min(self.concurrency);
            let lacking = enough.saturating_sub(commands.ready_in(group));
            if 2 * lacking < enough && !occasion.is_heartbeat {
                continue;
            }
            let held = commands.held_in(group);
            let room = if held.bytes < MAX_HELD_BYTES {
                MAX_HELD.saturating_sub(held.count).min(room)
            } else {
                0
            };
            if 2 * lacking >= enough && room >= LEAST_CLAIM {
                claims.push(claim(group, now.stamp, lacking.min(room)));
            } else if let Some(earliest) = held.earliest.filter(|_| occasion.is_heartbeat) {
                // What it holds may be waiting for an earlier command that has lost its owner.
                claims.push(claim(group, earliest.min(now.stamp), LEAST_CLAIM));
            }
        }
        claims
    }

    /// The writes that come before those of the commands.
    pub(super) fn write_subscriptions(&self, script: &mut Script, now: Now) {
        if self.is_sweep_due(now) {
            subscriptions::hold(script, self.account, self.me, &self.topics, now.stamp);
        }
    }

    pub(super) fn write(
        &mut self,
        script: &mut Script,
        now: Now,
        claims: Vec<Claim>,
        occasion: Occasion,
    ) -> Chores {
        let recovery_request = (self
            .recovery_requests
            .pop_if(|_| self.unconfirmed.is_empty()))
        .filter(|_| !claims.is_empty());
        let is_sweep = self.is_sweep_due(now);
        let is_called_for = is_sweep || (occasion.is_heartbeat && occasion.has_silent_worker);
        // A caller who asks for a recovery has first waited for the living to renew their leases.
        let releases = recovery_request.is_some() || (is_called_for && occasion.may_judge);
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
        let (mut left_behind, mut forgotten) = (Output::Empty, Output::Empty);
        if is_sweep {
            script.write(listeners::delete_old_spans(self.account, true, now.stamp));
            forgotten = items::tidy(script, self.account, now.stamp);
            event_log::erase_if_lapsed(script, now.stamp);
            settlements::evict(script, now.stamp);
            left_behind = script.read(settlements::select_left_behind(self.account));
        }
        Chores {
            claims,
            recovery_request,
            is_sweep,
            releases,
            left_behind,
            forgotten,
        }
    }

    pub(super) fn finish(
        &mut self,
        chores: Chores,
        results: &mut Results,
        now: Now,
        commands: &mut Commands,
        link: &Link,
    ) {
        for (claim, taken) in chores.claims {
            let taken: Vec<_> = Loaded::decode_all(results.take(taken)).collect();
            self.promising.retain(|group| *group != claim.group);
            self.promising
                .extend((!taken.is_empty()).then_some(claim.group));
            let handles = commands.handle_claimed(now, taken);
            let is_asked_for = chores.recovery_request.is_some() || self.is_urgent();
            if is_asked_for && claim.group == ClaimGroup::Recovery {
                self.recovered.extend(handles);
            }
        }
        if let Some(answer) = chores.recovery_request {
            answer.send(Ok(std::mem::take(&mut self.recovered))).ok();
        }
        if chores.releases {
            link.items_changed.send_replace(());
        }
        if chores.is_sweep {
            let has_more = results.take(chores.forgotten).len() == items::FORGOTTEN_AT_ONCE;
            self.sweep_at = now.moment
                + if has_more {
                    Duration::ZERO
                } else {
                    SWEEP_EVERY
                };
        }
        commands.handle_matches(
            now,
            settlements::decode_matches(results.take(chores.left_behind)),
        );
    }

    /// `error` is set once the ledger's patience has ended.
    pub(super) fn handle_failure(&mut self, chores: Chores, error: Option<&LedgerError>) {
        self.recovery_requests.extend(chores.recovery_request);
        self.unconfirmed = chores.claims.into_iter().map(|(claim, _)| claim).collect();
        if let Some(error) = error {
            for answer in self.recovery_requests.drain(..) {
                answer.send(Err(error.clone())).ok();
            }
        }
    }

    /// Frees what a worker that leaves still has.
    pub(super) fn write_farewell(&self, script: &mut Script, now: Now) {
        subscriptions::hold_until(script, self.account, self.me, &self.topics, now.stamp);
        script.write(claims::release_own(self.me));
        script.write(items::release_abandoned(now.stamp));
        settlements::evict(script, now.stamp);
    }

    fn is_sweep_due(&self, now: Now) -> bool {
        self.is_long_running && now.moment >= self.sweep_at
    }
}
