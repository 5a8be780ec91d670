use super::*;

#[test]
fn a_heartbeat_has_a_usual_name_or_is_plain_text_without_a_version() {
    assert!(is_heartbeat("Ping", Some("7"), r#"{"version":7}"#));
    assert!(is_heartbeat("tick", None, "2027-01-02 07:00"));
    assert!(is_heartbeat("message", Some("a1"), "still here"));
    for (id, data) in [
        (None, "{}"),
        (None, " {\"cut"),
        (None, "7"),
        (Some("7"), "text"),
    ] {
        assert!(!is_heartbeat("message", id, data), "{data}");
    }
}
