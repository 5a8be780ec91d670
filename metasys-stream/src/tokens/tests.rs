use super::Granted;

#[test]
fn an_expiry_of_any_type_or_none_does_not_cost_the_token() {
    for expires in ["", r#","expires":null"#, r#","expires":1893456000"#] {
        let body = format!(r#"{{"accessToken":"t"{expires}}}"#);
        let granted: Granted = serde_json::from_str(&body).unwrap();
        assert_eq!(granted.access_token, "t");
    }
}
