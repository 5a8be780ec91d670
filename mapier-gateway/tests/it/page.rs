//! The status page's files and routes. `tests/web` has the page itself, in a browser.

use std::time::Duration;

use mapier_commands::Subscription;
use mapier_sandbox::Plan;
use reqwest::Method;
use serde_json::json;

use crate::support::{Fixture, Reply, on_every_database, wait_until};

on_every_database!(
    the_status_shows_a_batch_and_an_unknown_command_and_the_batch_is_cancelled,
    a_parked_item_is_listed_and_retried,
);

#[tokio::test]
async fn every_file_of_the_page_is_open_and_under_a_strict_policy() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets")).unwrap() {
        let file = file.unwrap();
        let path = match file.file_name().to_str().unwrap() {
            "index.html" => "/".to_owned(),
            name => format!("/assets/{name}"),
        };
        let reply = Reply::fetch(gateway.without_token(Method::GET, &path)).await;
        assert_eq!(
            reply.text,
            std::fs::read_to_string(file.path()).unwrap(),
            "{path}"
        );
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }
}

async fn the_status_shows_a_batch_and_an_unknown_command_and_the_batch_is_cancelled(
    fixture: Fixture,
) {
    let gateway = fixture.gateway().await;
    fixture.sandbox.script([Plan::settle("ambiguous")]);
    let mut message = json!({"key": "now", "conversation": "c", "text": "Hi", "batch": "a/b"});
    gateway
        .post("/v1/messages?wait=80s", &message)
        .await
        .expect_json(200);
    (message["key"], message["send_after"]) = (json!("later"), json!("2999-01-01T00:00:00Z"));
    gateway
        .post("/v1/messages", &message)
        .await
        .expect_json(202);

    let status = gateway.get("/v1/status").await.expect_json(200);
    assert_eq!(
        status["counts"],
        json!({"open": 1, "unknown": 1, "parked": 0, "limit": 1000})
    );
    let (batch, unknown) = (&status["batches"][0], &status["unknown"][0]);
    assert_eq!(
        [&batch["total"], &batch["unknown"], &batch["notDone"]],
        [2, 1, 0]
    );
    assert_eq!(
        [&unknown["key"], &unknown["text"], &unknown["status"]],
        ["now", "Hi", "ambiguous"]
    );

    let cancel = async |name| {
        gateway
            .post(&format!("/v1/batches/{name}/cancel"), &json!({}))
            .await
    };
    assert_eq!(
        cancel("a%2Fb").await.expect_json(200),
        json!({"cancelled": 1, "stopped": 0, "hadLeft": 1})
    );
    assert_eq!(
        gateway.get("/v1/status").await.expect_json(200)["batches"][0]["notDone"],
        1
    );
    cancel("%00")
        .await
        .expect_problem(422, "invalid_field", "batch");
}

async fn a_parked_item_is_listed_and_retried(fixture: Fixture) {
    let gateway = fixture.gateway().await;
    let subscription = Subscription::inbox().max_tries(1);
    let mut inbox = gateway.client.subscribe(&subscription).await.unwrap();
    fixture.sandbox.inbound("c", "poison");
    let delivery = inbox.next().await.unwrap();
    let id = delivery.id().to_owned();
    delivery.retry_after(Duration::ZERO).await.unwrap();

    let path = format!("/v1/parked/{id}/retry");
    let retry = async {
        wait_until(async || {
            gateway.get("/v1/status").await.expect_json(200)["parked"][0]["id"] == id
        })
        .await;
        assert_eq!(gateway.post(&path, &json!({})).await.status, 204);
    };
    let (again, ()) = tokio::join!(inbox.next(), retry);
    assert_eq!(again.as_ref().unwrap().id(), id);
    gateway
        .post(&path, &json!({}))
        .await
        .expect_problem(404, "not_parked", &id);
}
