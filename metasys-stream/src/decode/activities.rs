//! Decodes alarms and audits, from events and from the server's list.

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;

use super::MAX_ID_BYTES;
use super::json::{AnyJson, text};
use crate::{Activity, Change, Details};

/// An event wraps the activity, and an entry of the list is the activity itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    subscription_ids: Option<Vec<String>>,
    activity: Option<Box<Fields<'a>>>,
    id: AnyJson<'a>,
    object_id: AnyJson<'a>,
    item_reference: AnyJson<'a>,
    object_name: AnyJson<'a>,
    activity_management_status: AnyJson<'a>,
    creation_time: AnyJson<'a>,
    alarm: Option<Alarm<'a>>,
    audit: Option<Audit<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Alarm<'a> {
    r#type: AnyJson<'a>,
    priority: AnyJson<'a>,
    is_ack_required: Option<bool>,
    message: AnyJson<'a>,
    trigger_value: Option<TriggerValue<'a>>,
}

#[derive(Deserialize)]
struct TriggerValue<'a> {
    #[serde(borrow)]
    item: AnyJson<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Audit<'a> {
    action_type: AnyJson<'a>,
    user: AnyJson<'a>,
    description: AnyJson<'a>,
}

/// One page of `GET /activities`.
#[derive(Debug, Deserialize)]
pub(crate) struct Page<'a> {
    #[serde(borrow)]
    pub(crate) items: Vec<&'a RawValue>,
    pub(crate) next: Option<String>,
}

pub(crate) fn decode(json: &str, change: Change) -> serde_json::Result<Box<Activity>> {
    let owned = |field: AnyJson<'_>| field.map(|json| text(json).into_owned());
    let mut outer: Fields<'_> = serde_json::from_str(json)?;
    let subscription_ids = outer.subscription_ids.take().unwrap_or_default();
    let fields = outer.activity.as_deref().unwrap_or(&outer);
    let details = match (&fields.alarm, &fields.audit) {
        (Some(alarm), _) => Details::Alarm {
            alarm_type: owned(alarm.r#type),
            priority: alarm.priority.and_then(|json| text(json).parse().ok()),
            ack_required: alarm.is_ack_required.unwrap_or(false),
            message: owned(alarm.message),
            trigger_value: owned(alarm.trigger_value.as_ref().and_then(|value| value.item)),
        },
        (None, Some(audit)) => Details::Audit {
            action_type: owned(audit.action_type),
            user: owned(audit.user),
            description: owned(audit.description),
        },
        (None, None) => return Err(serde_json::Error::custom("neither an alarm nor an audit")),
    };
    let id = owned(fields.id).ok_or_else(|| serde_json::Error::missing_field("id"))?;
    if id.len() > MAX_ID_BYTES {
        return Err(serde_json::Error::custom("the id is too long"));
    }
    Ok(Box::new(Activity {
        subscriptions: Vec::new(),
        change,
        missed: false,
        id,
        object_id: owned(fields.object_id),
        item_reference: owned(fields.item_reference),
        object_name: owned(fields.object_name),
        status: owned(fields.activity_management_status),
        created: fields
            .creation_time
            .and_then(|json| text(json).parse().ok()),
        details,
        json: json.to_owned(),
        subscription_ids,
    }))
}
