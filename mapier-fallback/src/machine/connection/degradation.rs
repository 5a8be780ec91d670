//! When a stream counts as degraded, what is reported of it, and when it has recovered.

use std::sync::Arc;

use mapier_stream::{Moment, Phase};

use super::Connection;
use crate::machine::outputs::Outputs;
use crate::{Degradation, Diagnostic, Outage};

#[derive(Debug)]
pub(super) struct Degraded {
    since: Moment,
    pub(super) outage: Outage,
    status: Option<u16>,
    reports: u32,
    pub(super) next_report: Option<Moment>,
}

impl Connection {
    /// Records the latest cause. Returns whether the stream was not degraded before.
    pub(super) fn degrade(&mut self, now: Moment, outage: Outage, status: Option<u16>) -> bool {
        if let Some(degraded) = &mut self.degraded {
            (degraded.outage, degraded.status) = (outage, status);
            return false;
        }
        self.degraded = Some(Degraded {
            since: now,
            outage,
            status,
            reports: 0,
            next_report: None,
        });
        let backoff = self.policy.reconnect_backoff;
        self.reconnector.policy_mut().backoff =
            Arc::new(backoff.cap(self.policy.degraded_reconnect_cap));
        true
    }

    pub(super) fn report_degradation<E>(&mut self, now: Moment, outputs: &mut Outputs<E>) {
        let Some(degraded) = &mut self.degraded else {
            return;
        };
        degraded.reports = degraded.reports.saturating_add(1);
        degraded.next_report = self.policy.degradation_reminder.map(|wait| now + wait);
        let report = Degradation {
            outage: degraded.outage,
            status: degraded.status,
            was_live: self.was_live,
            polls_cover: self.polls_cover,
            report: degraded.reports,
            elapsed: now - degraded.since,
        };
        outputs.report(None, Diagnostic::Degraded(report));
    }

    /// When the degradation ends: at a connection's first byte. If the trouble was connections that
    /// carry bytes and then end at once, one must also last for `healthy_after`.
    pub(super) fn recovery_due(&self) -> Option<Moment> {
        let outage = self.degraded.as_ref()?.outage;
        let Phase::Open { since, heard } = self.reconnector.phase() else {
            return None;
        };
        heard.map(|_| match outage {
            Outage::Unstable => since + self.policy.healthy_after,
            _ => since,
        })
    }

    pub(super) fn recover_if_due<E>(&mut self, now: Moment, outputs: &mut Outputs<E>) -> bool {
        let is_due = self.recovery_due().is_some_and(|due| due <= now);
        is_due && self.recover(now, outputs)
    }

    /// Returns whether the stream was degraded.
    pub(super) fn recover<E>(&mut self, now: Moment, outputs: &mut Outputs<E>) -> bool {
        let Some(Degraded { since, outage, .. }) = self.degraded.take() else {
            return false;
        };
        self.reconnector.policy_mut().backoff = Arc::new(self.policy.reconnect_backoff);
        let after = now - since;
        outputs.report(None, Diagnostic::Recovered { outage, after });
        true
    }
}
