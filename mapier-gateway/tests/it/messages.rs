//! Sending, asking, listing, and an operator's calls.

use futures_util::future::join_all;
use mapier_commands::{Account, Command, Schedule};
use mapier_sandbox::{API_KEY, Plan, Refusal};
use serde_json::{Value, json};

use crate::support::{Fixture, on_every_database, text, wait_until};

const LATER: &str = "2200-01-01T00:00:00Z";

on_every_database!(
    a_key_is_sent_once_whichever_gateway_is_asked,
    the_revision_rises_through_stages_and_retries_on_another_gateway,
    pages_are_filtered_and_hold_only_this_account,
);

fn scheduled(key: &str) -> Value {
    json!({"key": key, "conversation": "later", "text": "Hi", "batch": "spring", "send_after": LATER})
}

async fn a_key_is_sent_once_whichever_gateway_is_asked(fixture: Fixture) {
    let gateways = [fixture.gateway().await, fixture.gateway().await];
    let answers = join_all(
        gateways
            .iter()
            .cycle()
            .take(6)
            .map(|gateway| gateway.send("a/é 1")),
    )
    .await;
    assert!(
        answers.iter().all(|answer| *answer == answers[0]),
        "{answers:#?}"
    );
    let message = &answers[0];
    assert_eq!(
        (&message["verdict"], &message["stage"]),
        (&json!("done"), &json!("closed"))
    );
    assert_eq!(message["settlement"]["commandId"], message["commandId"]);
    assert_eq!(
        gateways[1]
            .get("/v1/messages/a%2F%C3%A9%201")
            .await
            .expect_json(200),
        *message
    );

    let other = json!({"key": "a/é 1", "conversation": "c", "text": "Another"});
    gateways[0]
        .post("/v1/messages", &other)
        .await
        .expect_problem(409, "body_differs", "a key of its own");
    gateways[0]
        .get("/v1/messages/b")
        .await
        .expect_problem(404, "no_such_key", "\"b\"");
    assert_eq!(fixture.sandbox.stats().posts, 1);
}

async fn the_revision_rises_through_stages_and_retries_on_another_gateway(fixture: Fixture) {
    let (one, other) = (fixture.gateway().await, fixture.gateway().await);
    fixture
        .sandbox
        .script([Plan::succeed().hold(), Plan::succeed().hold()]);
    let mut last = one.post("/v1/messages", &text("a")).await.expect_json(202);
    assert_eq!(
        (&last["verdict"], &last["stage"]),
        (&Value::Null, &json!("waiting"))
    );
    let mut stream = other.stream("/v1/messages/a", None).await;
    let mut reaches = async |stage: &str, name: &str| loop {
        let event = stream.next().await;
        let [before, after] = [&last, &event.data].map(|it| it["revision"].as_u64().unwrap());
        assert!(
            after > before || event.data == last,
            "{last} then {event:?}"
        );
        assert_eq!(event.id, after.to_string());
        last = event.data;
        if last["stage"] == stage {
            assert_eq!(event.name, name);
            return last.clone();
        }
    };

    reaches("queued", "progress").await;
    fixture.sandbox.settle("a", &Plan::settle("expired"));
    assert_eq!(reaches("closed", "verdict").await["verdict"], "not_done");
    assert_eq!(
        one.post("/v1/messages/a/retry", &json!({}))
            .await
            .expect_json(202)["tries"],
        2
    );
    reaches("queued", "progress").await;
    fixture
        .sandbox
        .settle(&fixture.sandbox.commands()[1].key, &Plan::succeed());
    assert_eq!(reaches("closed", "verdict").await["verdict"], "done");
}

async fn pages_are_filtered_and_hold_only_this_account(fixture: Fixture) {
    let gateway = fixture.gateway().await;
    let stranger = Account::new("http://127.0.0.1:1", API_KEY).unwrap();
    let rows = [("a".to_owned(), Command::text("c", "Not ours"))];
    (gateway
        .client
        .ledger()
        .enqueue(&stranger, &rows, &Schedule::default())
        .await)
        .unwrap();
    gateway.send("a").await;
    for key in ["b", "c"] {
        gateway
            .post("/v1/messages", &scheduled(key))
            .await
            .expect_json(202);
    }
    let page = async |query: &str| {
        let page = gateway
            .get(&format!("/v1/messages?{query}"))
            .await
            .expect_json(200);
        let messages = page["messages"].as_array().unwrap().iter();
        let keys: String = messages.map(|it| it["key"].as_str().unwrap()).collect();
        (keys, page["next"].as_str().map(str::to_owned))
    };
    for (query, keys) in [
        ("", "abc"),
        ("verdict=done", "a"),
        ("verdict=open,unknown", "bc"),
        ("batch=spring", "bc"),
        ("conversation=c", "a"),
        ("since=1h", "abc"),
        (&format!("since={LATER}"), ""),
    ] {
        assert_eq!(page(query).await, (keys.to_owned(), None), "{query}");
    }
    let (first, next) = page("limit=2").await;
    let (second, end) = page(&format!("limit=2&after={}", next.unwrap())).await;
    assert_eq!((&*first, &*second, end), ("ab", "c", None));

    gateway
        .post("/v1/messages/a/cancel", &json!({}))
        .await
        .expect_json(200);
    let theirs = gateway
        .client
        .ledger()
        .entries(&stranger, &["a".to_owned()])
        .await
        .unwrap();
    assert_eq!(theirs[0].as_ref().unwrap().verdict(), None);
}

#[tokio::test]
async fn a_wait_that_runs_out_leaves_the_message_open_and_many_waits_get_one_verdict() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    fixture.sandbox.script([Plan::succeed().hold()]);
    let open = gateway
        .post("/v1/messages?wait=100ms", &text("a"))
        .await
        .expect_json(202);
    assert_eq!(open["verdict"], Value::Null);
    let waits = join_all((0..50).map(|_| gateway.get("/v1/messages/a?wait=80s")));
    let settle = async {
        wait_until(async || gateway.metric("mapier_streams").await == Some(50.)).await;
        wait_until(async || fixture.sandbox.settle("a", &Plan::succeed())).await;
    };
    for reply in tokio::join!(waits, settle).0 {
        assert_eq!(reply.expect_json(200)["verdict"], "done");
    }
}

#[tokio::test]
async fn any_type_of_command_can_be_sent_and_a_refusal_is_a_verdict() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let body: Value = serde_json::from_str(Command::text("c", "Hi").body()).unwrap();
    let typed = json!({"key": "a", "type": "message.send", "body": body, "account": gateway.client.account()});
    assert_eq!(
        gateway
            .post("/v1/messages?wait=80s", &typed)
            .await
            .expect_json(200)["verdict"],
        "done"
    );
    assert_eq!(fixture.sandbox.sent_with_text("Hi"), 1);

    fixture.sandbox.script([Plan::refuse(Refusal::new(422))]);
    let refused = gateway.send("b").await;
    assert_eq!(refused["verdict"], "not_done");
    assert!(refused["reason"].as_str().unwrap().contains("422"));
}

#[tokio::test]
async fn a_cancelled_message_is_sent_only_by_a_retry() {
    let fixture = Fixture::new().await;
    let (gateway, nothing) = (fixture.gateway().await, json!({}));
    gateway
        .post("/v1/messages", &scheduled("a"))
        .await
        .expect_json(202);
    let cancelled = gateway
        .post("/v1/messages/a/cancel", &nothing)
        .await
        .expect_json(200);
    assert_eq!(cancelled["verdict"], "not_done");
    assert_eq!(
        gateway
            .post("/v1/messages", &scheduled("a"))
            .await
            .expect_json(200),
        cancelled
    );
    assert_eq!(fixture.sandbox.stats().posts, 0);
    let retried = gateway
        .post("/v1/messages/a/retry?wait=80s", &nothing)
        .await;
    assert_eq!(retried.expect_json(200)["verdict"], "done");

    gateway.send("b").await;
    gateway
        .post("/v1/messages/b/retry", &nothing)
        .await
        .expect_problem(409, "retry_refused", "twice");
    gateway
        .post("/v1/messages/c/cancel", &nothing)
        .await
        .expect_problem(404, "no_such_key", "");
}

#[tokio::test]
async fn only_an_unknown_verdict_is_resolved_and_not_as_not_done_too_soon() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let resolve = async |key: &str, found: &str, note: &str| {
        let path = format!("/v1/messages/{key}/resolve");
        gateway
            .post(&path, &json!({"as": found, "note": note}))
            .await
    };
    gateway.send("done").await;
    resolve("done", "done", "Seen")
        .await
        .expect_problem(409, "not_unknown", "");

    fixture.sandbox.script([Plan::settle("ambiguous")]);
    assert_eq!(gateway.send("a").await["verdict"], "unknown");
    resolve("a", "done", " ")
        .await
        .expect_problem(422, "invalid_field", "`note`");
    resolve("a", "maybe", "Seen")
        .await
        .expect_problem(422, "invalid_field", "`as`");
    let early = resolve("a", "not_done", "Not there").await;
    early.expect_problem(409, "too_soon", "may still send");
    assert!(early.headers.contains_key("retry-after"));
    let resolved = resolve("a", "done", "Seen").await.expect_json(200);
    assert_eq!(
        (&resolved["verdict"], &resolved["resolved"]),
        (&json!("done"), &json!(true))
    );
}
