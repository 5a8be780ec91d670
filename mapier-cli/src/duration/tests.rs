use super::*;

#[test]
fn a_duration_needs_a_unit_and_a_sane_size() {
    assert_eq!(parse("500ms"), Ok(Duration::from_millis(500)));
    assert_eq!(parse("1.5s"), Ok(Duration::from_millis(1500)));
    assert_eq!(parse("5M"), Ok(Duration::from_secs(300)));
    for bad in ["", "30", "-1s", "0s", "soon", "99999999999d"] {
        assert!(parse(bad).is_err(), "{bad}");
    }
}
