use super::TokenReply;

#[test]
fn an_expiry_of_any_type_or_none_does_not_lose_the_token() {
    for expires in ["", r#","expires":null"#, r#","expires":1893456000"#] {
        let body = format!(r#"{{"accessToken":"t"{expires}}}"#);
        let token_reply: TokenReply = serde_json::from_str(&body).unwrap();
        assert_eq!(token_reply.access_token, "t");
    }
}
