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
        const FORM: &str = "write a whole number above zero and a unit, such as 5/s, 30/m or 500/h";
        let (commands, unit) = text.split_once('/').ok_or(FORM)?;
        let commands: NonZeroU32 = commands.trim().parse().map_err(|_| FORM)?;
        let seconds = match unit.trim().to_lowercase().as_str() {
            "s" | "sec" | "second" => 1,
            "m" | "min" | "minute" => 60,
            "h" | "hour" => 3600,
            _ => return Err(FORM),
        };
        Ok(Self {
            commands: commands.get(),
            period: Duration::from_secs(seconds),
        })
    }
}

#[cfg(test)]
mod tests {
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
}
