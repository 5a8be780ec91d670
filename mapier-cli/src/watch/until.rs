//! `--until`: the event or the value at which `watch` ends.

use std::str::FromStr;

use mapier_fallback::Event;

use super::document::{Document, Pointer};

#[derive(Debug, Clone)]
pub(super) enum Until {
    Event(String),
    Value(Pointer, String),
}

impl FromStr for Until {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((pointer, value)) => Ok(Self::Value(pointer.parse()?, value.to_owned())),
            None if text.is_empty() || text.starts_with('/') => {
                Err("give an event's name, or a pointer and a value as in /status=done".to_owned())
            }
            None => Ok(Self::Event(text.to_owned())),
        }
    }
}

impl Until {
    pub(super) fn event_name(&self) -> Option<&str> {
        match self {
            Self::Event(name) => Some(name),
            Self::Value(..) => None,
        }
    }

    pub(super) fn is_met_by(&self, event: &Event<Document>) -> bool {
        match self {
            Self::Event(name) => event.name() == name,
            Self::Value(pointer, value) => pointer.finds(value, event.data()),
        }
    }
}
