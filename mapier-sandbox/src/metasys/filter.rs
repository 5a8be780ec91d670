//! The query parameters of `GET /activities` that the stand-in heeds.

use std::collections::HashMap;
use std::str::FromStr;

use jiff::Timestamp;

use super::activities::Activity;

#[derive(Debug, Clone)]
pub(super) struct Filter {
    /// `alarm` or `audit`.
    kind: Option<String>,
    start_time: Option<Timestamp>,
    /// For these two, `true` passes only the activities with that status, and `false` only the others.
    acknowledged: Option<bool>,
    discarded: Option<bool>,
    pub(super) newest_first: bool,
    /// The continuation token, which here is the number of items on the earlier pages.
    pub(super) skipped: usize,
}

/// A parameter has a value that the API does not allow.
pub(super) struct BadParameter;

impl Filter {
    pub(super) fn parse(query: &HashMap<String, String>) -> Result<Self, BadParameter> {
        let kind: Option<String> = parameter(query, "activityType")?;
        if !matches!(kind.as_deref(), None | Some("alarm" | "audit")) {
            return Err(BadParameter);
        }
        Ok(Self {
            kind,
            start_time: parameter(query, "startTime")?,
            acknowledged: parameter(query, "includeAcknowledged")?,
            discarded: parameter(query, "includeDiscarded")?,
            // Every alarm has the same priority, so sorting by it changes nothing.
            newest_first: match query.get("sort").map(String::as_str) {
                None | Some("creationTime" | "priority" | "-priority") => false,
                Some("-creationTime") => true,
                Some(_) => return Err(BadParameter),
            },
            skipped: parameter(query, "continuationToken")?.unwrap_or(0),
        })
    }

    /// Whether a list has the activity, and a subscription hears of its creation.
    pub(super) fn passes(&self, activity: &Activity) -> bool {
        self.passes_any_status(activity)
            && (self.acknowledged).is_none_or(|wanted| wanted == activity.acknowledged.is_some())
            && (self.discarded).is_none_or(|wanted| wanted == activity.discarded.is_some())
    }

    /// Whether a subscription hears of a change of status, which the status filters do not hide.
    pub(super) fn passes_any_status(&self, activity: &Activity) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind == activity.kind)
            && (self.start_time).is_none_or(|start| activity.created >= start)
    }
}

fn parameter<T: FromStr>(
    query: &HashMap<String, String>,
    name: &str,
) -> Result<Option<T>, BadParameter> {
    let value = query.get(name).map(|text| text.parse());
    value.transpose().map_err(|_| BadParameter)
}
