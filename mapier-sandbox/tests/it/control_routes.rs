use mapier_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::client::{Stream, answer, request, send};

async fn control(sandbox: &Sandbox, line: &str, body: Value) -> (u16, Value) {
    answer(request(sandbox, line, "", body.to_string()).await).await
}

#[tokio::test]
async fn a_script_and_an_inbound_message_can_be_ordered_over_http() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    let script = json!([
        { "queue": false, "reply": { "refuse": { "status": 429, "retryAfter": 2 } } },
        { "status": "failed", "errorCode": "outbound_paused", "timing": { "afterMs": 1 } },
    ]);
    control(&sandbox, "POST /sandbox/script", script).await;
    assert_eq!(send(&sandbox, "k", "hello").await.0, 429);
    assert_eq!(send(&sandbox, "k", "hello").await.0, 202);
    assert_eq!(stream.data().await["errorCode"], "outbound_paused");

    let (_, made) = control(&sandbox, "POST /sandbox/inbound", json!({ "text": "hi" })).await;
    assert_eq!(stream.data().await["externalId"], made["externalId"]);
    let (_, commands) = control(&sandbox, "GET /sandbox/commands", Value::Null).await;
    assert_eq!(commands[0]["sent"], false);
}

#[tokio::test]
async fn a_reset_restores_the_settings_and_erases_the_history() {
    let sandbox = Sandbox::start().await.unwrap();
    let refusing = json!({ "refuseCommands": { "status": 503 } });
    control(&sandbox, "PATCH /sandbox/settings", refusing).await;
    assert_eq!(send(&sandbox, "k", "hello").await.0, 503);

    let (_, stats) = control(&sandbox, "POST /sandbox/reset", Value::Null).await;
    assert_eq!(stats["posts"], 0);
    assert_eq!(send(&sandbox, "k", "hello").await.0, 202);
}

#[tokio::test]
async fn a_misspelt_setting_is_refused() {
    let sandbox = Sandbox::start().await.unwrap();
    let reply = control(&sandbox, "PATCH /sandbox/settings", json!({ "maxAge": 1 })).await;
    assert_eq!(reply.0, 400);
}

#[tokio::test]
async fn the_line_can_be_set_and_measured_over_http() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    let patch = async |fields| control(&sandbox, "PATCH /sandbox/settings", fields).await.0;
    assert_eq!(patch(json!({ "lineRate": 0 })).await, 400);
    assert_eq!(patch(json!({ "lineRate": 50 })).await, 200);
    send(&sandbox, "a", "hello").await;
    assert_eq!(stream.data().await["status"], "succeeded");

    patch(json!({ "line": "offline", "expireAfterMs": 1 })).await;
    send(&sandbox, "b", "hello").await;
    assert_eq!(stream.data().await["status"], "expired");
    let (_, stats) = control(&sandbox, "GET /sandbox/stats", Value::Null).await;
    assert_eq!(stats["expired"], 1);
    let (_, usage) = control(&sandbox, "GET /sandbox/line-usage", Value::Null).await;
    assert_eq!(usage, 1.0);
}
