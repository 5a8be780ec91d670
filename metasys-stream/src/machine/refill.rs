//! Fetches the alarms and audits that a gap hid.

use super::coverage::Coverage;
use super::{Call, Outbox};
use crate::decode::activities::{self, Page};
use crate::{Activities, Activity, ActivityKind, Change, Event, Failure, UnknownEvent};

/// Beyond either, a refill ends with [`Failure::TooMany`].
const MAX_MISSED: usize = 20_000;
const MAX_PAGES: usize = 2_000;

/// A walk through the pages of the server's list.
#[derive(Debug, Default)]
pub(super) struct Refill {
    next: Option<String>,
    pages: usize,
    found: Vec<Activity>,
}

impl Refill {
    pub(super) fn call(&self, activities: &Activities, coverage: &Coverage) -> Call {
        if let Some(next) = &self.next {
            return Call::get(next);
        }
        let mut activities = activities.clone();
        let mut from = coverage.refill_from();
        activities.filters.retain(|(name, value)| {
            if name == "startTime" {
                from = from.max(value.parse().unwrap_or(from));
            }
            name != "startTime"
        });
        // Only without `includeDiscarded` does the server list all: `true` gives the discarded alone.
        list_call(&activities.filter("startTime", format!("{from:.0}")))
    }

    /// Takes a page, and says whether it was the last.
    pub(super) fn handle_page(
        &mut self,
        body: &[u8],
        coverage: &Coverage,
        outbox: &mut Outbox,
    ) -> Result<bool, Failure> {
        let page: Page<'_> =
            serde_json::from_slice(body).map_err(|_| Failure::Malformed("a list of activities"))?;
        for item in &page.items {
            match activities::decode(item.get(), Change::New) {
                Ok(activity) if coverage.lacks(&activity) => self.found.push(Activity {
                    missed: true,
                    ..*activity
                }),
                Ok(_) => {}
                Err(problem) => outbox.notices.push_back(Event::Unknown(UnknownEvent {
                    name: "activity".to_owned(),
                    id: String::new(),
                    data: item.get().to_owned(),
                    problem: Some(problem.to_string()),
                })),
            }
        }
        self.pages += 1;
        self.next = page.next.filter(|next| !next.is_empty());
        if self.next.is_some() && (self.found.len() >= MAX_MISSED || self.pages >= MAX_PAGES) {
            return Err(Failure::TooMany);
        }
        Ok(self.next.is_none())
    }

    pub(super) fn into_newest_first(mut self) -> Vec<Activity> {
        self.found.sort_by_key(|a| std::cmp::Reverse(a.created));
        self.found
    }
}

/// `GET /activities` with the subject's filters.
pub(super) fn list_call(activities: &Activities) -> Call {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    match activities.kind {
        Some(ActivityKind::Alarm) => query.append_pair("activityType", "alarm"),
        Some(ActivityKind::Audit) => query.append_pair("activityType", "audit"),
        None => &mut query,
    };
    query.extend_pairs(&activities.filters);
    Call::get(format!("activities?{}", query.finish()).trim_end_matches('?'))
}
