//! A worker's membership of its account: the rows that it writes about itself, and what it last
//! read about the other workers.

mod own_lanes;

use std::time::Duration;

use mapier_stream::Moment;

use self::own_lanes::OwnLanes;
use super::stream::LaneChange;
use super::{Now, Settings, Shared};
use crate::coverage::{self, GapReporter, LedgerGap, Span};
use crate::database::{Output, Results, Script};
use crate::ledger::listeners as tables;
use crate::ledger::workers::{self, Report};
use crate::listeners::{HEARTBEAT, LEASE, Listener, Listeners};
use crate::pacer::{Demand, Pace};
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;
use crate::tracker::Outage;

/// After a POST got a 401, the worker uses its own lanes for this long, to learn whether its API
/// key is still valid.
const KEY_TEST_TIME: Duration = Duration::from_secs(30);
/// How often a window that keeps changing is written.
const PACE_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Membership {
    me: WorkerId,
    account: AccountId,
    may_listen: bool,
    serves_outbox: bool,
    is_leaving: bool,
    own: OwnLanes,
    /// What the ledger holds of this worker, and when it was written.
    reported: Option<(Report, Now)>,
    /// Until then no silent worker is treated as dead. It is set when this worker has missed its
    /// own renewal, because the same outage or clock step may have hit the others.
    spares_peers_until: Moment,
    tests_key_until: Moment,
    peers: Peers,
    outage: Option<Outage>,
    gaps: GapReporter,
}

/// The other workers, as of the last round that looked.
struct Peers {
    listeners: Listeners,
    /// Decided when the listeners are read, so that stale data about them opens no lane.
    needs_own_lanes: Option<bool>,
    is_relied_on: bool,
    has_silent_worker: bool,
    /// Their demands, if they were read after this worker's own was written.
    demands: Option<(Vec<Demand>, Moment)>,
    pace: Pace,
    gaps: Vec<LedgerGap>,
}

/// What a round is to write and read about membership.
pub(super) struct MembershipInput {
    pub(super) demand: Demand,
    pub(super) pace: Pace,
    /// All that was heard before this is stored by the round.
    pub(super) heard_until: Stamp,
    /// Whether to renew the leases, and to look at the listeners.
    pub(super) is_heartbeat: bool,
    pub(super) wants_gaps: bool,
}

/// What a round has written and reads about membership, kept until its results come.
pub(super) struct MembershipQueries {
    report: Report,
    renewed_at: Option<Now>,
    closed_spans: usize,
    is_heartbeat: bool,
    asks_for_place: bool,
    places: Output,
    relying: Output,
    silent: Output,
    spans: Output,
    demands: Output,
    pace: Output,
}

impl Membership {
    pub(super) fn new(shared: &Shared, settings: &Settings) -> Self {
        Self {
            me: shared.id,
            account: shared.account.id,
            may_listen: settings.may_listen,
            serves_outbox: settings.serves_outbox,
            is_leaving: false,
            own: OwnLanes::new(settings.may_listen),
            reported: None,
            spares_peers_until: Moment::ZERO,
            tests_key_until: Moment::ZERO,
            peers: Peers {
                listeners: Listeners::new(shared.id, Vec::new()),
                needs_own_lanes: None,
                is_relied_on: true,
                has_silent_worker: false,
                demands: None,
                pace: Pace::default(),
                gaps: Vec::new(),
            },
            outage: Some(Outage::default()),
            gaps: GapReporter::default(),
        }
    }

    pub(super) fn handle_lane(&mut self, now: Now, change: &LaneChange) {
        self.own.handle_change(now.stamp, change);
    }

    /// This worker has no stream any more.
    pub(super) fn handle_lanes_closed(&mut self, now: Now) {
        self.own.close(now.stamp, None);
    }

    /// Records that the events received from this time on will not be stored.
    pub(super) fn handle_lost_events(&mut self, from: Stamp) {
        self.own.shorten_last_span(from);
    }

    pub(super) fn test_api_key(&mut self, now: Now) {
        self.tests_key_until = now.moment + KEY_TEST_TIME;
    }

    pub(super) fn begin_shutdown(&mut self) {
        (self.is_leaving, self.own.has_changed) = (true, true);
    }

    pub(super) fn wants_lanes(&self, now: Now) -> bool {
        self.peers.needs_own_lanes == Some(true) || now.moment < self.tests_key_until
    }

    /// Whether the others can do without this worker's lanes.
    pub(super) fn may_close_lanes(&self) -> bool {
        self.own.up == 0 || !self.peers.is_relied_on
    }

    /// The outage as of `now`, if a settlement would not be heard.
    pub(super) fn outage(&mut self, now: Now) -> Option<Outage> {
        let listeners = &self.peers.listeners;
        // A listener that is new or leaving counts only once this worker's own lanes have failed.
        let by_another = listeners.can_rely(now.stamp)
            || (self.own.failure.is_some() && listeners.is_another_hearing(now.stamp));
        let is_heard = self.own.up > 0 || (by_another && now.moment >= self.tests_key_until);
        let since = self
            .outage
            .as_ref()
            .map_or(Some(now.moment), |outage| outage.since);
        self.outage = (!is_heard).then(|| Outage {
            since,
            cause: self.own.failure.clone(),
        });
        self.outage.clone()
    }

    pub(super) fn has_been_heard(&self, now: Now) -> bool {
        self.outage
            .as_ref()
            .is_none_or(|outage| outage.since.is_some())
            || self.peers.listeners.is_another_hearing(now.stamp)
    }

    pub(super) fn lanes_up(&self) -> usize {
        self.own.up
    }

    pub(super) fn lane_failure(&self) -> Option<&str> {
        self.own.failure.as_deref()
    }

    pub(super) fn listening_since(&self) -> Option<Stamp> {
        self.own.open.map(|span| span.started_at)
    }

    pub(super) fn holds_place(&self) -> bool {
        self.peers.listeners.holds_place()
    }

    /// Whether this worker may treat a silent one as dead. It may not if it has itself been late
    /// with its lease.
    pub(super) fn may_expire_peers(&self, now: Now) -> bool {
        let is_own_lease_good = self
            .reported
            .is_none_or(|(_, at)| now.since(at) + HEARTBEAT < LEASE);
        is_own_lease_good && now.moment >= self.spares_peers_until
    }

    pub(super) fn has_silent_worker(&self) -> bool {
        self.peers.has_silent_worker
    }

    /// The demands of the other workers, if they were read recently enough to start commands by.
    pub(super) fn peers(&self, now: Now) -> Option<&[Demand]> {
        let (demands, read_at) = self.peers.demands.as_ref()?;
        (now.moment - *read_at < HEARTBEAT).then_some(demands)
    }

    /// Whether this worker has anything new to write about itself.
    pub(super) fn has_unwritten_changes(&self, demand: Demand, pace: &Pace) -> bool {
        self.own.has_changed
            || self
                .reported
                .is_none_or(|(report, _)| report != self.report(demand))
            || pace.pause.changed_at > self.peers.pace.pause.changed_at
    }

    fn report(&self, demand: Demand) -> Report {
        Report {
            demand,
            serves_outbox: self.serves_outbox,
            needs_lane: self.own.up == 0 && !self.is_leaving,
        }
    }

    fn listener(&self, now: Now, heard_until: Stamp) -> Listener {
        Listener {
            worker: self.me,
            since: now.stamp,
            heard_until,
            has_lane: self.own.up > 0,
            is_leaving: self.is_leaving,
        }
    }

    pub(super) fn write(
        &mut self,
        script: &mut Script,
        now: Now,
        input: &MembershipInput,
    ) -> MembershipQueries {
        let (account, report) = (self.account, self.report(input.demand));
        let is_heartbeat = std::mem::take(&mut self.own.has_changed) || input.is_heartbeat;
        let renews = is_heartbeat || self.reported.is_none_or(|(reported, _)| reported != report);
        if renews {
            script.write(workers::renew(account, &report, now.stamp));
        }
        let asks_for_place = is_heartbeat && self.wants_place(now);
        if asks_for_place {
            tables::take_place(script, account, &self.listener(now, input.heard_until));
        }
        if is_heartbeat {
            self.write_lanes(script, now, input.heard_until);
        }
        let (window, known) = (input.pace.window, &self.peers.pace);
        if input
            .pace
            .pause
            .changed_at
            .supersedes(known.pause.changed_at, now.stamp)
            || window.measured_at.supersedes(
                known.window.measured_at + PACE_EVERY,
                now.stamp + PACE_EVERY,
            )
        {
            script.write(workers::store_pace(account, &input.pace));
        }

        let mut read_if = |is_wanted: bool, statement| {
            if is_wanted {
                script.read(statement)
            } else {
                Output::Empty
            }
        };
        let is_active = !input.demand.is_idle();
        MembershipQueries {
            report,
            renewed_at: renews.then_some(now),
            closed_spans: if is_heartbeat {
                self.own.closed.len()
            } else {
                0
            },
            is_heartbeat,
            asks_for_place,
            places: read_if(is_heartbeat, tables::select_places(account)),
            relying: read_if(
                is_heartbeat && self.is_leaving,
                workers::select_relying(account, self.me, now.stamp),
            ),
            silent: read_if(
                is_heartbeat,
                workers::select_silent(account, now.stamp - LEASE),
            ),
            spans: read_if(
                is_heartbeat && (input.wants_gaps || self.reported.is_none()),
                tables::select_spans(account),
            ),
            demands: read_if(
                is_active,
                workers::select_demands(account, self.me, now.stamp),
            ),
            pace: read_if(is_active || is_heartbeat, workers::select_pace(account)),
        }
    }

    fn wants_place(&self, now: Now) -> bool {
        self.may_listen
            && !self.is_leaving
            && self.may_expire_peers(now)
            && self.peers.listeners.has_place_to_take(now.stamp)
    }

    fn write_lanes(&self, script: &mut Script, now: Now, heard_until: Stamp) {
        if self.holds_place() {
            script.write(tables::renew_place(
                self.account,
                &self.listener(now, heard_until),
            ));
        }
        let open = self.own.open.map(|span| Span {
            ended_at: heard_until.max(span.started_at),
            ..span
        });
        // A span that was shortened is in the list twice, and its later version counts.
        let closed = &self.own.closed;
        let closed = closed
            .chunk_by(|one, other| one.id == other.id)
            .filter_map(<[Span]>::last);
        script.write(tables::store_spans(
            self.account,
            closed.copied().chain(open),
        ));
    }

    /// Returns the gaps that have not been reported yet.
    pub(super) fn finish(
        &mut self,
        queries: &MembershipQueries,
        results: &mut Results,
        now: Now,
    ) -> Vec<LedgerGap> {
        if let Some(renewed_at) = queries.renewed_at {
            if self
                .reported
                .is_some_and(|(_, at)| now.since(at) + HEARTBEAT / 2 >= LEASE)
            {
                self.spares_peers_until = now.moment + LEASE;
            }
            self.reported = Some((queries.report, renewed_at));
        }
        self.own.closed.drain(..queries.closed_spans);
        self.peers.demands = (!queries.report.demand.is_idle()).then(|| {
            (
                results.decode(queries.demands, workers::decode_demand),
                now.moment,
            )
        });
        if let Some(pace) = results.decode(queries.pace, workers::decode_pace).pop() {
            self.peers.pace = pace;
        }
        if queries.is_heartbeat {
            self.finish_heartbeat(queries, results, now);
        }
        if matches!(queries.spans, Output::Empty) {
            return Vec::new();
        }
        let spans = results.decode(queries.spans, tables::decode_span);
        self.peers.gaps = coverage::find_gaps(&spans, results.now);
        if self.may_expire_peers(now) || !self.gaps.has_checked() {
            self.gaps.new_gaps(&spans, results.now)
        } else {
            Vec::new()
        }
    }

    fn finish_heartbeat(&mut self, queries: &MembershipQueries, results: &mut Results, now: Now) {
        let listeners = Listeners::new(
            self.me,
            results.decode(queries.places, tables::decode_listener),
        );
        let can_rely = listeners.can_rely(results.now);
        if self.may_expire_peers(now) || self.peers.needs_own_lanes.is_none() {
            self.peers.needs_own_lanes = Some(listeners.holds_place() || !can_rely);
        }
        if !matches!(queries.relying, Output::Empty) {
            self.peers.is_relied_on = !can_rely && !results.take(queries.relying).is_empty();
        }
        self.peers.has_silent_worker = !results.take(queries.silent).is_empty();
        self.peers.listeners = listeners;
        // A place that has just come free is taken at once, not a heartbeat later.
        self.own.has_changed |= !queries.asks_for_place && self.wants_place(now);
    }

    /// The round failed, so the next must write the same again.
    pub(super) fn handle_failure(&mut self) {
        self.own.has_changed = true;
    }

    pub(super) fn shared_pace(&self) -> &Pace {
        &self.peers.pace
    }

    pub(super) fn gaps(&self) -> &[LedgerGap] {
        &self.peers.gaps
    }

    /// Whether a gap was over before this worker's own stream could report it.
    pub(super) fn was_before_own_lanes(&self, gap: LedgerGap) -> bool {
        self.own.first_up_at.is_none_or(|up_at| gap.to <= up_at)
    }

    /// The last writes of a worker whose lanes are closed.
    pub(super) fn write_shutdown(&self, script: &mut Script, now: Now, pace: &Pace) {
        script.write(workers::delete(self.me));
        self.write_lanes(script, now, now.stamp);
        script.write(tables::delete_old_spans(
            self.account,
            self.may_listen,
            now.stamp,
        ));
        let known = &self.peers.pace;
        if pace.window.measured_at > known.window.measured_at
            || pace.pause.changed_at > known.pause.changed_at
        {
            script.write(workers::store_pace(self.account, pace));
        }
    }
}
