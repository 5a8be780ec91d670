//! What a new user meets first: the demo, the sandbox, the help and wrong usage.

use crate::run::{Running, User, closed_port};

#[tokio::test]
async fn the_demo_needs_no_account_and_finds_no_false_verdict() {
    let (_port, url) = closed_port();
    let user = User::of(url);
    let demo = Running::start(user.command(&["demo"]).env_remove("MAPIER_API_KEY"));
    let [summary] = demo.finish().await.exits(0).try_into().unwrap();
    let (two, one) = (&summary["twoLanes"], &summary["oneLane"]);
    assert_eq!(summary["passed"], true);
    assert_eq!([&two["lostMessages"], &two["doubledMessages"]], [0, 0]);
    assert!(two["drops"].as_u64() >= Some(2) && one["lostMessages"].as_u64() > Some(0));
    assert!(!user.home().join("data").exists());
}

#[tokio::test]
async fn the_sandbox_command_serves_sends_and_triggered_messages() {
    let (_port, url) = closed_port();
    let host = User::of(url);
    let mut sandbox = host.start(&["sandbox", "--fail", "100", "--ids", "none"]);
    let user = User::of(sandbox.line().await["url"].as_str().unwrap());
    user.run(&["send", "--conversation", "c", "Hello"])
        .await
        .exits(3);

    let mut listen = user.start(&["listen"]);
    listen.note("Ready").await;
    let made = user.run(&["sandbox", "trigger", "Anybody?"]).await.exits(0);
    let received = listen.line().await;
    assert_eq!(received["data"]["externalId"], made[0]["externalId"]);
    assert_eq!(
        [&received["data"]["text"], &received["id"]],
        ["Anybody?", ""]
    );

    let without_sandbox = host.run(&["sandbox", "trigger"]).await;
    without_sandbox.says("no running sandbox").exits(1);
    sandbox.signal("INT");
    sandbox.finish().await.exits(0);
}

#[tokio::test]
async fn each_help_has_an_example_and_shows_no_secret() {
    let (_port, url) = closed_port();
    let user = User::of(url);
    let commands = "demo,send,listen,tail,watch,metasys watch,doctor,sandbox,sandbox trigger,\
                    ledger,ledger list,ledger show,ledger recover,ledger prune,completions,\
                    serve,ledger status,ledger cancel,ledger resolve,ledger retry,ledger migrate,";
    for command in commands.split(',') {
        let args: Vec<_> = command.split_whitespace().chain(["--help"]).collect();
        let mut help = user.command(&args);
        help.env("MAPIER_LEDGER", "postgres://user:hunter2@127.0.0.1/db");
        let help = Running::start(&mut help).finish().await.stdout;
        assert!(help.contains("Example"), "{command}: {help}");
        assert!(!help.contains("hunter2") && !help.contains(mapier_sandbox::API_KEY));
    }
    let script = user.run(&["completions", "bash"]).await.stdout;
    assert!(script.contains("--forward-to"));
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_prints_no_result() {
    let (_port, url) = closed_port();
    let user = User::of(url);
    for line in [
        "send Hello",
        "send --conversation c",
        "send --conversation c Hello --timeout 30",
        "send --conversation c Hello --timeot",
        "send --conversation c Hello --ledger=",
        "send --batch f --key k",
        "send --conversation c Hello --retry",
        "send --conversation c Hello --rate 30",
        "send --conversation c Hello --detach --name n",
        "ledger cancel",
        "ledger cancel k --batch n",
        "ledger resolve k --as done --note=",
        "ledger list --since yesterday",
        "send --type t",
        "send --type t --body [",
        "listen --lanes 0",
        "listen -H a:b",
        "tail ftp://127.0.0.1/",
        "tail file -d x",
        "sandbox --fail 60 --ambiguous 60",
    ] {
        let args: Vec<_> = line.split(' ').collect();
        assert!(user.run(&args).await.exits(2).is_empty(), "{line}");
    }
}
