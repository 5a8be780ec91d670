//! Alarms and audits: their list, subscriptions and events.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Quirk;
use super::routes::Reply;
use super::site::Site;
use super::streams::{Subject, new_guid};

/// The oldest are forgotten beyond this.
const MAX_ACTIVITIES: usize = 100_000;
const PAGE_SIZE: usize = 100;

#[derive(Debug)]
pub(super) struct Activity {
    /// `alarm` or `audit`.
    kind: &'static str,
    created: Timestamp,
    /// It stays set when the alarm is discarded later.
    was_acknowledged: bool,
    json: Value,
}

impl Site {
    /// Lists activities, newest first, and subscribes too if it is given a stream.
    ///
    /// Of the filters it heeds `activityType`, `startTime`, `includeAcknowledged` and
    /// `includeDiscarded`.
    pub(super) fn list_activities(
        &mut self,
        query: &HashMap<String, String>,
        stream_id: Option<&str>,
    ) -> Reply {
        let kind = query.get("activityType");
        let (Ok(start), Ok(skipped)) = (
            query.get("startTime").map(|t| t.parse()).transpose(),
            query.get("continuationToken").map_or(Ok(0), |t| t.parse()),
        ) else {
            return Reply::error(400);
        };
        // `true` lists only those that have the status, `false` none of them, and no value all.
        let passes = |filter: &str, has_status: bool| {
            (query.get(filter)).is_none_or(|value| value.eq_ignore_ascii_case("true") == has_status)
        };
        let listed: Vec<&Value> = (self.activities.iter().rev())
            .filter(|a| kind.is_none_or(|kind| kind == a.kind))
            .filter(|a| start.is_none_or(|start: Timestamp| a.created >= start))
            .filter(|a| passes("includeAcknowledged", a.was_acknowledged))
            .map(|a| &a.json)
            .filter(|a| {
                passes(
                    "includeDiscarded",
                    a["activityManagementStatus"] == "discarded",
                )
            })
            .collect();

        let page_link = |skipped: usize| {
            let others = query.iter().filter(|(key, _)| *key != "continuationToken");
            let mut pairs: Vec<String> = others.map(|(k, v)| format!("{k}={v}")).collect();
            pairs.push(format!("continuationToken={skipped}"));
            self.link(&format!("activities?{}", pairs.join("&")))
        };
        let end = PAGE_SIZE.saturating_add(skipped);
        let page = json!({
            "total": listed.len(),
            "items": listed.iter().skip(skipped).take(PAGE_SIZE).collect::<Vec<_>>(),
            "next": (end < listed.len()).then(|| page_link(end)),
            "self": page_link(skipped),
            "effectivePermissions": {},
        });
        let reply = Reply::new(200, page);
        match stream_id {
            Some(id) => reply.at(self.subscribe(id, Subject::Activities(kind.cloned()))),
            None => reply,
        }
    }

    pub(super) fn add_activity(&mut self, kind: &'static str) -> String {
        let (id, created) = (new_guid(), self.clock());
        let details = match kind {
            "alarm" => json!({
                "type": "alarmValueEnumSet.avHiAlarm",
                "priority": 70,
                "isAckRequired": true,
                "message": "Too warm",
                "triggerValue": { "item": "28.5", "schema": { "type": "string" } },
            }),
            _ => json!({
                "actionType": "auditActionTypeEnumSet.writeAuditActionType",
                "user": super::Metasys::USERNAME,
                "description": "Present Value",
                "status": null,
                "preData": null,
            }),
        };
        let json = json!({
            "id": id,
            "objectId": "zone-1",
            "itemReference": "sandbox:engine/zone-1",
            "objectName": "zone-1",
            "activityManagementStatus": "pending",
            "creationTime": created,
            kind: details,
        });
        self.announce(kind, "new", &json);
        if self.activities.len() == MAX_ACTIVITIES {
            self.activities.pop_front();
        }
        self.activities.push_back(Activity {
            kind,
            created,
            was_acknowledged: false,
            json,
        });
        id
    }

    pub(super) fn change_activity(&mut self, id: &str, change: &str, status: &str) {
        if let Some(activity) = self.activities.iter_mut().find(|a| a.json["id"] == id) {
            activity.json["activityManagementStatus"] = json!(status);
            activity.was_acknowledged |= status == "acknowledged";
            let (kind, json) = (activity.kind, activity.json.clone());
            self.announce(kind, change, &json);
        }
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

    fn announce(&mut self, kind: &str, change: &str, activity: &Value) {
        for stream in &mut self.streams {
            let ids = stream.subscription_ids(|subject| {
                matches!(subject, Subject::Activities(k) if k.as_ref().is_none_or(|k| k == kind))
            });
            if !ids.is_empty() {
                let data = json!({
                    "subscriptionIds": ids,
                    "activity": activity,
                    "effectivePermission": { "id": activity["id"], "canAcknowledge": true },
                });
                stream.send(&format!("activity.{kind}.{change}"), &data.to_string());
            }
        }
    }
}
