//! `mapier serve` as a gateway: what only the binary adds to the crate's own tests.

mod deploy;
mod failover;

use mapier_sandbox::{API_KEY, Plan};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::run::{LIMIT, Running, TOKEN, User, closed_port, sandbox};

/// A running `mapier serve`.
struct Gateway {
    process: Running,
    url: String,
}

impl Gateway {
    async fn start(user: &User, options: &[&str]) -> Self {
        let mut process = user.start(&[&["serve"], options].concat());
        let url = process.line().await["url"].as_str().unwrap().to_owned();
        process.note("Ready").await;
        Self { process, url }
    }
}

fn request(method: Method, url: &str) -> RequestBuilder {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    http.request(method, url).bearer_auth(TOKEN)
}

/// The status and the JSON.
async fn send(url: &str, key: &str, query: &str) -> reqwest::Result<(u16, Value)> {
    let message = json!({"key": key, "conversation": key, "text": "A private text"});
    let request = request(Method::POST, &format!("{url}/v1/messages{query}")).timeout(LIMIT);
    let response = request.body(message.to_string()).send().await?;
    let status = response.status().as_u16();
    Ok((
        status,
        serde_json::from_str(&response.text().await?).unwrap(),
    ))
}

#[tokio::test]
async fn with_a_sandbox_it_needs_no_account_and_leaves_the_users_ledger_alone() {
    let (_port, nowhere) = closed_port();
    let user = User::of(nowhere);
    let mut command = user.command(&["serve", "--sandbox"]);
    let mut process = Running::start(
        command
            .env_remove("MAPIER_API_KEY")
            .env("MAPIER_LEDGER", "real.db"),
    );
    let line = process.line().await;
    let (status, message) = send(line["url"].as_str().unwrap(), "a", "?wait=80s")
        .await
        .unwrap();
    assert_eq!((status, &message["verdict"]), (200, &json!("done")));
    process.signal("INT");
    assert!(
        process
            .finish()
            .await
            .says("a ledger of its own")
            .exits(0)
            .is_empty()
    );
    assert_eq!(std::fs::read_dir(user.home()).unwrap().count(), 0);
}

#[tokio::test]
async fn it_answers_with_the_line_of_send_and_two_more_fields() {
    let (_sandbox, user) = sandbox().await;
    let gateway = Gateway::start(&user, &[]).await;
    let (_, mut message) = send(&gateway.url, "a", "?wait=80s").await.unwrap();
    let again = [
        "send",
        "--conversation",
        "a",
        "--key",
        "a",
        "A private text",
    ];
    for field in ["stage", "revision"] {
        message.as_object_mut().unwrap().remove(field).unwrap();
    }
    assert_eq!(user.run(&again).await.exits(0), [message]);
}

#[tokio::test]
async fn with_no_terminal_it_needs_a_token_that_cannot_be_guessed() {
    let (sandbox, user) = sandbox().await;
    let unset = Running::start(user.command(&["serve"]).env_remove("MAPIER_SERVE_TOKEN"));
    unset
        .finish()
        .await
        .says("MAPIER_SERVE_TOKEN is not set")
        .exits(2);
    for token in ["", "hunter2"] {
        let short = Running::start(user.command(&["serve"]).env("MAPIER_SERVE_TOKEN", token));
        let short = short.finish().await;
        short.says("at least 16").exits(2);
        assert!(!short.stderr.contains("hunter2"));
    }
    assert_eq!(sandbox.stats().stream_requests, 0);
}

#[tokio::test]
async fn on_a_terminal_it_makes_up_a_token_and_shows_it() {
    const PROGRAM: &str = "
import json, os, pty, re, subprocess, sys, urllib.request
screen, terminal = pty.openpty()
serve = subprocess.Popen([sys.argv[1], 'serve'], stdout=subprocess.PIPE, stderr=terminal)
os.close(terminal)
try:
    url = json.loads(serve.stdout.readline())['url']
    token = next(m[1] for line in open(screen) if (m := re.search('token for this run is (\\\\w+)', line)))
    request = urllib.request.Request(url + '/v1/messages', headers={'Authorization': 'Bearer ' + token})
    print(urllib.request.urlopen(request).status)
finally:
    serve.kill()
";
    let (_sandbox, user) = sandbox().await;
    let mut python = user.program("python3");
    python
        .args(["-c", PROGRAM, env!("CARGO_BIN_EXE_mapier")])
        .env_remove("MAPIER_SERVE_TOKEN");
    assert_eq!(Running::start(&mut python).finish().await.exits(0), [200]);
}

#[tokio::test]
async fn a_port_that_is_taken_is_an_error_that_names_the_option() {
    let (_sandbox, user) = sandbox().await;
    let gateway = Gateway::start(&user, &[]).await;
    let second = user
        .run(&[
            "serve",
            "--listen",
            gateway.url.trim_start_matches("http://"),
        ])
        .await;
    second.says("--listen").exits(1);
}

#[tokio::test]
async fn sigterm_refuses_new_messages_and_still_answers_waits_and_streams() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let Gateway { mut process, url } = Gateway::start(&user, &[]).await;
    let events = request(Method::GET, &format!("{url}/v1/events"))
        .send()
        .await
        .unwrap();
    let stopping = async {
        sandbox.wait_until(|stats| stats.queued == 1).await;
        process.signal("TERM");
        process.note("for 1 under way").await;
        let ready = request(Method::GET, &format!("{url}/readyz"))
            .send()
            .await
            .unwrap();
        assert_eq!(ready.status(), 503);
        let (status, problem) = send(&url, "late", "").await.unwrap();
        assert_eq!((status, &problem["code"]), (503, &json!("stopping")));
        sandbox.settle("a", &Plan::succeed());
    };
    let (waited, ()) = tokio::join!(send(&url, "a", "?wait=80s"), stopping);
    assert_eq!(waited.unwrap().1["verdict"], "done");
    // The stream ends as a whole response, and is not cut.
    events.text().await.unwrap();
    process.finish().await.exits(0);
    assert_eq!(user.run(&["ledger", "list"]).await.exits(0).len(), 1);
}

#[tokio::test]
async fn a_json_log_has_only_json_and_no_secret_or_text() {
    let (sandbox, user) = sandbox().await;
    let gateway = Gateway::start(&user, &["--log-format", "json", "--verbose"]).await;
    send(&gateway.url, "a", "?wait=80s").await.unwrap();
    sandbox.configure(|settings| settings.api_keys = vec!["other".to_owned()]);
    sandbox.drop_streams();
    let finished = gateway.process.finish().await;
    finished.exits(1);
    let lines: Vec<Value> = finished
        .stderr
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .all(|line| line["timestamp"].is_string() && line["level"].is_string())
    );
    assert!(
        lines
            .iter()
            .any(|line| line["path"] == "/v1/messages" && line["status"] == 200)
    );
    let is_the_error = |line: &Value| {
        line["level"] == "ERROR" && line["message"].as_str().unwrap().contains("MAPIER_API_KEY")
    };
    assert!(lines.iter().any(is_the_error));
    for secret in [TOKEN, API_KEY, "A private text"] {
        assert!(!finished.stderr.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn watch_follows_a_message_to_its_verdict() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let gateway = Gateway::start(&user, &[]).await;
    send(&gateway.url, "a", "").await.unwrap();
    user.file("headers.txt", format!("Authorization: Bearer {TOKEN}\n"));
    let url = format!("{}/v1/messages/a", gateway.url);
    let mut watch = user.start(&[
        "watch",
        &url,
        "--version",
        "/revision",
        "-H",
        "@headers.txt",
        "--deadman",
        "1h",
    ]);
    while watch.line().await["data"]["stage"] != "queued" {}
    sandbox.settle("a", &Plan::succeed());
    while watch.line().await["data"]["verdict"] != "done" {}
    watch.signal("INT");
    assert_eq!(watch.finish().await.stderr, "");
}
