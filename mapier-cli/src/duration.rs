//! Durations as users write them: `500ms`, `30s`, `5m`.

use std::time::Duration;

/// Ten years: far above any use, and far below where adding it to a clock overflows.
const MAX: Duration = Duration::from_secs(10 * 366 * 24 * 60 * 60);

/// Parses a duration that is more than zero.
pub(crate) fn parse(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_or_zero(text)?;
    if duration.is_zero() {
        return Err("it must be more than zero");
    }
    Ok(duration)
}

/// The same, but a plain number such as `2.5` is seconds, as in curl's options.
pub(crate) fn parse_or_seconds(text: &str) -> Result<Duration, &'static str> {
    let is_number = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    parse(&if is_number {
        format!("{text}s")
    } else {
        text.to_owned()
    })
}

pub(crate) fn parse_or_zero(text: &str) -> Result<Duration, &'static str> {
    // In lower case, because humantime reads `5M` as five months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= MAX => Ok(duration),
        Ok(_) => Err("it must be at most ten years"),
        Err(_) => Err("write a number and a unit, such as 500ms, 30s, 5m, 2h or 7d"),
    }
}

/// Formats a duration for display. The longer it is, the coarser the unit.
pub(crate) fn show(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

#[cfg(test)]
mod tests;
