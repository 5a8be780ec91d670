use std::borrow::Cow;
use std::fmt;

use crate::fields::{self, Field};
use crate::{DecodeError, ErrorCode, RetryAdvice, Status, Verdict};

/// A `command` frame: the terminal status of one command.
///
/// Only `commandId` and `status` are required. Fields without a method here, such as `namePhoto`,
/// are in [`json`](Self::json).
///
/// ```
/// # use mapier_types::{RetryAdvice, Settlement, Status, Verdict};
/// let settlement = Settlement::decode(r#"{"commandId":"3f1a","status":"ambiguous"}"#)?;
/// assert_eq!(settlement.status(), Status::Ambiguous);
/// assert_eq!(settlement.verdict(), Verdict::Unknown);
/// assert_eq!(settlement.retry_advice(), RetryAdvice::Never);
/// # Ok::<(), mapier_types::DecodeError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Settlement<'a> {
    json: Cow<'a, str>,
    fields: [Field<'a>; Slot::COUNT],
}

#[derive(Clone, Copy)]
enum Slot {
    CommandId,
    Status,
    ErrorCode,
    LogicalActionId,
    ConversationId,
    Type,
    MessageId,
    ExternalId,
    ProjectId,
    Environment,
    FailureClass,
}

impl Slot {
    const COUNT: usize = Self::FailureClass as usize + 1;

    #[inline]
    fn index_of(name: &str) -> Option<usize> {
        let slot = match name {
            "commandId" => Self::CommandId,
            "status" => Self::Status,
            "errorCode" => Self::ErrorCode,
            "logicalActionId" => Self::LogicalActionId,
            "conversationId" => Self::ConversationId,
            "type" => Self::Type,
            "messageId" => Self::MessageId,
            "externalId" => Self::ExternalId,
            "projectId" => Self::ProjectId,
            "environment" => Self::Environment,
            "failureClass" => Self::FailureClass,
            _ => return None,
        };
        Some(slot as usize)
    }
}

impl<'a> Settlement<'a> {
    /// Decodes the data of a `command` frame, borrowing from it.
    ///
    /// # Errors
    /// Fails if `json` is not a JSON object with a `commandId` and a `status`.
    #[inline]
    pub fn decode(json: &'a str) -> Result<Self, DecodeError> {
        let mut settlement = Self {
            json: Cow::Borrowed(json),
            fields: Default::default(),
        };
        fields::read(json, &mut settlement.fields, Slot::index_of)?;
        if settlement.command_id().is_empty() {
            return Err(DecodeError::MissingField("commandId"));
        }
        if settlement.get(Slot::Status).is_none() {
            return Err(DecodeError::MissingField("status"));
        }
        Ok(settlement)
    }

    /// Copies what is borrowed, so that the settlement can outlive the frame's text.
    pub fn into_owned(self) -> Settlement<'static> {
        Settlement {
            json: Cow::Owned(self.json.into_owned()),
            fields: self.fields.map(fields::into_owned),
        }
    }

    /// The whole frame, as Mapier sent it.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// What the status proves.
    pub fn verdict(&self) -> Verdict {
        self.status().verdict()
    }

    /// Whether to send the command again, from its status and the documented error codes.
    pub fn retry_advice(&self) -> RetryAdvice {
        match (self.status(), self.error_code()) {
            (Status::Expired, _) | (Status::Failed, Some(ErrorCode::OutboundPaused)) => {
                RetryAdvice::Worthwhile
            }
            (Status::Cancelled, _) | (Status::Failed, Some(ErrorCode::OperatorCancelled)) => {
                RetryAdvice::NotAutomatically
            }
            (
                Status::Failed,
                Some(ErrorCode::InvalidTarget | ErrorCode::CapabilityNotNegotiated),
            ) => RetryAdvice::Futile,
            (Status::Failed, _) => RetryAdvice::CannotTell,
            _ => RetryAdvice::Never,
        }
    }

    /// The id that the command's `202` gave. Correlate by this alone.
    #[inline]
    pub fn command_id(&self) -> &str {
        self.get(Slot::CommandId).unwrap_or_default()
    }

    /// The terminal status.
    #[inline]
    pub fn status(&self) -> Status<'_> {
        self.get(Slot::Status).unwrap_or_default().into()
    }

    /// Why the command did not succeed.
    #[inline]
    pub fn error_code(&self) -> Option<ErrorCode<'_>> {
        self.get(Slot::ErrorCode).map(ErrorCode::from)
    }

    /// `logicalActionId`. It is your idempotency key, but only for some types of command.
    #[inline]
    pub fn logical_action_id(&self) -> Option<&str> {
        self.get(Slot::LogicalActionId)
    }

    /// `conversationId`; for a resolved `group.create`, the new conversation.
    #[inline]
    pub fn conversation_id(&self) -> Option<&str> {
        self.get(Slot::ConversationId)
    }

    /// `type`, such as `message.send`.
    #[inline]
    pub fn command_type(&self) -> Option<&str> {
        self.get(Slot::Type)
    }

    /// `messageId`.
    #[inline]
    pub fn message_id(&self) -> Option<&str> {
        self.get(Slot::MessageId)
    }

    /// `externalId`.
    #[inline]
    pub fn external_id(&self) -> Option<&str> {
        self.get(Slot::ExternalId)
    }

    /// `projectId`.
    #[inline]
    pub fn project_id(&self) -> Option<&str> {
        self.get(Slot::ProjectId)
    }

    /// `environment`, such as `live`.
    #[inline]
    pub fn environment(&self) -> Option<&str> {
        self.get(Slot::Environment)
    }

    /// `failureClass`. Mapier does not document its values.
    #[inline]
    pub fn failure_class(&self) -> Option<&str> {
        self.get(Slot::FailureClass)
    }

    #[inline]
    fn get(&self, slot: Slot) -> Option<&str> {
        self.fields[slot as usize].as_deref()
    }
}

impl fmt::Debug for Settlement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settlement")
            .field("command_id", &self.command_id())
            .field("status", &self.status())
            .field("error_code", &self.error_code())
            .finish_non_exhaustive()
    }
}
