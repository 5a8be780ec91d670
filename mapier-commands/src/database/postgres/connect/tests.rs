use std::time::Duration;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_host_in_use_is_named_and_is_tried_first_from_then_on() {
    let url = std::env::var("MAPIER_TEST_POSTGRES_URL");
    let url = url.expect("run this through `cargo xtask test`");
    let hung = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let both = url.replace('@', &format!("@{},", hung.local_addr().unwrap()));
    let address = Address::parse(&format!("{both}?connect_timeout=2")).unwrap();
    address.connect().await.unwrap();
    assert_eq!(
        address.to_string(),
        Address::parse(&url).unwrap().to_string()
    );

    hung.accept().await.unwrap();
    address.connect().await.unwrap();
    let again = timeout(Duration::from_millis(10), hung.accept()).await;
    assert!(again.is_err());
}
