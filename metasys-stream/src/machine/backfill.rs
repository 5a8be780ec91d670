//! Fetches the alarms and audits that were created during a gap, one page at a time.

use super::delivered::DeliveredActivities;
use super::{Call, Outputs};
use crate::decode::activities::{self, Page};
use crate::{Activities, Activity, ActivityKind, Change, Event, Failure, UnknownEvent};

/// Beyond either, a backfill ends with [`Failure::TooMany`]. The vendor's pages hold 100 items.
const MAX_PAGES: usize = 2_000;
const MAX_ITEMS_PER_PAGE: usize = 10_000;

/// The position in the server's list, which is read oldest first.
#[derive(Debug, Default)]
pub(super) struct Backfill {
    /// The link to the next page. It is `None` before the first page and after the last.
    next: Option<String>,
    pages: usize,
}

impl Backfill {
    pub(super) fn call(&self, activities: &Activities, delivered: &DeliveredActivities) -> Call {
        if let Some(next) = &self.next {
            return Call::get(next);
        }
        let mut activities = activities.clone();
        let mut from = delivered.backfill_from();
        activities.filters.retain(|(name, value)| {
            if name == "startTime" {
                from = from.max(value.parse().unwrap_or(from));
            }
            name != "startTime"
        });
        // Only without `includeDiscarded` does the server list all: `true` gives the discarded alone.
        let activities = activities.filter("startTime", format!("{from:.0}"));
        list_call(&activities, "creationTime")
    }

    /// Takes a page, and returns its activities that have not been delivered, oldest first.
    pub(super) fn handle_page(
        &mut self,
        body: &[u8],
        delivered: &DeliveredActivities,
        outputs: &mut Outputs,
    ) -> Result<Vec<Activity>, Failure> {
        let page: Page<'_> =
            serde_json::from_slice(body).map_err(|_| Failure::Malformed("a list of activities"))?;
        self.pages += 1;
        if self.pages > MAX_PAGES || page.items.len() > MAX_ITEMS_PER_PAGE {
            return Err(Failure::TooMany);
        }
        let mut missed = Vec::new();
        for item in &page.items {
            match activities::decode(item.get(), Change::New) {
                Ok(activity) if delivered.was_missed(&activity) => missed.push(Activity {
                    missed: true,
                    ..*activity
                }),
                Ok(_) => {}
                Err(problem) => outputs.notices.push_back(Event::Unknown(UnknownEvent {
                    name: "activity".to_owned(),
                    id: String::new(),
                    data: item.get().to_owned(),
                    problem: Some(problem.to_string()),
                })),
            }
        }
        self.next = page.next.filter(|next| !next.is_empty());
        missed.sort_by_key(|activity| activity.created);
        Ok(missed)
    }

    pub(super) fn has_next_page(&self) -> bool {
        self.next.is_some()
    }
}

/// The call that subscribes. Its reply lists the newest activities, which were not missed.
pub(super) fn subscribe_call(activities: &Activities, stream_id: &str) -> Call {
    list_call(activities, "-creationTime").subscribing(stream_id)
}

/// `GET /activities` with the subject's filters.
///
/// The order is always stated: the vendor's default is oldest first, but its example has the reverse.
fn list_call(activities: &Activities, sort: &str) -> Call {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    match activities.kind {
        Some(ActivityKind::Alarm) => query.append_pair("activityType", "alarm"),
        Some(ActivityKind::Audit) => query.append_pair("activityType", "audit"),
        None => &mut query,
    };
    query.extend_pairs(activities.filters.iter().filter(|(name, _)| name != "sort"));
    query.append_pair("sort", sort);
    Call::get(format!("activities?{}", query.finish()))
}
