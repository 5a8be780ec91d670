//! The routes that report on the gateway itself.

use mapier_sandbox::{API_KEY, Refusal};
use serde_json::Value;

use crate::support::{Backend, Fixture, on_every_database, text, wait_until};

on_every_database!(an_outage_shows_in_health_and_metrics_while_messages_are_still_taken);

async fn an_outage_shows_in_health_and_metrics_while_messages_are_still_taken(fixture: Fixture) {
    let gateway = fixture.gateway().await;
    gateway.get("/healthz").await.expect_json(200);
    fixture
        .sandbox
        .configure(|it| it.refuse_streams = Some(Refusal::new(503)));
    fixture.sandbox.drop_streams();
    wait_until(async || gateway.get("/healthz").await.text.contains("HTTP 503")).await;
    gateway
        .get("/healthz")
        .await
        .expect_problem(503, "no_lane", "no lane is up");
    gateway.get("/readyz").await.expect_json(200);
    gateway
        .post("/v1/messages", &text("a"))
        .await
        .expect_json(202);
    for (series, value) in [
        ("mapier_lanes_up", 0.),
        ("mapier_waiting", 1.),
        ("mapier_webhook_backlog", 0.),
    ] {
        assert_eq!(gateway.metric(series).await, Some(value), "{series}");
    }
    assert!(gateway.metric("mapier_oldest_wait_seconds").await > Some(0.));

    fixture.sandbox.configure(|it| it.refuse_streams = None);
    for series in [
        r#"mapier_verdicts_total{verdict="done"}"#,
        "mapier_settlement_seconds_count",
        "mapier_gaps_total",
    ] {
        wait_until(async || gateway.metric(series).await == Some(1.)).await;
    }
    gateway.get("/healthz").await.expect_json(200);
    assert!(gateway.metric("mapier_window").await >= Some(1.));
    assert!(!gateway.get("/metrics").await.text.contains(API_KEY));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test"]
async fn while_postgres_fails_it_is_not_ready_and_afterwards_its_stream_goes_on() {
    let fixture = Fixture::on(Backend::Postgres).await;
    let gateway = fixture.gateway().await;
    let mut stream = gateway.stream("/v1/events", None).await;
    // Every transaction starts by reading this table.
    fixture.sql("ALTER TABLE mapier_meta RENAME TO away").await;
    let meanwhile = fixture.sandbox.inbound("c", "Hello");
    gateway
        .post("/v1/messages", &text("a"))
        .await
        .expect_problem(503, "ledger_unavailable", "safe to repeat");
    wait_until(async || gateway.get("/readyz").await.status == 503).await;
    assert_eq!(gateway.metric("mapier_ledger_up").await, Some(0.));

    fixture.sql("ALTER TABLE away RENAME TO mapier_meta").await;
    wait_until(async || gateway.get("/readyz").await.status == 200).await;
    assert_eq!(stream.next().await.data["externalId"], meanwhile);
    assert_eq!(gateway.send("a").await["verdict"], "done");
}

#[tokio::test]
async fn a_pause_fails_the_health_check_with_its_cause() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    fixture
        .sandbox
        .configure(|it| it.refuse_commands = Some(Refusal::new(502)));
    gateway
        .post("/v1/messages", &text("a"))
        .await
        .expect_json(202);
    wait_until(async || gateway.get("/healthz").await.status == 503).await;
    gateway
        .get("/healthz")
        .await
        .expect_problem(503, "paused", "502");
    gateway.get("/readyz").await.expect_json(200);
}

#[tokio::test]
async fn the_openapi_document_describes_routes_that_exist_and_the_fields_that_they_give() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let message = gateway.send("a").await;
    let reply = gateway.get("/openapi.json").await;
    let api = reply.expect_json(200);
    for reference in reply.text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer}");
    }
    let schemas = &api["components"]["schemas"];
    let described = format!("{}{}", schemas["Message"], schemas["VerdictLine"]);
    for field in message.as_object().unwrap().keys() {
        assert!(described.contains(&format!("\"{field}\":")), "{field}");
    }
    for (path, operations) in api["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            assert_ne!(operation["responses"]["default"], Value::Null);
            let request = gateway.request(
                method.to_uppercase().parse().unwrap(),
                &path.replace("{key}", "a"),
            );
            let response = request.send().await.unwrap();
            if response.status().is_client_error() {
                let problem = response.text().await.unwrap();
                assert!(
                    !problem.contains("no_such_route") && !problem.contains("method_not_allowed"),
                    "{path}"
                );
            }
        }
    }
}
