use super::*;

fn at(seconds: u64) -> Moment {
    Moment::new(Duration::from_secs(seconds))
}

fn status(status: u16) -> Failure {
    Failure::from_status(status, "", None)
}

fn new_session() -> Session {
    Session::new(Duration::from_secs(5 * 60 * 60), 1)
}

fn logged_in(life: i64) -> Session {
    let mut session = new_session();
    let expires = Timestamp::from_second(life).unwrap().to_string();
    session.handle_token(at(0), Timestamp::UNIX_EPOCH, &expires);
    session
}

/// Fails every step until the session gives up, and returns the steps with their times.
fn fail_with(session: &mut Session, code: u16, most: usize) -> Vec<(Moment, Step)> {
    let mut steps = Vec::new();
    while steps.len() < most {
        let now = session.poll_timeout();
        let (step, _) = session.step(now);
        steps.push((now, step));
        if session.handle_failure(now, step, status(code)).is_err() {
            break;
        }
    }
    steps
}

#[test]
fn a_token_is_refreshed_at_half_life() {
    let session = logged_in(1800);
    assert_eq!(session.poll_timeout(), at(900));
    assert_eq!(session.step(at(900)).0, Step::Refresh);
}

#[test]
fn an_expiry_that_seems_past_or_far_off_causes_neither_a_loop_nor_a_lapse() {
    assert_eq!(logged_in(-3600).poll_timeout(), at(60));
    assert_eq!(logged_in(100_000_000).poll_timeout(), at(9000));
}

#[test]
fn an_expiry_without_an_offset_is_believed_only_if_it_is_soon() {
    for (expires, refresh) in [
        ("1970-01-01T00:30:00.0000000Z", 900),
        ("1969-12-31T19:30:00-05:00", 900),
        ("1970-01-01T00:00:08", 4),
        ("1970-01-01T02:30:00", 60),
        ("/Date(1800000)/", 60),
    ] {
        let mut session = new_session();
        session.handle_token(at(0), Timestamp::UNIX_EPOCH, expires);
        assert_eq!(session.poll_timeout(), at(refresh), "{expires}");
    }
}

#[test]
fn a_failing_refresh_is_repeated_until_the_expiry_and_then_a_login_for_ever() {
    let steps = fail_with(&mut logged_in(8), 503, 100);
    assert_eq!(steps.len(), 100);
    assert!(steps.iter().filter(|s| s.1 == Step::Refresh).count() >= 3);
    for pair in steps.windows(2) {
        assert_eq!(pair[1].1 == Step::Login, pair[1].0 >= at(8));
        assert!((MIN_PAUSE..=LONGEST_LOGIN_WAIT).contains(&(pair[1].0 - pair[0].0)));
    }
}

#[test]
fn a_rejected_refresh_leads_to_one_login_and_a_refused_password_to_none() {
    let steps = fail_with(&mut logged_in(1800), 401, 100);
    let steps: Vec<_> = steps.iter().map(|s| s.1).collect();
    assert_eq!(steps, [Step::Refresh, Step::Login]);
    assert_eq!(fail_with(&mut new_session(), 401, 100).len(), 1);
}

#[test]
fn a_forbidden_login_is_tried_past_the_throttling_window_and_no_further() {
    for code in [403, 429] {
        let mut session = logged_in(1800);
        session.handle_rejected();
        let steps = fail_with(&mut session, code, 100);
        assert_eq!(steps.len(), 8);
        assert!(steps[7].0 > at(60));
    }
}
