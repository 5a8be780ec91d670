use super::*;

#[test]
fn an_origin_is_written_as_a_browser_writes_it() {
    for (text, origin) in [
        ("https://App.Example:443/", "https://app.example"),
        ("http://localhost:3000", "http://localhost:3000"),
    ] {
        assert_eq!(text.parse::<Origin>().unwrap().0, origin);
    }
    for text in [
        "*",
        "null",
        "app.example",
        "https://*.example",
        "https://app.example/page",
    ] {
        assert!(text.parse::<Origin>().is_err(), "{text}");
    }
}
