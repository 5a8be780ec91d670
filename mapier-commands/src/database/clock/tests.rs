use super::*;

const START: Stamp = Stamp(1_000_000_000);
const MILLISECOND: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn a_slow_answer_does_not_set_the_estimate_back_but_a_step_of_the_clock_does() {
    let mut clock = LedgerClock::new();
    clock.set(START, Duration::ZERO);
    tokio::time::advance(100 * MILLISECOND).await;
    clock.set(START + MILLISECOND, 100 * MILLISECOND);
    assert!((START + 99 * MILLISECOND..=START + 100 * MILLISECOND).contains(&clock.estimate()));

    let an_hour_ago = START - Duration::from_secs(3600);
    clock.set(an_hour_ago, MILLISECOND);
    assert_eq!(clock.estimate(), an_hour_ago + MILLISECOND);
}
