//! The workers of one account: who is running, whose lanes are up, and what they subscribe to.
//!
//! A worker is gone when the store says that its process is, or when its lease has run out. Being
//! wrong about that costs only a resend under the same key, or a message offered twice.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capture::{Source, Topic};
use super::coverage::{Coverage, Span};
use super::items;
use crate::ledger::txn::{Record, Txn};
use crate::stamp::Stamp;
use crate::store::{LedgerError, Table};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// How long a worker that is frozen or cut off keeps its commands.
const LEASE: Duration = Duration::from_secs(30);
/// How long events are still stored for a subscriber that is away.
const SUBSCRIPTION_GRACE: Duration = Duration::from_secs(24 * 3600);
/// Lanes that opened this close together would also reach an age limit together.
const IN_STEP: Duration = Duration::from_millis(1500);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Crew {
    members: Vec<Member>,
    /// Counts those who have left or died: each may have left work behind.
    pub(crate) departures: u64,
    /// The past times with a lane up.
    coverage: Coverage,
    /// Each subscription, and when it last had a subscriber.
    subscriptions: Vec<(Topic, Stamp)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    id: i64,
    seen_at: Stamp,
    leased_at: Stamp,
    up: Option<Up<Stamp>>,
    topics: Vec<Topic>,
}

/// A worker that has a lane up.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Up<Time> {
    /// Since when it has had one without a break.
    pub(crate) since: Time,
    /// When the newest opened.
    pub(crate) newest: Time,
}

impl Record for Crew {
    const TABLE: Table = Table::Meta;
}

/// What a worker says of itself.
pub(crate) struct Report {
    pub(crate) worker: i64,
    pub(crate) up: Option<Up<Stamp>>,
    /// A time with a lane up that has just ended.
    pub(crate) was_up: Option<Span>,
    /// Whether it must be written even if no heartbeat is due.
    pub(crate) is_news: bool,
    pub(crate) topics: Vec<Topic>,
}

fn row(account: &str) -> String {
    format!("{account}/crew")
}

pub(crate) fn want(txn: &mut Txn<'_>, account: &str) -> Option<Arc<Crew>> {
    txn.want(&row(account))
}

pub(crate) fn load(txn: &mut Txn<'_>, account: &str) -> Result<Arc<Crew>, LedgerError> {
    Ok(txn.get(&row(account))?.unwrap_or_default())
}

/// The workers that are running now.
pub(crate) fn running(txn: &mut Txn<'_>, account: &str) -> Result<Vec<i64>, LedgerError> {
    let crew = load(txn, account)?;
    crew.running(txn)
}

/// Enters or renews a worker, and strikes off those that are gone.
pub(crate) fn report(
    txn: &mut Txn<'_>,
    account: &str,
    report: &Report,
) -> Result<Arc<Crew>, LedgerError> {
    txn.set_present(report.worker, true)?;
    update(txn, account, |txn, crew| {
        crew.handle_report(report, txn.now);
        let running = crew.running(txn)?;
        crew.strike_off(|member| !running.contains(&member.id));
        Ok(())
    })
}

pub(crate) fn leave(txn: &mut Txn<'_>, account: &str, worker: i64) -> Result<(), LedgerError> {
    update(txn, account, |txn, crew| {
        crew.members
            .iter_mut()
            .filter(|member| member.id == worker)
            .for_each(|member| member.seen_at = txn.now);
        crew.strike_off(|member| member.id == worker);
        Ok(())
    })?;
    txn.scrub_afterwards();
    txn.set_present(worker, false)
}

/// Ends a subscription that no running worker holds.
pub(crate) fn unsubscribe(
    txn: &mut Txn<'_>,
    account: &str,
    queue: &str,
) -> Result<Arc<Crew>, LedgerError> {
    update(txn, account, |_, crew| {
        crew.drop_unheld(queue);
        Ok(())
    })
}

fn update(
    txn: &mut Txn<'_>,
    account: &str,
    change: impl FnOnce(&mut Txn<'_>, &mut Crew) -> Result<(), LedgerError>,
) -> Result<Arc<Crew>, LedgerError> {
    let before = load(txn, account)?;
    let mut crew = (*before).clone();
    change(txn, &mut crew)?;
    if crew == *before {
        return Ok(before);
    }
    if crew.departures != before.departures {
        for (topic, _) in &crew.subscriptions {
            items::free_leases(txn, &items::queue_name(account, &topic.queue), |worker| {
                !crew.has(worker)
            })?;
        }
    }
    txn.news.crew = true;
    Ok(txn.put(&row(account), crew))
}

impl Crew {
    pub(crate) fn has(&self, worker: i64) -> bool {
        self.members.iter().any(|member| member.id == worker)
    }

    pub(crate) fn workers(&self) -> Vec<i64> {
        self.members.iter().map(|member| member.id).collect()
    }

    pub(crate) fn has_lane_besides(&self, worker: i64) -> bool {
        self.members
            .iter()
            .any(|member| member.id != worker && member.up.is_some())
    }

    /// Whether other workers serve as this one's second lane.
    ///
    /// If all lanes opened together, the last worker to join keeps a second lane until that one is
    /// up, and so gets out of step with the rest.
    pub(crate) fn stands_in_for_second_lane(&self, worker: i64) -> bool {
        let Some((last, others)) = self.members.split_last() else {
            return false;
        };
        let mut lanes = others.iter().filter_map(|member| member.up);
        let is_in_step = last
            .up
            .is_some_and(|up| lanes.all(|other| other.newest.age(up.newest) < IN_STEP));
        let must_step_out = last.id == worker && is_in_step && self.has_lane_besides(worker);
        !others.is_empty() && !must_step_out
    }

    /// The times when no lane of any worker was up.
    pub(crate) fn gaps(&self, now: Stamp) -> Vec<Span> {
        let mut coverage = self.coverage.clone();
        self.members
            .iter()
            .filter_map(|member| member.up)
            .for_each(|up| coverage.add(Span(up.since, now)));
        coverage.gaps(now)
    }

    /// What is to be stored now. The feed of verdicts does not lapse.
    pub(crate) fn topics(&self, now: Stamp) -> impl Iterator<Item = &Topic> {
        let is_wanted = move |topic: &Topic, held_at: Stamp| {
            topic.source == Source::Verdicts || held_at + SUBSCRIPTION_GRACE > now
        };
        self.subscriptions
            .iter()
            .filter(move |(topic, held_at)| is_wanted(topic, *held_at))
            .map(|(topic, _)| topic)
    }

    fn running(&self, txn: &mut Txn<'_>) -> Result<Vec<i64>, LedgerError> {
        let mut running = Vec::new();
        for member in &self.members {
            if member.leased_at.age(txn.now) < LEASE && txn.is_present(member.id)? {
                running.push(member.id);
            }
        }
        Ok(running)
    }

    fn handle_report(&mut self, report: &Report, now: Stamp) {
        if let Some(span) = report.was_up {
            self.coverage.add(span);
        }
        let renewed = Member {
            id: report.worker,
            seen_at: now,
            leased_at: now,
            up: report.up,
            topics: report.topics.clone(),
        };
        match self
            .members
            .iter()
            .position(|member| member.id == report.worker)
        {
            Some(index) => {
                let silent_for = self.members[index].seen_at.age(now);
                if silent_for < HEARTBEAT && !report.is_news {
                    return;
                }
                // Whatever kept this worker away, an outage or a step of the clock, may have kept the others too.
                if silent_for > LEASE / 2 {
                    self.members
                        .iter_mut()
                        .for_each(|member| member.leased_at = now);
                }
                self.members[index] = renewed;
            }
            None => self.members.push(renewed),
        }
        for topic in &report.topics {
            self.drop_unheld(&topic.queue);
            match self
                .subscriptions
                .iter_mut()
                .find(|(known, _)| known == topic)
            {
                Some((_, held_at)) => *held_at = now,
                None => self.subscriptions.push((topic.clone(), now)),
            }
        }
    }

    fn drop_unheld(&mut self, queue: &str) {
        let members = &self.members;
        self.subscriptions.retain(|(topic, _)| {
            topic.queue != queue || members.iter().any(|member| member.topics.contains(topic))
        });
    }

    /// A lane of a worker that is gone counts as up only until the worker was last seen.
    fn strike_off(&mut self, is_gone: impl Fn(&Member) -> bool) {
        for member in self.members.extract_if(.., |member| is_gone(member)) {
            self.departures += 1;
            if let Some(up) = member.up {
                self.coverage.add(Span(up.since, member.seen_at));
            }
        }
    }
}
