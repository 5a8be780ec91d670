use super::Failure;

#[test]
fn the_servers_words_are_found_in_each_documented_shape_of_error() {
    for (body, message) in [
        (
            r#"{"error":{"statusName":"a","message":"b","details":{}}}"#,
            "b (a)",
        ),
        (r#"{"error":{"statusName":"a"}}"#, "a"),
        (
            r#"{"statusName":"a","message":"b","details":null}"#,
            "b (a)",
        ),
        (r#"{"message":"b"}"#, "b"),
        (r#"{"other":1}"#, r#"{"other":1}"#),
        ("Bad Request", "Bad Request"),
    ] {
        let shown = Failure::from_status(400, body, None).to_string();
        assert_eq!(shown, format!("the server answered HTTP 400: {message}"));
    }
}
