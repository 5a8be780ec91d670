use super::*;

#[test]
fn a_rate_needs_a_count_and_a_unit() {
    for (text, commands, seconds) in [("5/s", 5, 1), ("30/M", 30, 60), ("1 / hour", 1, 3600)] {
        let period = Duration::from_secs(seconds);
        assert_eq!(text.parse(), Ok(Rate { commands, period }));
    }
    for bad in ["", "30", "0/s", "-1/s", "0.5/s", "5/ms", "/m", "5/"] {
        assert!(bad.parse::<Rate>().is_err(), "{bad}");
    }
}
