//! `mapier metasys watch`.

mod checkpoint;

use mapier_sandbox::Listen;
use mapier_sandbox::metasys::{Fault, Metasys, Route, Version};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::run::{Running, User};

async fn site(version: Version, tls: bool) -> (Metasys, User) {
    let builder = Metasys::builder(version).listen(Listen::default().tls(tls));
    let site = builder.start().await.unwrap();
    let user = User::of(site.server().url());
    (site, user)
}

fn watch(site: &Metasys, user: &User, args: &[&str]) -> Command {
    let mut command = user.command(&["metasys", "watch", "--base-url", &site.url()]);
    command
        .args(args)
        .env("METASYS_USERNAME", Metasys::USERNAME)
        .env("METASYS_PASSWORD", Metasys::PASSWORD);
    command
}

async fn next_value(running: &mut Running) -> Value {
    running.line().await["data"]["item"]["presentValue"].take()
}

#[tokio::test]
async fn each_line_is_one_update_object_on_every_version() {
    for version in [Version::V4, Version::V5, Version::V6Release14, Version::V6] {
        let (site, user) = site(version, false).await;
        site.set_value("a", "presentValue", 21.5);
        site.set_value("b", "units", "unitEnumSet.degC");
        let mut running = Running::start(&mut watch(&site, &user, &["a", "b:units", "a"]));
        for (object, attribute, value) in [
            ("a", "presentValue", json!(21.5)),
            ("b", "units", json!("unitEnumSet.degC")),
        ] {
            let line = running.line().await;
            assert_eq!(line.as_object().unwrap().len(), 3);
            assert_eq!(line["event"], "object.values.update");
            assert!(line["id"].as_str().unwrap().contains(':'));
            assert_eq!(line["data"]["item"]["id"], object);
            assert_eq!(line["data"]["item"][attribute], value);
        }
        site.heartbeat();
        site.notify("b", "units", 1);
        assert_eq!(running.line().await["event"], "object.values.notification");
        running.signal("INT");
        assert!(running.finish().await.exits(0).is_empty());
    }
}

#[tokio::test]
async fn it_goes_on_through_a_drop_a_revoked_token_silence_and_a_lost_stream() {
    let (site, user) = site(Version::V6, false).await;
    let mut running = Running::start(&mut watch(&site, &user, &["a", "--idle-timeout", "1s"]));
    assert_eq!(next_value(&mut running).await, 0);
    running.note("watching a:presentValue").await;
    let troubles: [fn(&Metasys); 4] = [
        Metasys::drop_connections,
        |site| {
            site.revoke_tokens();
            site.drop_connections();
        },
        Metasys::stall_connections,
        Metasys::forget_streams,
    ];
    for (value, trouble) in (1..).zip(troubles) {
        trouble(&site);
        site.set_value("a", "presentValue", value);
        assert_eq!(next_value(&mut running).await, value);
    }
    running.note("gap").await;
    assert_eq!(site.count(Route::Attribute), 2);
}

#[tokio::test]
async fn a_refused_point_is_told_of_and_fails_the_command_only_if_none_is_left() {
    let (site, user) = site(Version::V6, false).await;
    site.refuse("gone", 404);
    let mut running = Running::start(&mut watch(&site, &user, &["gone", "a"]));
    running.note("gone:presentValue is not watched").await;
    assert_eq!(running.line().await["data"]["item"]["id"], "a");

    let alone = Running::start(&mut watch(&site, &user, &["gone"]));
    alone.finish().await.says("objectNotFound").exits(1);
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_an_error_after_one_login_at_most() {
    let (site, user) = site(Version::V6, false).await;
    for password in ["hunter2-wrong", ""] {
        let mut command = watch(&site, &user, &["a", "--verbose"]);
        let finished = Running::start(command.env("METASYS_PASSWORD", password))
            .finish()
            .await;
        finished.says("METASYS_PASSWORD").exits(1);
        assert!(!finished.stderr.contains("hunter2"));
    }
    assert_eq!(site.requests().len(), 1);
}

#[tokio::test]
async fn an_item_reference_or_a_url_without_a_version_is_wrong_usage() {
    let (site, user) = site(Version::V6, false).await;
    let reference = Running::start(&mut watch(&site, &user, &["site:engine/ZN-T"]));
    reference
        .finish()
        .await
        .says("not its item reference")
        .exits(2);

    let mut command = user.command(&["metasys", "watch", "a", "--base-url", &site.server().url()]);
    command.envs([("METASYS_USERNAME", "u"), ("METASYS_PASSWORD", "p")]);
    Running::start(&mut command)
        .finish()
        .await
        .says("/api/vN")
        .exits(2);
}

#[tokio::test]
async fn a_private_site_is_trusted_only_with_its_ca_or_its_certificate() {
    let (site, user) = site(Version::V6, true).await;
    let untrusted = Running::start(&mut watch(&site, &user, &["a"]));
    untrusted.finish().await.says("--pin").exits(1);

    user.file("ca.pem", site.server().ca_pem().unwrap());
    user.file("site.pem", site.server().certificate_pem().unwrap());
    for args in [["a", "--cacert", "ca.pem"], ["a", "--pin", "site.pem"]] {
        let mut running = Running::start(&mut watch(&site, &user, &args));
        assert_eq!(next_value(&mut running).await, 0);
    }
}

#[tokio::test]
async fn alarms_are_printed_in_one_shape_whether_they_come_live_or_after_a_gap() {
    let (site, user) = site(Version::V6, false).await;
    let nothing = Running::start(&mut watch(&site, &user, &[]));
    nothing.finish().await.says("OBJECT").exits(2);

    let mut running = Running::start(&mut watch(&site, &user, &["--alarms"]));
    running.note("watching alarms").await;
    let mut expect = async |event: &str, id: &str, missed: bool| {
        let line = running.line().await;
        assert_eq!(line["event"], event);
        assert_eq!((&line["id"], &line["data"]["id"]), (&json!(id), &json!(id)));
        assert_eq!(line["data"]["alarm"]["message"], "Too warm");
        assert_eq!(line["missed"], missed);
    };
    site.record_audit();
    let first = site.raise_alarm();
    site.acknowledge(&first);
    site.discard(&first);
    for event in ["new", "ack", "discard"] {
        expect(&format!("activity.alarm.{event}"), &first, false).await;
    }
    // The new subscription fails once, so that the alarm is sure to fall into the gap.
    site.script(Route::Activities, [Fault::Status(503)]);
    site.forget_streams();
    expect("activity.alarm.new", &site.raise_alarm(), true).await;
}
