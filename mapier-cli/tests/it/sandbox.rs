//! The line of `mapier sandbox`.

use crate::run::{User, closed_port};

#[tokio::test]
async fn an_outage_that_is_scheduled_begins_and_ends() {
    let (_socket, nowhere) = closed_port();
    let host = User::of(nowhere);
    let outage = "sandbox --line-rate 50 --outage away --outage-after 10ms --outage-for 10ms";
    let mut sandbox = host.start(&outage.split(' ').collect::<Vec<_>>());
    let user = User::of(sandbox.line().await["url"].as_str().unwrap());
    sandbox.note("The outage has begun").await;
    sandbox.note("The outage is over").await;
    let sent = user.run(&["send", "--conversation", "c", "Hello"]).await;
    assert_eq!(sent.exits(0)[0]["verdict"], "done");
}

#[tokio::test]
async fn an_outage_from_the_start_meets_the_first_request() {
    let (_socket, nowhere) = closed_port();
    let host = User::of(nowhere);
    let mut sandbox = host.start(&["sandbox", "--outage", "away"]);
    let user = User::of(sandbox.line().await["url"].as_str().unwrap());
    user.start(&["listen"]).note("connector is away").await;
}

#[tokio::test]
async fn a_rate_of_zero_and_a_schedule_with_no_outage_are_wrong_usage() {
    let (_socket, nowhere) = closed_port();
    let host = User::of(nowhere);
    let zero = host.run(&["sandbox", "--line-rate", "0"]).await;
    zero.says("above zero").exits(2);
    let unnamed = host.run(&["sandbox", "--outage-for", "1m"]).await;
    unnamed.says("--outage <KIND>").exits(2);
}
