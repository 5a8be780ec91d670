#[test]
fn a_target_may_be_a_port_a_host_or_a_url() {
    for (target, url) in [
        ("3000", "http://localhost:3000"),
        (":3000/hook", "http://localhost:3000/hook"),
        ("127.0.0.1:3000/hook", "http://127.0.0.1:3000/hook"),
        ("https://app.test/hook", "https://app.test/hook"),
    ] {
        assert_eq!(super::whole_url(target), url);
    }
}
