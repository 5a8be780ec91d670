use super::*;

fn in_paris(text: &str) -> Result<String, String> {
    let paris = || Ok(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    parse_in(text, paris).map(|time| time.timestamp().to_string())
}

#[test]
fn a_time_is_local_unless_it_has_an_offset() {
    for (text, utc) in [
        ("2027-03-01 09:00", "2027-03-01T08:00:00Z"),
        ("2027-07-01T09:00:30", "2027-07-01T07:00:30Z"),
        ("2027-03-01", "2027-02-28T23:00:00Z"),
        ("2027-03-01T09:00Z", "2027-03-01T09:00:00Z"),
        ("2027-03-01 09:00-05:00", "2027-03-01T14:00:00Z"),
        ("2027-03-01 09:00[UTC]", "2027-03-01T09:00:00Z"),
    ] {
        assert_eq!(in_paris(text).as_deref(), Ok(utc), "{text}");
    }
}

#[test]
fn a_time_that_could_mean_two_things_is_refused() {
    for text in [
        "2027-03-28 02:30",
        "2027-10-31 02:30",
        "03/01/2027 09:00",
        "09:00",
        "2027-03-01 09:00+01:00[UTC]",
        "2027-03-01 09:00[Nowhere/Land]",
    ] {
        assert!(in_paris(text).is_err(), "{text}");
    }
}
