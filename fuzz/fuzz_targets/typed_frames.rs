//! The one-pass decoder of Mapier's frames agrees with `serde_json::Value`, and only the status
//! `succeeded` means done.

#![no_main]

use mapier_types::{ErrorCode, Frame, Verdict};
use serde_json::{Value, value::RawValue};

libfuzzer_sys::fuzz_target!(|data: &str| {
    // `Value` refuses some valid JSON (half a surrogate pair, 1e999), and then has no say.
    let value = serde_json::from_str::<Value>(data).ok();
    let is_json = serde_json::from_str::<&RawValue>(data).is_ok();
    for name in ["command", "message", "receipt", "other"] {
        let frame = Frame::decode(name, data).ok();
        if let Some(frame) = &frame {
            assert!(is_json);
            assert_eq!((frame.name(), frame.json()), (name, data));
            assert_eq!(&frame.clone().into_owned(), frame);
        }
        if let Some(value) = &value {
            compare(name, frame, value);
        }
    }
});

fn compare(name: &str, frame: Option<Frame<'_>>, value: &Value) {
    let text = |field: &str| value.get(field).and_then(Value::as_str);
    let id = |field: &str| text(field).filter(|id| !id.is_empty());
    let is_readable = match name {
        "command" => id("commandId").and(text("status")).is_some(),
        "message" => value.is_object(),
        _ => true,
    };
    assert_eq!(frame.is_some(), is_readable);
    match frame {
        Some(Frame::Command(settlement)) => {
            for (field, decoded) in [
                ("commandId", Some(settlement.command_id())),
                ("status", Some(settlement.status().as_str())),
                ("errorCode", settlement.error_code().map(ErrorCode::as_str)),
                ("logicalActionId", settlement.logical_action_id()),
                ("conversationId", settlement.conversation_id()),
                ("type", settlement.command_type()),
                ("messageId", settlement.message_id()),
                ("externalId", settlement.external_id()),
                ("projectId", settlement.project_id()),
                ("environment", settlement.environment()),
                ("failureClass", settlement.failure_class()),
            ] {
                assert_eq!(decoded, text(field), "{field}");
            }
            assert_eq!(
                settlement.verdict() == Verdict::Done,
                text("status") == Some("succeeded")
            );
        }
        Some(Frame::Message(message)) => assert_eq!(message.external_id(), id("externalId")),
        _ => {}
    }
}
