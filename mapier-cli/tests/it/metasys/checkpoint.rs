//! `mapier metasys watch --checkpoint`.

use std::fs;
use std::time::Duration;

use mapier_sandbox::metasys::{Metasys, Route, Version};
use tokio::time::{sleep, timeout};

use super::{next_value, site, watch};
use crate::run::{LIMIT, Running, User};

fn start(site: &Metasys, user: &User, args: &[&str]) -> Running {
    Running::start(watch(site, user, args).args(["--checkpoint", "place.json"]))
}

fn stored(user: &User) -> String {
    fs::read_to_string(user.home().join("place.json")).unwrap_or_default()
}

/// Runs until the current value of the point `a` is printed and saved.
async fn first_run(site: &Metasys, user: &User) -> Running {
    let mut running = start(site, user, &["a"]);
    running.note("watching a").await;
    let line = running.line().await;
    let saved = async {
        while !stored(user).contains(line["id"].as_str().unwrap()) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(LIMIT, saved).await.unwrap();
    running
}

async fn stop(running: Running) {
    running.signal("TERM");
    assert!(running.finish().await.exits(0).is_empty());
}

#[tokio::test]
async fn a_restart_prints_each_change_once_and_subscribes_to_nothing_again() {
    let (site, user) = site(Version::V6, false).await;
    let mut running = first_run(&site, &user).await;
    site.set_value("a", "presentValue", 1);
    assert_eq!(next_value(&mut running).await, 1);
    stop(running).await;

    site.set_value("a", "presentValue", 2);
    site.set_value("a", "presentValue", 3);
    let mut running = start(&site, &user, &["a"]);
    assert_eq!(next_value(&mut running).await, 2);
    assert_eq!(next_value(&mut running).await, 3);
    assert_eq!(site.count(Route::Attribute), 1);
    assert!(!stored(&user).contains("sandbox-"), "it holds a secret");
}

#[tokio::test]
async fn after_a_kill_and_a_long_absence_the_missed_alarms_are_printed_in_order() {
    let (site, user) = site(Version::V6, false).await;
    let mut running = start(&site, &user, &["--alarms"]);
    running.note("watching alarms").await;
    running.child.kill().await.unwrap();
    site.forget_streams();
    let ids: Vec<_> = (0..250).map(|_| site.raise_alarm()).collect();

    let mut running = start(&site, &user, &["--alarms"]);
    running.note("gap").await;
    for id in ids {
        assert_eq!(running.line().await["id"], id);
    }
    stop(running).await;
}

#[tokio::test]
async fn a_line_that_could_not_be_written_is_printed_by_the_next_run() {
    let (site, user) = site(Version::V6, false).await;
    let mut running = first_run(&site, &user).await;
    running.close_stdout();
    site.set_value("a", "presentValue", 1);
    running.finish().await.exits(0);
    assert_eq!(next_value(&mut start(&site, &user, &["a"])).await, 1);
}

#[tokio::test]
async fn a_line_that_is_stuck_in_a_full_pipe_is_printed_by_the_next_run() {
    let (site, user) = site(Version::V6, false).await;
    let mut running = first_run(&site, &user).await;
    let larger_than_a_pipe = "x".repeat(200_000);
    site.set_value("a", "presentValue", &*larger_than_a_pipe);
    running.note("standard output is not being read").await;
    running.signal("TERM");
    timeout(LIMIT, running.child.wait()).await.unwrap().unwrap();
    let mut running = start(&site, &user, &["a"]);
    assert!(next_value(&mut running).await == larger_than_a_pipe);
}

#[tokio::test]
async fn the_command_line_decides_what_a_resumed_run_watches() {
    let (site, user) = site(Version::V6, false).await;
    stop(first_run(&site, &user).await).await;
    site.set_value("a", "presentValue", 1);
    let mut running = start(&site, &user, &["b"]);
    running.note("no longer watching a:presentValue").await;
    assert_eq!(running.line().await["data"]["item"]["id"], "b");
    assert_eq!(site.subscriptions(), 1);
}

#[tokio::test]
async fn a_file_in_use_a_folder_and_a_missing_folder_are_refused() {
    let (site, user) = site(Version::V6, false).await;
    let _first = first_run(&site, &user).await;
    for (path, words) in [
        ("place.json", "another process is using it"),
        (".", "it is a folder"),
        ("missing/place.json", "its folder is missing"),
    ] {
        let running = Running::start(&mut watch(&site, &user, &["a", "--checkpoint", path]));
        running.finish().await.says(words).exits(1);
    }
    assert_eq!(site.count(Route::Login), 1);
}

#[tokio::test]
async fn a_damaged_or_foreign_file_is_refused_before_the_login_and_left_as_it_is() {
    let (site, user) = site(Version::V6, false).await;
    stop(first_run(&site, &user).await).await;
    let good = stored(&user);
    let other_site = good.replacen("127.0.0.1", "other.example", 1);
    for (content, words) in [
        (&good[..good.len() / 2], "damaged"),
        ("", "damaged"),
        (r#""hunter2""#, "another kind of file"),
        (&good.replace("stream/1", "stream/2"), "a later release"),
        (&other_site, "belongs to the site http://other.example"),
    ] {
        user.file("place.json", content);
        let finished = start(&site, &user, &["a"]).finish().await;
        finished.says("place.json").says(words).exits(1);
        assert!(!finished.stderr.contains("hunter2"));
        assert_eq!(stored(&user), content);
    }
    assert_eq!(site.count(Route::Login), 1);
}
