//! JSON that is passed on as it came, and the version within it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::ensure;
use mapier_fallback::{IntoVersion, InvalidVersion, Version};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

/// Valid JSON, kept as text so that no number is rounded and no field moves.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Document(Box<RawValue>);

impl Document {
    pub(super) fn text(&self) -> &str {
        self.0.get()
    }

    /// Whether the two differ only in white space and the order of their fields.
    pub(super) fn is_equivalent_to(&self, other: &Self) -> bool {
        let value = |document: &Self| serde_json::from_str::<Value>(document.text()).ok();
        value(self).is_some_and(|ours| Some(ours) == value(other))
    }
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A field's name, which is copied only if it has escapes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// A JSON Pointer. `Value::pointer` would round a version of more than 64 bits.
#[derive(Debug, Clone)]
pub(super) struct Pointer {
    text: String,
    steps: Vec<String>,
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.is_empty() && !text.starts_with('/') {
            let suggestion = text.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(format!(
                "a JSON Pointer starts with a slash, as in /{suggestion}"
            ));
        }
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        Ok(Self {
            text: text.to_owned(),
            steps: text.split('/').skip(1).map(unescape).collect(),
        })
    }
}

impl Pointer {
    pub(super) fn version_in(
        &self,
        document: &Document,
    ) -> Result<Option<Version>, InvalidVersion> {
        match self.find(document).map(RawValue::get) {
            Some(number) if number.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                number.into_version()
            }
            other => other
                .and_then(|json| serde_json::from_str::<Value>(json).ok())
                .into_version(),
        }
    }

    /// Whether the value here is the string `expected`, or is written exactly so in JSON.
    pub(super) fn finds(&self, expected: &str, document: &Document) -> bool {
        self.find(document).map(RawValue::get).is_some_and(|json| {
            json == expected
                || serde_json::from_str::<String>(json).is_ok_and(|text| text == expected)
        })
    }

    /// Fails unless the snapshot has a version here. Otherwise a mistyped pointer would turn the
    /// version gate off.
    pub(super) fn check(&self, snapshot: &Document) -> anyhow::Result<()> {
        ensure!(
            self.find(snapshot).is_some() && self.version_in(snapshot).is_ok(),
            "the snapshot has no version at {:?}; point --version at a number or a string that \
             rises with each change. It begins: {:.200}",
            self.text,
            snapshot.text()
        );
        Ok(())
    }

    fn find<'a>(&self, document: &'a Document) -> Option<&'a RawValue> {
        self.steps.iter().try_fold(&*document.0, |value, step| {
            if value.get().starts_with('[') {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
                return items.get(step.parse::<usize>().ok()?).copied();
            }
            let fields: BTreeMap<Name<'_>, &RawValue> = serde_json::from_str(value.get()).ok()?;
            fields.get(&Name(step.into())).copied()
        })
    }
}

#[cfg(test)]
mod tests;
