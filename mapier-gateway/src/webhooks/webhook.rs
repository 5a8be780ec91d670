//! A leased item with the body that is posted for it.

use std::borrow::Cow;

use bytes::Bytes;
use mapier_commands::{Activity, Delivery, StoredEvent};
use serde::Serialize;

use super::dispatcher;
use crate::activity::name_and_data;
use crate::{EmbeddedJson, json};

/// What a queue of webhooks may hold.
pub(super) trait Item: Send + 'static {
    fn name_and_data(&self) -> (Cow<'_, str>, Cow<'_, str>);
    /// The `id:` that Mapier gave it.
    fn frame_id(&self) -> Option<&str>;
}

impl Item for StoredEvent {
    fn name_and_data(&self) -> (Cow<'_, str>, Cow<'_, str>) {
        (self.name().into(), self.data().into())
    }

    fn frame_id(&self) -> Option<&str> {
        self.id()
    }
}

impl Item for Activity {
    fn name_and_data(&self) -> (Cow<'_, str>, Cow<'_, str>) {
        name_and_data(self)
    }

    fn frame_id(&self) -> Option<&str> {
        match self {
            Self::Event(event) => event.id(),
            Self::Verdict(_) | Self::Gap(_) => None,
        }
    }
}

/// A webhook's body, which is also the line that `mapier listen` prints.
#[derive(Serialize)]
struct Body<'a> {
    event: &'a str,
    id: &'a str,
    data: EmbeddedJson<'a>,
}

pub(super) struct Webhook<T> {
    pub(super) delivery: Delivery<T>,
    pub(super) body: Bytes,
    name: String,
}

impl<T: Item> Webhook<T> {
    pub(super) fn new(delivery: Delivery<T>) -> Self {
        let (name, data) = delivery.name_and_data();
        let body = json::to_string(&Body {
            event: &name,
            id: delivery.frame_id().unwrap_or_default(),
            data: EmbeddedJson(&data),
        });
        Self {
            body: body.into(),
            name: name.into_owned(),
            delivery,
        }
    }

    pub(super) fn label(&self) -> String {
        format!("{} {}", self.delivery.id(), self.name)
    }
}

impl<T> dispatcher::Event for Webhook<T> {
    fn name(&self) -> &str {
        &self.name
    }

    fn bytes(&self) -> usize {
        // The delivery holds the data once more, and the data is no longer than the body.
        2 * self.body.len()
    }

    fn tries(&self) -> u32 {
        self.delivery.tries()
    }
}
