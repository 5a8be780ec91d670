use super::*;

/// The state after `sent` of 1,000 rows took a minute, beside 5,000 from an earlier run.
fn after_a_minute(sent: u64, pause: Option<&str>) -> String {
    let start = std::time::Instant::now();
    let mut rate = Rate::new(start);
    rate.record(start + Duration::from_secs(60), sent);
    let counts = Counts {
        total: 6000,
        to_send: 1000,
        sent,
        tally: Tally::default(),
    };
    describe(counts, &rate, pause)
}

#[test]
fn the_rate_has_a_unit_that_fits_and_the_time_left_counts_only_unsent_rows() {
    assert_eq!(after_a_minute(900, None), "15 rows/s, 7s left");
    assert_eq!(after_a_minute(90, None), "1.5 rows/s, 10m 7s left");
    assert_eq!(after_a_minute(30, None), "30 rows/min, 32m 20s left");
}

#[test]
fn no_time_is_promised_while_nothing_moves() {
    assert_eq!(after_a_minute(90, Some("HTTP 503")), "paused: HTTP 503");
    assert!(after_a_minute(0, None).starts_with("waiting for verdicts"));
}
