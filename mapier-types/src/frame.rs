use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Settlement;
use crate::fields::{self, Field};

/// One event of Mapier's response stream.
///
/// ```
/// # use mapier_types::Frame;
/// let frame = Frame::decode("typing", r#"{"active":true}"#)?;
/// assert!(matches!(frame, Frame::Unknown(_)));
/// assert_eq!(frame.parse::<serde_json::Value>()?["active"], true);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each settlement an allocation"
)]
pub enum Frame<'a> {
    /// `command`: a command has settled.
    Command(Settlement<'a>),
    /// `message`: somebody wrote to the account.
    Message(InboundMessage<'a>),
    /// `receipt`: Apple's stamps on a message that succeeded. Mapier does not document its fields.
    Receipt(RawFrame<'a>),
    /// A name that this version does not know.
    Unknown(RawFrame<'a>),
}

impl<'a> Frame<'a> {
    /// Decodes an event's name and data, borrowing from both.
    ///
    /// # Errors
    /// Fails if `data` is not JSON, or not what a frame of this name must hold. The error concerns
    /// this frame alone: pass over it and keep reading.
    #[inline]
    pub fn decode(name: &'a str, data: &'a str) -> Result<Self, DecodeError> {
        match name {
            "command" => Settlement::decode(data).map(Self::Command),
            "message" => InboundMessage::decode(data).map(Self::Message),
            "receipt" => RawFrame::decode(name, data).map(Self::Receipt),
            _ => RawFrame::decode(name, data).map(Self::Unknown),
        }
    }

    /// Copies what is borrowed, so that the frame can outlive its text.
    pub fn into_owned(self) -> Frame<'static> {
        match self {
            Self::Command(settlement) => Frame::Command(settlement.into_owned()),
            Self::Message(message) => Frame::Message(message.into_owned()),
            Self::Receipt(frame) => Frame::Receipt(frame.into_owned()),
            Self::Unknown(frame) => Frame::Unknown(frame.into_owned()),
        }
    }

    /// The event's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Command(_) => "command",
            Self::Message(_) => "message",
            Self::Receipt(frame) | Self::Unknown(frame) => frame.name(),
        }
    }

    /// The event's data, as Mapier sent it. It is valid JSON.
    pub fn json(&self) -> &str {
        match self {
            Self::Command(settlement) => settlement.json(),
            Self::Message(message) => message.json(),
            Self::Receipt(frame) | Self::Unknown(frame) => frame.json(),
        }
    }

    /// Decodes the data into a type of the caller's, for fields that have no method here.
    ///
    /// # Errors
    /// Fails if the data does not fit `T`.
    pub fn parse<'s, T: Deserialize<'s>>(&'s self) -> serde_json::Result<T> {
        serde_json::from_str(self.json())
    }
}

/// A `message` frame. Mapier documents only its `externalId`; [`parse`](Self::parse) gives the rest.
///
/// ```
/// # use mapier_types::InboundMessage;
/// let message = InboundMessage::decode(r#"{"externalId":"m-1","text":"Hello"}"#)?;
/// assert_eq!(message.external_id(), Some("m-1"));
/// assert_eq!(message.parse::<serde_json::Value>()?["text"], "Hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct InboundMessage<'a> {
    json: Cow<'a, str>,
    external_id: Field<'a>,
}

impl<'a> InboundMessage<'a> {
    /// Decodes the data of a `message` frame, borrowing from it.
    ///
    /// # Errors
    /// Fails if `json` is not a JSON object.
    pub fn decode(json: &'a str) -> Result<Self, DecodeError> {
        let mut external_id = None;
        fields::read(json, std::slice::from_mut(&mut external_id), |name| {
            (name == "externalId").then_some(0)
        })?;
        Ok(Self {
            json: Cow::Borrowed(json),
            external_id: external_id.filter(|id| !id.is_empty()),
        })
    }

    /// Copies what is borrowed, so that the message can outlive the frame's text.
    pub fn into_owned(self) -> InboundMessage<'static> {
        InboundMessage {
            json: Cow::Owned(self.json.into_owned()),
            external_id: fields::into_owned(self.external_id),
        }
    }

    /// The message's identity, the same on every connection. An empty one counts as absent.
    pub fn external_id(&self) -> Option<&str> {
        self.external_id.as_deref()
    }

    /// The whole frame, as Mapier sent it.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Decodes the frame into a type of the caller's.
    ///
    /// # Errors
    /// Fails if the frame does not fit `T`.
    pub fn parse<'s, T: Deserialize<'s>>(&'s self) -> serde_json::Result<T> {
        serde_json::from_str(&self.json)
    }
}

/// Leaves out the message's text, which does not belong in logs.
impl fmt::Debug for InboundMessage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundMessage")
            .field("external_id", &self.external_id)
            .finish_non_exhaustive()
    }
}

/// A frame with no documented fields: its name and its JSON.
#[derive(Clone, PartialEq, Eq)]
pub struct RawFrame<'a> {
    name: Cow<'a, str>,
    json: Cow<'a, str>,
}

impl<'a> RawFrame<'a> {
    fn decode(name: &'a str, json: &'a str) -> Result<Self, DecodeError> {
        serde_json::from_str::<IgnoredAny>(json)?;
        Ok(Self {
            name: Cow::Borrowed(name),
            json: Cow::Borrowed(json),
        })
    }

    /// Copies what is borrowed, so that the frame can outlive its text.
    pub fn into_owned(self) -> RawFrame<'static> {
        RawFrame {
            name: Cow::Owned(self.name.into_owned()),
            json: Cow::Owned(self.json.into_owned()),
        }
    }

    /// The event's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole frame, as Mapier sent it.
    pub fn json(&self) -> &str {
        &self.json
    }
}

/// Leaves out the data, which may hold a message's text.
impl fmt::Debug for RawFrame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawFrame")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// A frame that cannot be read. It says nothing about the connection or about other frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The data is not JSON.
    #[error("the frame's data is not valid JSON (line {line}, column {column})")]
    #[non_exhaustive]
    InvalidJson {
        /// The line of the fault, from 1.
        line: usize,
        /// The column of the fault, from 1.
        column: usize,
    },
    /// The data is JSON, but not an object.
    #[error("the frame's data is not a JSON object")]
    NotAnObject,
    /// A required field is absent or is not a string.
    #[error("the frame has no `{0}` string")]
    MissingField(&'static str),
}

/// Keeps the line and column, and drops serde's message, which may quote the data.
impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::InvalidJson {
            line: error.line(),
            column: error.column(),
        }
    }
}
