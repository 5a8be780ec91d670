use super::*;

#[test]
fn a_pointer_finds_a_version_of_any_size_at_any_depth() {
    let json = r#" {"a/b": [0, {"~": 123456789012345678901234}], "s": "7-1", "n": null}"#;
    let document: Document = serde_json::from_str(json).unwrap();
    let version = |pointer: &str| {
        let version = pointer.parse::<Pointer>().unwrap().version_in(&document);
        version.map(|version| version.map(|version| version.to_string()))
    };
    assert_eq!(
        version("/a~1b/1/~0"),
        Ok(Some("123456789012345678901234".into()))
    );
    assert_eq!(version("/s"), Ok(Some("7-1".into())));
    for nothing in ["/n", "/s/0", "/a~1b/2", "/other"] {
        assert_eq!(version(nothing), Ok(None));
    }
    assert!(version("").is_err());
}
