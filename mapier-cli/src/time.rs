//! Points in time as users write them: `2027-03-01 09:00`, with or without an offset.

use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};

use crate::duration;

const EXPECTED_FORMAT: &str = "write a date and a time, such as '2027-03-01 09:00' (local time), \
                    2027-03-01T09:00+01:00 or '2027-03-01 09:00[Europe/Paris]'";

/// Parses a time. One without an offset or a zone is local time, and a date alone is its midnight.
pub(crate) fn parse(text: &str) -> Result<ZonedDateTime, String> {
    parse_in(text.trim(), local_zone)
}

/// Parses a time, or a duration as the time that long ago.
pub(crate) fn parse_or_ago(text: &str) -> Result<Timestamp, String> {
    match duration::parse_or_zero(text) {
        Ok(ago) => Ok(Timestamp::now() - ago),
        Err(_) => (parse(text).map(|time| time.timestamp()))
            .map_err(|problem| format!("{problem}; or a duration, such as 2h or 7d")),
    }
}

/// A time with its offset, and how far it is from now, so that a wrong zone stands out.
pub(crate) fn show(time: &ZonedDateTime) -> String {
    let from_now = time.timestamp().duration_since(Timestamp::now());
    let length = match from_now.abs().as_hours() / 24 {
        0..3 => duration::show(from_now.unsigned_abs()),
        days => format!("{days} days"),
    };
    let distance = if from_now.is_negative() {
        format!("{length} ago")
    } else {
        format!("in {length}")
    };
    let zone = (time.time_zone().iana_name()).map_or_else(String::new, |name| format!(" {name}"));
    format!("{}{zone}, {distance}", time.strftime("%F %T %:z"))
}

fn parse_in(
    text: &str,
    local: impl FnOnce() -> Result<TimeZone, String>,
) -> Result<ZonedDateTime, String> {
    let pieces = Pieces::parse(text).map_err(|_| EXPECTED_FORMAT)?;
    let named = (pieces.to_time_zone())
        .map_err(|_| "its time zone is not known here; give an offset, such as +01:00")?;
    let time = pieces.time().unwrap_or(civil::Time::midnight());
    let zone = match (pieces.to_numeric_offset(), named) {
        (Some(_), Some(_)) => return text.parse().map_err(|error| format!("{error}")),
        (Some(offset), None) => TimeZone::fixed(offset),
        (None, Some(zone)) => zone,
        (None, None) => local()?,
    };
    let zoned = zone.into_ambiguous_zoned_datetime(pieces.date().to_datetime(time));
    if zoned.is_ambiguous() {
        let problem = "the clocks change then, so it comes twice or never; add an offset";
        return Err(problem.to_owned());
    }
    zoned.unambiguous().map_err(|_| EXPECTED_FORMAT.to_owned())
}

/// A system that names no zone, as many containers do, is on UTC. A `TZ` that cannot be read is
/// refused, since UTC could be hours off.
fn local_zone() -> Result<TimeZone, String> {
    match TimeZone::try_system() {
        Ok(zone) => Ok(zone),
        Err(_) if std::env::var_os("TZ").is_none() => Ok(TimeZone::UTC),
        Err(_) => Err("TZ names no known time zone; correct it, or add an offset".to_owned()),
    }
}

#[cfg(test)]
mod tests;
