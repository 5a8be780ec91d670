use mapier_types::{Command, InvalidCommand};

#[test]
fn a_text_has_the_documented_body_whatever_it_holds() {
    let command = Command::text("c1", "\"hi\"\n\0");
    assert_eq!(command.kind(), "message.send");
    assert_eq!(command.conversation_id(), Some("c1"));
    assert_eq!(
        command.body(),
        r#"{"payload":{"text":"\"hi\"\n\u0000"},"target":{"conversationId":"c1","kind":"conversation"}}"#
    );
}

#[test]
fn spacing_and_key_order_do_not_make_another_command() {
    let spaced = r#"{ "target": {"kind": "conversation", "conversationId": "c1"}, "payload": {"text": "hi"} }"#;
    assert_eq!(
        Command::from_json("message.send", spaced),
        Ok(Command::text("c1", "hi"))
    );
}

#[test]
fn a_type_cannot_leave_its_path_segment() {
    for kind in ["", "..", "a/b", "a?b", "a b", "%2e", "é"] {
        assert_eq!(
            Command::from_json(kind, "{}"),
            Err(InvalidCommand::InvalidType),
            "{kind}"
        );
    }
}

#[test]
fn a_body_is_a_json_object() {
    assert_eq!(
        Command::from_json("a", "[]"),
        Err(InvalidCommand::NotAnObject)
    );
    assert!(matches!(
        Command::from_json("a", "{"),
        Err(InvalidCommand::InvalidJson { .. })
    ));
    assert_eq!(
        Command::from_json("a", r#"{"target":3}"#)
            .unwrap()
            .conversation_id(),
        None
    );
}

#[test]
fn debug_output_leaves_out_the_text() {
    assert!(!format!("{:?}", Command::text("c1", "private")).contains("private"));
}
