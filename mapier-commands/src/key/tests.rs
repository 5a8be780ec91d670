use super::*;

#[test]
fn derived_keys_never_change() {
    assert_eq!(
        for_reply("m1", 2),
        "reply-884757dafc0167627d52479d6a944538-2"
    );
    assert_eq!(for_retry("m1"), "m1.retry-884757dafc0167627d52479d6a944538");
    assert_eq!(on_the_wire("é"), "key-1d9b2f68e31ef2b6730c67d7729ca6a5");
    assert_eq!(on_the_wire("order 7/%"), "order 7/%");
}

#[test]
fn the_retry_of_the_longest_key_is_a_valid_key() {
    assert!(validate_key(&for_retry(&"🙂".repeat(63))).is_ok());
}
