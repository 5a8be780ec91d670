use super::*;

#[test]
fn a_sleep_of_the_machine_is_a_pause_and_does_not_shift_earlier_timestamps() {
    let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
    let mut suspend_detector = SuspendDetector::new();
    let start = suspend_detector.wall;
    assert_eq!(
        suspend_detector.advance(Moment::new(second), start + second),
        None
    );
    let last_byte = suspend_detector.now();
    assert_eq!(
        suspend_detector.advance(Moment::new(2 * second), start + second + hour),
        Some(hour)
    );
    assert_eq!(suspend_detector.timestamp(last_byte), start + second);
    assert_eq!(
        suspend_detector.advance(Moment::new(3 * second), start),
        None
    );
}
