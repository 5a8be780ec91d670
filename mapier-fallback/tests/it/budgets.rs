//! Stopping, and what cannot start.

use std::time::Duration;

use mapier_fallback::machine::Machine;
use mapier_fallback::{Binding, ConfigError, Policy, Status, StopReason, StreamRefusal};

use crate::harness::*;

#[test]
fn max_duration_stops_a_pending_job() {
    let mut harness = Harness::hydrated(job().tune(|policy| policy.max_duration = Some(ms(5000))));
    harness.run_until(10_000, |harness| harness.answer_any(&pending(0)));
    assert_eq!(harness.stopped, Some((5000, StopReason::MaxDuration)));
}

#[test]
fn max_polls_stops_when_one_more_is_due() {
    let mut harness = Harness::hydrated(job().tune(|policy| policy.max_polls = Some(3)));
    harness.run_until(10_000, |harness| harness.answer_any(&pending(0)));
    assert_eq!(harness.polls, [0, 1000, 2000]);
    assert_eq!(harness.stopped, Some((3000, StopReason::MaxPolls)));
}

#[test]
fn a_stop_cancels_everything_and_is_final() {
    let mut harness = Harness::accepted(job());
    let id = harness.id;
    harness.push_named("done", 1, "");
    harness.input(|machine, now| machine.stop(now, id));
    assert!(harness.polls_out.is_empty());
    assert_eq!(
        (&harness.disconnects[..], harness.machine.poll_timeout()),
        (&[0][..], None)
    );

    harness.input(|machine, now| machine.handle_poll_response(now, id, &200.into(), b"{}"));
    harness.push(2);
    harness.nudge();
    assert_eq!(
        (harness.status(), harness.reason()),
        (Status::Stopped, Some(StopReason::Manual))
    );
    assert!(harness.events.is_empty() && harness.statuses.is_empty());
}

#[test]
fn a_binding_that_cannot_work_is_refused_with_its_cause() {
    fn error<S: mapier_fallback::Decode, T>(binding: Binding<S, String, T>) -> ConfigError {
        Machine::new(binding, 0).unwrap_err()
    }
    let push_only = Binding::push_only;
    for error in [
        error(push_only().policy(Policy::poll_only())),
        error(push_only().tune(|policy| policy.stream_refusal = StreamRefusal::KeepPolling)),
        error(push_only().reduce(|()| 0, |_, _| ())),
    ] {
        assert!(matches!(error, ConfigError::NothingToPoll { .. }));
    }
    assert!(matches!(error(undeclared_job()), ConfigError::NoVersions));
    let both = error(job().versionless());
    assert!(matches!(both, ConfigError::VersionsAndVersionless));
    assert_eq!(
        error(job().tune(|policy| policy.deadman_delay = Duration::ZERO)).to_string(),
        "the policy's `deadman_delay` must be above zero"
    );
}
