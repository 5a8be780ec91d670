use super::*;

/// Lets the count grow by `per_second` for that many seconds, with five records in each.
fn run(rate: &mut Rate, seconds: u64, per_second: u64) {
    let (start, count) = rate.latest;
    for step in 1..=seconds * 5 {
        let now = start + Duration::from_millis(step * 200);
        rate.record(now, count + step * per_second / 5);
    }
}

#[test]
fn the_rate_follows_a_line_that_slows_down() {
    let mut rate = Rate::new(Instant::now());
    run(&mut rate, 3600, 20);
    assert_eq!(rate.time_for(600), Some(Duration::from_secs(30)));
    run(&mut rate, 60, 2);
    assert_eq!(rate.per_second(), Some(2.0));
    assert_eq!(rate.time_for(600), Some(Duration::from_secs(300)));
    assert!(rate.samples.len() <= 61);
}

#[test]
fn there_is_no_rate_before_the_first_row_or_after_a_minute_without_one() {
    let mut rate = Rate::new(Instant::now());
    assert_eq!((rate.per_second(), rate.time_for(1)), (None, None));
    run(&mut rate, 10, 5);
    run(&mut rate, 60, 0);
    assert_eq!((rate.per_second(), rate.time_for(1)), (None, None));
}

#[test]
fn a_pause_does_not_lower_the_rate_after_it() {
    let mut rate = Rate::new(Instant::now());
    run(&mut rate, 10, 5);
    rate.restart(rate.latest.0 + Duration::from_secs(30), 50);
    run(&mut rate, 2, 5);
    assert_eq!(rate.per_second(), Some(5.0));
}
