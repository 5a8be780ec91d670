use super::*;

fn version(text: &str) -> Version {
    Version::parse(text).unwrap()
}

#[test]
fn only_digits_with_at_most_one_inner_dash_are_an_id() {
    for id in [
        "",
        "-1",
        "+1",
        "1-",
        "1-2-3",
        "1.5",
        " 1",
        "1a",
        "١",
        "99999999999999999999x",
    ] {
        assert!(Version::from_id(id).is_none(), "{id:?}");
    }
}

#[test]
fn a_version_is_written_as_it_was_read() {
    for text in ["0", "007", "01-002", "123456789012345678901-1", "-1.50"] {
        assert_eq!(version(text).to_string(), text);
    }
}

#[test]
fn each_shape_has_its_order() {
    for (lower, higher) in [
        ("9", "10"),
        ("1-9", "01-010"),
        ("999", "1-0"),
        ("9999999999999999999", "10000000000000000000"),
        ("99999999999999999999998", "99999999999999999999999"),
        ("-9007199254740993", "-9007199254740992"),
        ("9.5", "10"),
        ("-10", "-9.5"),
        ("-.5", "+0"),
        ("09.25", "9.3"),
        ("1754838000.123456788", "1754838000.123456789"),
        ("9.5", "1e1"),
        ("2027-01-02T06:00:09Z", "2027-01-02T06:00:10Z"),
        ("10", "9a"),
    ] {
        assert!(version(lower).compare(&version(higher)).is_lt(), "{lower}");
        assert!(version(higher).compare(&version(lower)).is_gt(), "{lower}");
    }
    assert_eq!(version("0-7"), version("0000000000000000000000007"));
}

#[test]
fn a_leap_is_found_at_any_length() {
    for (from, to, step) in [
        ("1", "2", Step::Near),
        ("1", "3", Step::Leap),
        ("3", "1", Step::Near),
        ("99999999999999999999", "100000000000000000000", Step::Near),
        ("99999999999999999999", "100000000000000000001", Step::Leap),
        ("10000000000000000089", "10000000000000000090", Step::Near),
        ("2-1", "1-9", Step::Epoch(Ordering::Less)),
    ] {
        assert_eq!(version(to).step_from(&version(from)), Some(step), "{to}");
    }
}
