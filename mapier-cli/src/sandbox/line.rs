//! The options for the sandbox's line, and the outage that they schedule.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mapier_sandbox::{Control, Line, Settings};
use tokio::time::sleep;

use crate::duration;
use crate::output::note;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The line")]
#[group(id = "line")]
pub(super) struct Args {
    /// Send this many messages a second [default: no limit]
    #[arg(long = "line-rate", value_name = "N", value_parser = rate)]
    rate: Option<f64>,
    /// Expire a command that has waited this long for the line [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    expire_after: Option<Duration>,
    /// Stop sending: commands expire (offline), fail (paused), or expire with no stream open (away)
    #[arg(long, value_name = "KIND", value_parser = outage())]
    outage: Option<Line>,
    /// Begin the outage after this time [default: at the start]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_zero, requires = "outage")]
    outage_after: Option<Duration>,
    /// End the outage after this time [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, requires = "outage")]
    outage_for: Option<Duration>,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0)
        .ok_or("write a number above zero, such as 5 or 0.5")
}

fn outage() -> impl TypedValueParser<Value = Line> {
    PossibleValuesParser::new(["offline", "paused", "away"])
        .try_map(|name| serde_json::from_value(name.into()))
}

impl Args {
    pub(super) fn apply(&self, settings: &mut Settings) {
        settings.line_rate = self.rate;
        settings.expire_after = self.expire_after.unwrap_or(settings.expire_after);
        // An outage from the start must be there for the very first request.
        if self.outage_after.is_none_or(|after| after.is_zero()) {
            settings.line = self.outage.unwrap_or(settings.line);
        }
    }

    /// Begins and ends the outage, if there is one.
    pub(super) async fn run_outage(&self, sandbox: &Control) {
        let Some(outage) = self.outage else {
            return;
        };
        sleep(self.outage_after.unwrap_or_default()).await;
        sandbox.configure(|settings| settings.line = outage);
        note::info("The outage has begun");
        if let Some(length) = self.outage_for {
            sleep(length).await;
            sandbox.configure(|settings| settings.line = Line::Online);
            note::info("The outage is over");
        }
    }
}
