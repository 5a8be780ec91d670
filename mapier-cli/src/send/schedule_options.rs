//! The options that name, detach and schedule a batch.

use jiff::{Timestamp, ZonedDateTime};
use mapier_commands::{Error, Schedule, validate_key};

use super::reject_invisible;
use crate::exit::Usage;
use crate::output::note;
use crate::time;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Batches")]
pub(super) struct ScheduleOptions {
    /// A name by which `mapier ledger` lists and cancels the batch's rows
    #[arg(long, value_parser = batch_name, conflicts_with_all = ["conversation", "kind"])]
    pub(super) name: Option<String>,
    /// Leave the rows in the ledger for `mapier serve` to send, and exit; needs --name
    #[arg(long, conflicts_with_all = ["conversation", "kind"])]
    pub(super) detach: bool,
    /// With --detach: send nothing before this time, such as '2027-03-01 09:00' (local time)
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<ZonedDateTime>,
    /// With --detach: rows that are still unsent at this time end as not done
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    by: Option<ZonedDateTime>,
}

fn batch_name(text: &str) -> Result<String, String> {
    validate_key(text).map_err(|_| Error::InvalidBatchName.to_string())?;
    reject_invisible(text)
}

impl ScheduleOptions {
    pub(super) fn has_times(&self) -> bool {
        self.at.is_some() || self.by.is_some()
    }

    pub(super) fn validate(&self) -> Result<(), Usage> {
        let problem = match (&self.at, &self.by) {
            _ if self.detach && self.name.is_none() => {
                "--detach needs --name NAME, by which the batch is listed and cancelled".to_owned()
            }
            _ if self.has_times() && !self.detach => {
                "--at and --by are for a batch that a worker sends; add --detach".to_owned()
            }
            (_, Some(by)) if by.timestamp() <= Timestamp::now() => format!(
                "--by is in the past ({}); give a later time. For the results of a batch that has \
                 ended, leave --by out and add --dry-run",
                time::show(by)
            ),
            (Some(at), Some(by)) if by <= at => format!(
                "--by ({}) is not after --at ({}), so nothing could be sent; give a later time",
                time::show(by),
                time::show(at)
            ),
            _ => return Ok(()),
        };
        Err(Usage(problem))
    }

    /// Says how the times were read.
    pub(super) fn show_times(&self) {
        for (option, time) in [("--at", &self.at), ("--by", &self.by)] {
            if let Some(time) = time {
                note::info(format_args!("{option} is {}", time::show(time)));
            }
        }
    }

    pub(super) fn schedule(&self) -> Schedule {
        let mut schedule = Schedule::default();
        schedule.batch.clone_from(&self.name);
        schedule.send_after = self.at.as_ref().map(ZonedDateTime::timestamp);
        schedule.send_by = self.by.as_ref().map(ZonedDateTime::timestamp);
        schedule
    }
}
