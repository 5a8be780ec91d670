use super::*;

#[test]
fn a_failed_or_late_renewal_begins_no_generation() {
    let mut renewal = Renewal::default();
    renewal.start();
    assert!(!renewal.finish(false));
    assert!(!renewal.finish(true));
    assert_eq!(renewal.after_rejection(0), RenewalStep::Start);
}

#[test]
fn a_request_with_an_old_credential_does_not_wait_for_the_next_renewal() {
    let mut renewal = Renewal::default();
    renewal.start();
    assert!(renewal.finish(true));
    renewal.start();
    assert_eq!(renewal.after_rejection(0), RenewalStep::Repeat);
    assert_eq!(renewal.after_rejection(1), RenewalStep::Wait);
}
