use mapier_types::{
    DecodeError, ErrorCode, Frame, InboundMessage, RetryAdvice, Settlement, Status, Verdict,
};
use proptest::prelude::*;
use serde_json::Value;

#[test]
fn every_documented_field_is_read_and_survives_into_owned() {
    let json = r#"{"commandId":"a","logicalActionId":"b","status":"failed","errorCode":"invalid_target",
        "conversationId":"c","type":"d","messageId":"e","externalId":"f","namePhoto":{"x":1},
        "projectId":"g","environment":"h","failureClass":"i\u00e9"}"#;
    let settlement = Settlement::decode(json).unwrap().into_owned();
    assert_eq!(
        (settlement.command_id(), settlement.status()),
        ("a", Status::Failed)
    );
    assert_eq!(settlement.error_code(), Some(ErrorCode::InvalidTarget));
    let optional = [
        settlement.logical_action_id(),
        settlement.conversation_id(),
        settlement.command_type(),
        settlement.message_id(),
        settlement.external_id(),
        settlement.project_id(),
        settlement.environment(),
        settlement.failure_class(),
    ];
    assert_eq!(
        optional,
        ["b", "c", "d", "e", "f", "g", "h", "ié"].map(Some)
    );
    assert_eq!(settlement.json(), json);
}

#[test]
fn each_status_has_its_documented_verdict_and_advice() {
    use RetryAdvice::{CannotTell, Futile, Never, NotAutomatically, Worthwhile};
    use Verdict::{Done, NotDone, Unknown};
    for (status, code, verdict, advice) in [
        ("succeeded", "", Done, Never),
        ("failed", "outbound_paused", NotDone, Worthwhile),
        ("failed", "invalid_target", NotDone, Futile),
        ("failed", "capability_not_negotiated", NotDone, Futile),
        ("failed", "brand_new", NotDone, CannotTell),
        ("expired", "", NotDone, Worthwhile),
        ("cancelled", "operator_cancelled", NotDone, NotAutomatically),
        ("ambiguous", "gateway_timeout", Unknown, Never),
        ("no_effect", "", Unknown, Never),
        ("SUCCEEDED", "", Unknown, Never),
        ("delivered", "outbound_paused", Unknown, Never),
        ("", "", Unknown, Never),
    ] {
        let json = format!(r#"{{"commandId":"a","status":"{status}","errorCode":"{code}"}}"#);
        let settlement = Settlement::decode(&json).unwrap();
        assert_eq!(
            (settlement.verdict(), settlement.retry_advice()),
            (verdict, advice),
            "{json}"
        );
        assert_eq!(settlement.status().as_str(), status);
        assert_eq!(settlement.error_code().unwrap().as_str(), code);
    }
}

#[test]
fn an_oddly_typed_field_does_not_lose_a_settlement() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for value in [
        "7",
        "1e999",
        "true",
        "null",
        r#"{"status":"failed"}"#,
        r#"["\""]"#,
        r#""\ud83d""#,
        &deep,
    ] {
        let json = format!(
            r#"{{"messageId":{value},"commandId":"a","status":"succeeded","new":{value}}}"#
        );
        let settlement = Settlement::decode(&json).unwrap();
        assert_eq!(
            (settlement.verdict(), settlement.message_id()),
            (Verdict::Done, None)
        );
    }
}

#[test]
fn a_frame_that_cannot_be_read_names_the_cause_without_quoting_it() {
    let decode = |data| Frame::decode("command", data).unwrap_err();
    assert_eq!(
        decode(r#"{"status":"succeeded"}"#),
        DecodeError::MissingField("commandId")
    );
    assert_eq!(
        decode(r#"{"commandId":"a","status":null}"#),
        DecodeError::MissingField("status")
    );
    assert_eq!(decode(r#""private""#), DecodeError::NotAnObject);
    for data in ["", "{", r#"{"commandId":"a","status":"succeeded"} x"#] {
        assert!(
            matches!(decode(data), DecodeError::InvalidJson { .. }),
            "{data}"
        );
    }
    assert!(Frame::decode("receipt", "{").is_err());
}

#[test]
fn a_message_without_an_identity_is_still_a_message() {
    for (json, id) in [
        (r#"{"externalId":"x"}"#, Some("x")),
        (r#"{"externalId":""}"#, None),
        ("{}", None),
    ] {
        let Ok(Frame::Message(message)) = Frame::decode("message", json) else {
            panic!("{json}")
        };
        assert_eq!(message.external_id(), id);
    }
}

#[test]
fn other_frames_keep_their_name_and_data_and_do_not_print_it() {
    for name in ["message", "receipt", "typing"] {
        let frame = Frame::decode(name, r#"{"text":"private"}"#)
            .unwrap()
            .into_owned();
        assert_eq!(frame.name(), name);
        assert_eq!(
            frame.parse::<serde_json::Value>().unwrap()["text"],
            "private"
        );
        assert!(!format!("{frame:?}").contains("private"));
    }
}

/// An object with odd names, values and spacing, in which one token may be replaced by any other.
fn nearly_json() -> impl Strategy<Value = String> {
    use prop::sample::select;
    const NAMES: &[&str] = &[r#""externalId""#, r#""external\u0049d""#, r#""é""#, r#""""#];
    const VALUES: &[&str] = &[
        r#""a""#,
        r#""é,}""#,
        r#""\"\\""#,
        "null",
        "-1.5",
        "true",
        r#"{"externalId":"b"}"#,
        "[]",
    ];
    const STRAYS: &[&str] = &[
        "", ",", ":", "{", "}", "\"", "\"\n\"", "nul", "nulll", "01", "\u{c}", "\u{a0}", "'a'",
        "7", r#""\x""#,
    ];
    let space = || select(&["", "", "", " ", "\r\n\t"][..]);
    let member = (
        space(),
        select(NAMES),
        space(),
        space(),
        select(VALUES),
        space(),
    )
        .prop_map(|(a, name, b, c, value, d)| vec![a, name, b, ":", c, value, d]);
    let damage = prop::option::of((any::<prop::sample::Index>(), select(STRAYS)));
    (
        space(),
        prop::collection::vec(member, 0..4),
        space(),
        damage,
    )
        .prop_map(|(before, members, after, damage)| {
            let mut tokens = [vec![before, "{"], members.join(&","), vec!["}", after]].concat();
            if let Some((index, stray)) = damage {
                *index.get_mut(&mut tokens) = stray;
            }
            tokens.concat()
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_decoder_accepts_and_reads_exactly_what_serde_json_does(json in nearly_json()) {
        let expected = serde_json::from_str::<Value>(&json).ok().filter(Value::is_object);
        let decoded = InboundMessage::decode(&json).ok();
        prop_assert_eq!(
            decoded.as_ref().map(InboundMessage::external_id),
            expected.as_ref().map(|object| object["externalId"].as_str().filter(|id| !id.is_empty()))
        );
    }
}
