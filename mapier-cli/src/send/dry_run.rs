//! `--dry-run`: prints what sending each command would do.

use mapier_commands::{Command, Entry};
use serde_json::Value;

use super::checker::LedgerChecker;
use crate::output::text::{DIM, NAME};
use crate::output::{Line, Object, Output, Text};

pub(super) async fn show(
    checker: &LedgerChecker,
    commands: &[(String, Command)],
    output: &Output,
) -> anyhow::Result<()> {
    for ((key, command), entry) in commands.iter().zip(checker.check(commands).await?) {
        let line = PlannedSend {
            key,
            command,
            body: serde_json::from_str(command.body()).unwrap_or_default(),
            entry: entry?,
        };
        output.emit(&line).await;
    }
    Ok(())
}

struct PlannedSend<'a> {
    key: &'a str,
    command: &'a Command,
    body: Value,
    entry: Option<Entry>,
}

impl PlannedSend<'_> {
    fn action(&self) -> &'static str {
        match self.entry.as_ref().map(Entry::verdict) {
            None => "send",
            Some(None) => "finish",
            Some(Some(_)) => "skip",
        }
    }

    fn message(&self) -> Option<(&str, &str)> {
        let text = self.body["payload"]["text"].as_str();
        let message = self.command.conversation_id().zip(text);
        message.filter(|_| self.command.kind() == Command::MESSAGE_SEND)
    }
}

impl Line for PlannedSend<'_> {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("key", self.key)
            .string("action", self.action())
            .value("verdict", &self.entry.as_ref().and_then(Entry::verdict));
        match self.message() {
            Some((id, text)) => object.string("conversation", id).string("text", text),
            None => object
                .string("type", self.command.kind())
                .json("body", self.command.body()),
        };
    }

    fn text(&self, text: &mut Text<'_>) {
        let style = if self.action() == "skip" { DIM } else { NAME };
        let (to, what) = (self.message()).unwrap_or((self.command.kind(), self.command.body()));
        text.styled(style, format_args!("would {:6}", self.action()))
            .plain(format_args!("  {}  ", self.key))
            .styled(DIM, to)
            .plain("  ")
            .plain(what);
    }
}
