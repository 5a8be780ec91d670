use super::expand_url;

#[test]
fn a_target_may_be_a_port_a_host_or_a_url() {
    for (target, url) in [
        ("3000", "http://localhost:3000"),
        ("3000?from=http://a", "http://localhost:3000?from=http://a"),
        (":3000/hook", "http://localhost:3000/hook"),
        ("127.0.0.1:3000/hook", "http://127.0.0.1:3000/hook"),
        ("app/hook", "http://app/hook"),
        ("[::1]/hook", "http://[::1]/hook"),
        ("https://app.test/hook", "https://app.test/hook"),
    ] {
        assert_eq!(expand_url(target).unwrap(), url);
    }
}

#[test]
fn a_target_with_an_empty_port_or_host_is_refused() {
    for (target, words) in [
        ("localhost:/hook", "port after the colon is empty"),
        ("localhost:", "port after the colon is empty"),
        (":/hook", "port after the colon is empty"),
        ("[::1]:?a=b", "port after the colon is empty"),
        ("https://user:secret@app.test:/hook", "port after the colon"),
        ("", "host is empty"),
        ("/hook", "host is empty"),
        ("http:///hook", "host is empty"),
        ("99999/hook", "1 to 65535"),
        ("0", "1 to 65535"),
    ] {
        assert!(expand_url(target).unwrap_err().contains(words), "{target}");
    }
}
