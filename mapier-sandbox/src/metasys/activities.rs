//! Alarms and audits: their list, subscriptions and events.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::filter::Filter;
use super::routes::Reply;
use super::site::Site;
use super::streams::Subject;
use super::{Metasys, Quirk};
use crate::uuid;

/// The oldest are forgotten beyond this.
const MAX_ACTIVITIES: usize = 100_000;
const PAGE_SIZE: usize = 100;

#[derive(Debug, Clone)]
pub(super) struct Activity {
    id: String,
    /// `alarm` or `audit`.
    pub(super) kind: &'static str,
    pub(super) created: Timestamp,
    pub(super) acknowledged: Option<Timestamp>,
    pub(super) discarded: Option<Timestamp>,
}

impl Site {
    /// Lists activities, and subscribes too if it is given a stream.
    pub(super) fn list_activities(
        &mut self,
        query: &HashMap<String, String>,
        stream_id: Option<&str>,
    ) -> Reply {
        let Ok(filter) = Filter::parse(query) else {
            return Reply::error(400);
        };
        let mut listed: Vec<_> = (self.activities.iter().filter(|a| filter.passes(a))).collect();
        if filter.newest_first {
            listed.reverse();
        }
        let page_link = |skipped: usize| {
            let others = query.iter().filter(|(key, _)| *key != "continuationToken");
            let mut pairs: Vec<String> = others.map(|(k, v)| format!("{k}={v}")).collect();
            pairs.push(format!("continuationToken={skipped}"));
            self.link(&format!("activities?{}", pairs.join("&")))
        };
        let items = || listed.iter().skip(filter.skipped).take(PAGE_SIZE);
        let end = PAGE_SIZE.saturating_add(filter.skipped);
        let page = json!({
            "total": listed.len(),
            "items": items().map(|a| self.activity_json(a)).collect::<Vec<_>>(),
            "next": (end < listed.len()).then(|| page_link(end)),
            "self": page_link(filter.skipped),
            "effectivePermissions": items().map(|a| permission(a)).collect::<Vec<_>>(),
        });
        let reply = Reply::new(200, page);
        match stream_id {
            Some(id) => reply.with_location(self.subscribe(id, Subject::Activities(filter))),
            None => reply,
        }
    }

    pub(super) fn add_activity(&mut self, kind: &'static str) -> String {
        let activity = Activity {
            id: uuid(),
            kind,
            created: self.clock(),
            acknowledged: None,
            discarded: None,
        };
        self.send_activity(&activity, "new", Filter::passes);
        if self.activities.len() == MAX_ACTIVITIES {
            self.activities.pop_front();
        }
        self.activities.push_back(activity.clone());
        activity.id
    }

    /// Applies `change`, which is `ack` or `discard`. Only an alarm can be acknowledged.
    pub(super) fn change_activity(&mut self, id: &str, change: &str) {
        let now = Some(self.clock());
        let Some(activity) = self.activities.iter_mut().find(|a| a.id == id) else {
            return;
        };
        match change {
            "ack" if activity.kind == "alarm" => activity.acknowledged = now,
            "discard" => activity.discarded = now,
            _ => return,
        }
        let activity = activity.clone();
        self.send_activity(&activity, change, Filter::passes_any_status);
    }

    pub(super) fn send_activity_heartbeats(&mut self) {
        let time = self.clock();
        for stream in &mut self.streams {
            let ids = stream.subscription_ids(|s| matches!(s, Subject::Activities(_)));
            let data = if self.options.has(Quirk::TextActivityHeartbeat) {
                json!(time)
            } else {
                json!({ "currentTime": time, "subscriptionIds": ids })
            };
            if !ids.is_empty() {
                stream.send("activity.heartbeat", &data.to_string());
            }
        }
    }

    fn send_activity(
        &mut self,
        activity: &Activity,
        change: &str,
        passes: fn(&Filter, &Activity) -> bool,
    ) {
        let name = format!("activity.{}.{change}", activity.kind);
        let json = self.activity_json(activity);
        for stream in &mut self.streams {
            let ids = stream.subscription_ids(
                |subject| matches!(subject, Subject::Activities(filter) if passes(filter, activity)),
            );
            if !ids.is_empty() {
                let data = json!({
                    "subscriptionIds": ids,
                    "activity": json,
                    "effectivePermission": permission(activity),
                });
                stream.send(&name, &data.to_string());
            }
        }
    }

    fn activity_json(&self, activity: &Activity) -> Value {
        let reference = "sandbox:engine/zone-1";
        let link = self.link(&format!("{}s/{}", activity.kind, activity.id));
        let mut details = match activity.kind {
            "alarm" => json!({
                "type": "alarmValueEnumSet.avHiAlarm",
                "category": "objectCategoryEnumSet.hvacCategory",
                "priority": 70,
                "isAckRequired": true,
                "acknowledgedTime": activity.acknowledged,
                "message": "Too warm",
                "description": "Zone temperature",
                "triggerValue": { "item": "28.5", "schema": { "type": "string" } },
                "alarmGeneratorObject": { "objectReference": reference },
            }),
            _ => json!({
                "actionType": "auditActionTypeEnumSet.writeAuditActionType",
                "classLevel": "auditClassesEnumSet.userActionAuditClass",
                "originApplication": "auditOriginAppEnumSet.deviceManagerAuditOriginApp",
                "user": Metasys::USERNAME,
                "description": "Present Value",
                "status": null,
                "errorString": null,
                "preData": null,
                "postData": null,
            }),
        };
        details["annotationsUrl"] = json!(format!("{link}/annotations"));
        details["annotationsCount"] = json!(0);
        details["self"] = json!(link);
        let status = match (activity.discarded, activity.acknowledged) {
            (Some(_), _) => "discarded",
            (None, Some(_)) => "acknowledged",
            (None, None) => "pending",
        };
        json!({
            "id": activity.id,
            "objectId": "zone-1",
            "objectUrl": self.link("objects/zone-1"),
            "itemReference": reference,
            "objectName": "zone-1",
            "activityManagementStatus": status,
            "creationTime": activity.created,
            "discardedTime": activity.discarded,
            activity.kind: details,
        })
    }
}

fn permission(activity: &Activity) -> Value {
    json!({ "id": activity.id, "canAcknowledge": activity.kind == "alarm", "canDiscard": true })
}
