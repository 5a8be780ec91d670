use super::*;

#[test]
fn the_key_is_the_decoded_secret() {
    let key: Vec<u8> = (0..32).collect();
    let signer = WebhookSecret::new(&format!("whsec_{}", BASE64_STANDARD.encode(key))).unwrap();
    assert_eq!(
        signer.sign("evt_1", 1_700_000_000, br#"{"ok":true}"#),
        "v1,G0kwzo6unbqREON5yN8sps5y5GEclQ2VNXNLwm8I5bI="
    );
}

#[test]
fn a_short_or_malformed_secret_is_refused() {
    for secret in [
        "",
        "whsec_",
        "whsec_c2hvcnQ=",
        "correct horse battery staple and more",
    ] {
        assert!(WebhookSecret::new(secret).is_err(), "{secret}");
    }
}
