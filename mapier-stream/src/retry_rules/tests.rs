use super::*;

const THROTTLED: Retry = Retry::Limited {
    tries: 3,
    time: Duration::from_secs(10),
};
const RULES: RetryRules = RetryRules {
    exceptions: &[
        (&[401], Retry::tries(2)),
        (&[401, 403, 429], THROTTLED),
        (&[501], Retry::Never),
    ],
    ..RetryRules::DEFAULT
};

/// Whether each refusal, given as its second and its status, is retried.
fn retried<const N: usize>(refusals: [(u64, u16); N]) -> [bool; N] {
    let mut failures = Failures::default();
    refusals.map(|(second, status)| {
        failures.handle_refusal(&RULES, Moment::new(Duration::from_secs(second)), status)
    })
}

#[test]
fn by_default_only_408_429_and_server_errors_are_retried() {
    let is_retried = |status: &u16| RetryRules::DEFAULT.rule(*status) == Retry::Always;
    let expected = [408, 429].into_iter().chain(500..1000);
    assert!((100..1000).filter(is_retried).eq(expected));
}

#[test]
fn the_first_exception_that_has_a_status_counts() {
    let rules = [401, 429, 501, 502].map(|status| RULES.rule(status));
    let expected = [Retry::tries(2), THROTTLED, Retry::Never, Retry::Always];
    assert_eq!(rules, expected);
}

#[test]
fn a_limited_rule_gives_up_only_once_both_limits_are_reached() {
    let quick = retried([(0, 403), (1, 429), (9, 403), (10, 429)]);
    assert_eq!(quick, [true, true, true, false]);
    let slow = retried([(0, 403), (60, 403), (120, 403)]);
    assert_eq!(slow, [true, true, false]);
}

#[test]
fn any_other_outcome_ends_a_run_of_refusals() {
    let between = retried([(0, 401), (0, 503), (0, 401), (0, 401)]);
    assert_eq!(between, [true, true, true, false]);
    let others = [
        (Failures::handle_no_reply as fn(&mut Failures), 3),
        (Failures::handle_success, 1),
    ];
    for (outcome, count) in others {
        let mut failures = Failures::default();
        assert!(failures.handle_refusal(&RULES, Moment::ZERO, 401));
        outcome(&mut failures);
        assert!(failures.handle_refusal(&RULES, Moment::ZERO, 401));
        assert_eq!(failures.count(), count);
    }
}
