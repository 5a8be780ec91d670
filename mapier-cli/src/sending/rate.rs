//! `--rate`: a number of commands in a second, a minute or an hour.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Rate {
    pub(super) commands: u32,
    pub(super) period: Duration,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED_FORMAT: &str =
            "write a whole number above zero and a unit, such as 5/s, 30/m or 500/h";
        let (commands, unit) = text.split_once('/').ok_or(EXPECTED_FORMAT)?;
        let commands: NonZeroU32 = commands.trim().parse().map_err(|_| EXPECTED_FORMAT)?;
        let seconds = match unit.trim().to_lowercase().as_str() {
            "s" | "sec" | "second" => 1,
            "m" | "min" | "minute" => 60,
            "h" | "hour" => 3600,
            _ => return Err(EXPECTED_FORMAT),
        };
        Ok(Self {
            commands: commands.get(),
            period: Duration::from_secs(seconds),
        })
    }
}

#[cfg(test)]
mod tests;
