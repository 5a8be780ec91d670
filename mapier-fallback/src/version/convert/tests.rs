use serde_json::json;

use super::*;

#[test]
fn values_without_an_order_are_invalid() {
    assert!(f64::NAN.into_version().is_err());
    assert!(f64::INFINITY.into_version().is_err());
    for value in [json!(""), json!(true), json!([1]), json!({})] {
        assert!(value.into_version().is_err());
    }
    assert_eq!(json!(null).into_version(), Ok(None));
    assert_eq!(3.0.into_version(), Ok(Some(3.into())));
}
