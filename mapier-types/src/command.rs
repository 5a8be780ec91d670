use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

/// What to ask of Mapier: a type, and the JSON body of `POST /v1/commands/<type>`.
///
/// ```
/// use mapier_types::Command;
/// use serde_json::json;
///
/// let conversation = "a0000000-0000-4000-8000-000000000001";
/// let hello = Command::text(conversation, "Hello");
/// let target = json!({"kind": "conversation", "conversationId": conversation});
/// let same = Command::new(Command::MESSAGE_SEND, &json!({"target": target, "payload": {"text": "Hello"}}))?;
/// assert_eq!(hello, same);
/// # Ok::<(), mapier_types::InvalidCommand>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    kind: String,
    body: String,
    conversation_id: Option<String>,
}

impl Command {
    /// Sends a message.
    pub const MESSAGE_SEND: &str = "message.send";
    /// Adds or removes a reaction.
    pub const REACTION_TAPBACK: &str = "reaction.tapback";
    /// Shares the account's contact card.
    pub const NAME_PHOTO_SHARE: &str = "name_photo.share";
    /// Creates a group.
    pub const GROUP_CREATE: &str = "group.create";

    /// A `message.send` of plain text to a conversation.
    pub fn text(conversation_id: impl AsRef<str>, text: impl AsRef<str>) -> Self {
        let body = json!({
            "target": {"kind": "conversation", "conversationId": conversation_id.as_ref()},
            "payload": {"text": text.as_ref()},
        });
        Self::from_value(Self::MESSAGE_SEND, body)
    }

    /// A command of any type, with the whole body (`target` and `payload`) given by the caller.
    ///
    /// # Errors
    /// Fails if `kind` is not a plain name, or if `body` does not serialize to a JSON object.
    pub fn new(kind: &str, body: &(impl Serialize + ?Sized)) -> Result<Self, InvalidCommand> {
        let body = serde_json::to_value(body).map_err(|_| InvalidCommand::NotAnObject)?;
        Self::checked(kind, body)
    }

    /// The same as [`new`](Self::new), for a body that is already JSON text.
    ///
    /// # Errors
    /// Fails if `kind` is not a plain name, or if `body` is not a JSON object.
    pub fn from_json(kind: &str, body: &str) -> Result<Self, InvalidCommand> {
        let body = serde_json::from_str(body).map_err(|error| InvalidCommand::InvalidJson {
            line: error.line(),
            column: error.column(),
        })?;
        Self::checked(kind, body)
    }

    fn checked(kind: &str, body: Value) -> Result<Self, InvalidCommand> {
        // The type becomes a segment of the URL's path, which it must not be able to leave.
        let is_name = kind.len() <= 128
            && kind.starts_with(|first: char| first.is_ascii_alphanumeric())
            && kind
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !is_name {
            return Err(InvalidCommand::InvalidType);
        }
        if !body.is_object() {
            return Err(InvalidCommand::NotAnObject);
        }
        Ok(Self::from_value(kind, body))
    }

    fn from_value(kind: &str, mut body: Value) -> Self {
        // Another crate in the build may have turned on serde_json's `preserve_order`.
        body.sort_all_objects();
        Self {
            kind: kind.to_owned(),
            conversation_id: body["target"]["conversationId"].as_str().map(str::to_owned),
            body: body.to_string(),
        }
    }

    /// The type, such as `message.send`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The body as compact JSON with sorted keys, so that equal commands have equal text.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The conversation that the command targets, if it targets one.
    pub fn conversation_id(&self) -> Option<&str> {
        self.conversation_id.as_deref()
    }
}

/// Leaves out the body: a message's text does not belong in logs.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("kind", &self.kind)
            .field("conversation_id", &self.conversation_id)
            .finish_non_exhaustive()
    }
}

/// Why a [`Command`] cannot be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidCommand {
    /// The type is not a plain name.
    #[error("a command's type is a name such as `message.send`: letters, digits, `.`, `_` and `-`")]
    InvalidType,
    /// The body is not JSON.
    #[error("the command's body is not valid JSON (line {line}, column {column})")]
    #[non_exhaustive]
    InvalidJson {
        /// The line of the fault, from 1.
        line: usize,
        /// The column of the fault, from 1.
        column: usize,
    },
    /// The body is not a JSON object.
    #[error("the command's body must be a JSON object, with a `target` and a `payload`")]
    NotAnObject,
}
