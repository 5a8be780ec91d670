//! Logins, refreshes and secrets.

use std::time::Duration;

use mapier_sandbox::metasys::{Fault, Metasys, Quirk, Route, Version};
use metasys_stream::{Error, Event, MetasysStream};

use crate::support::{Rig, builder, until, v6};

const SHORT: Duration = Duration::from_secs(8);

/// Three refreshes take the stream past its first token's expiry.
async fn outlive_a_token_unread(site: mapier_sandbox::metasys::Builder) -> Rig {
    let mut rig = Rig::live(site.token_lifetime(SHORT), 3).await;
    until(|| rig.site.count(Route::Refresh) >= 3).await;
    rig.assert_flowing().await;
    assert_eq!(rig.site.count(Route::Login), 1);
    assert_eq!(rig.site.count(Route::Stream), 1);
    rig
}

#[tokio::test]
async fn a_token_of_8_s_is_refreshed_while_nobody_reads_and_only_the_newest_is_used() {
    let mut rig = outlive_a_token_unread(v6().quirk(Quirk::RefreshRevokes)).await;
    assert_eq!(rig.site.count(Route::Keepalive), 0);
    rig.site.forget_streams();
    rig.assert_flowing().await;
    assert_eq!(rig.site.count(Route::Login), 1);
}

#[tokio::test]
async fn on_v4_and_v5_a_keepalive_follows_each_refresh_and_its_failure_is_ignored() {
    let needed = outlive_a_token_unread(Metasys::builder(Version::V4).quirk(Quirk::NeedsKeepalive));
    let failing = async {
        let mut rig = Rig::live(Metasys::builder(Version::V5).token_lifetime(SHORT), 1).await;
        rig.site
            .script(Route::Keepalive, [404, 401].map(Fault::Status));
        until(|| rig.site.count(Route::Keepalive) >= 3).await;
        rig.assert_flowing().await;
        assert_eq!(rig.site.count(Route::Login), 1);
    };
    tokio::join!(needed, failing);
}

#[tokio::test]
async fn a_tokens_life_is_judged_by_the_servers_clock() {
    let first_refresh = async |offset| {
        let rig = Rig::live(v6().token_lifetime(SHORT).clock_offset(offset), 1).await;
        until(|| rig.site.count(Route::Refresh) > 0).await;
        assert!(rig.site.requests().iter().all(|r| r.status < 300));
    };
    tokio::join!(first_refresh(3600), first_refresh(-3600));
}

#[tokio::test]
async fn a_revoked_token_leads_to_one_login_with_the_position_kept() {
    let mut rig = Rig::live(v6(), 3).await;
    rig.site.revoke_tokens();
    rig.site.drop_connections();
    rig.assert_flowing().await;
    assert_eq!(rig.site.count(Route::Login), 2);
    assert_eq!((rig.subscription_calls(), rig.gaps()), (1, 0));
}

#[tokio::test]
async fn a_call_with_a_revoked_token_is_repeated_after_a_login() {
    let mut rig = Rig::live(v6(), 1).await;
    rig.site.revoke_tokens();
    rig.subscribe(3);
    rig.until_live().await;
    rig.assert_flowing().await;
    assert!(
        !rig.events
            .iter()
            .any(|e| matches!(e, Event::Delayed { .. }))
    );
}

#[tokio::test]
async fn after_a_new_login_the_stream_is_resumed_before_it_can_expire_in_silence() {
    let site = v6().token_lifetime(SHORT).quirk(Quirk::SilentAtExpiry);
    let mut rig = Rig::live(site, 3).await;
    rig.site.revoke_tokens();
    rig.until(|rig| rig.site.count(Route::Refresh) >= 3).await;
    rig.assert_flowing().await;
    assert_eq!((rig.site.count(Route::Stream), rig.gaps()), (2, 0));
}

#[tokio::test]
async fn a_stream_that_ends_with_its_token_is_resumed_after_a_login() {
    let mut rig = Rig::live(v6().token_lifetime(Duration::from_secs(3)), 3).await;
    rig.site.script(Route::Refresh, [Fault::Status(503); 100]);
    rig.until(|rig| rig.site.count(Route::Stream) >= 2).await;
    rig.assert_flowing().await;
    assert_eq!((rig.subscription_calls(), rig.gaps()), (1, 0));
}

#[tokio::test]
async fn a_refused_password_is_reported_and_not_tried_again() {
    let site = v6().start().await.unwrap();
    let wrong = MetasysStream::builder(site.url(), Metasys::USERNAME, "wrong");
    assert!(matches!(wrong.connect().await, Err(Error::PasswordRefused)));
    assert_eq!(site.requests().len(), 1);

    let mut rig = Rig::live(v6(), 1).await;
    rig.site.script(Route::Login, [Fault::Status(401)]);
    rig.site.revoke_tokens();
    rig.site.drop_connections();
    while rig.stream.next().await.is_ok() {}
    assert!(matches!(
        rig.stream.next().await,
        Err(Error::PasswordRefused)
    ));
    assert_eq!(rig.site.count(Route::Login), 2);
}

#[tokio::test]
async fn a_first_login_outlasts_a_hiccup_but_not_a_wrong_url() {
    let site = v6().start().await.unwrap();
    site.script(Route::Login, [Fault::Status(503)]);
    builder(&site).connect().await.unwrap();
    let v5 = site.url().replace("/v6", "/v5/");
    let error = MetasysStream::builder(v5, "a", "b").connect().await;
    assert!(matches!(error, Err(Error::Login(failure)) if failure.status() == Some(404)));
}

#[tokio::test]
async fn a_stream_that_takes_no_token_stops_after_a_few_logins() {
    let site = v6().start().await.unwrap();
    site.script(Route::Stream, [Fault::Status(401); 100]);
    let mut stream = builder(&site).connect().await.unwrap();
    while stream.next().await.is_ok() {}
    assert!(matches!(
        stream.next().await,
        Err(Error::StreamRefused { status: 401, .. })
    ));
    assert!(site.count(Route::Login) <= 6);
}

#[tokio::test]
async fn a_base_url_that_cannot_be_right_is_refused_before_any_request() {
    let site = v6().start().await.unwrap();
    let origin = site.server().url();
    for url in [
        format!("{origin}/api"),
        format!("{origin}/api/v3"),
        format!("{origin}/api/v6?x=1"),
        site.url().replace("//", "//user:hunter2@"),
        site.url().replace("http://", ""),
    ] {
        let error = MetasysStream::builder(url, "a", "b")
            .connect()
            .await
            .unwrap_err();
        assert!(matches!(error, Error::BaseUrl(_)), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
    assert_eq!(site.server().sockets_accepted(), 0);
}

#[tokio::test]
async fn no_secret_is_in_debug_output_a_checkpoint_or_a_url() {
    let rig = Rig::live(v6(), 3).await;
    let targets: Vec<_> = rig.site.requests().into_iter().map(|r| r.target).collect();
    let checkpoint = serde_json::to_string(&rig.stream.checkpoint()).unwrap();
    let shown = format!(
        "{:?} {:?} {checkpoint} {targets:?}",
        builder(&rig.site),
        rig.stream
    );
    assert!(!shown.contains(Metasys::PASSWORD) && !shown.contains("sandbox-token"));
}

#[tokio::test]
async fn dropping_the_stream_ends_its_tasks() {
    let site = v6().start().await.unwrap();
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    let before = tasks();
    let mut stream = builder(&site).connect().await.unwrap();
    stream.subscribe(crate::support::point(0));
    // This also shows that the stream and its futures can move between threads.
    let reading = async move { while !matches!(stream.next().await.unwrap(), Event::Update(_)) {} };
    tokio::spawn(reading).await.unwrap();
    until(|| tasks() == before).await;
}

#[tokio::test]
async fn on_v4_a_token_is_refreshed_within_the_hour_whatever_expiry_it_states() {
    let site = Metasys::builder(Version::V4).token_lifetime(Duration::from_secs(5 * 60 * 60));
    let site = site.start().await.unwrap();
    let _stream = builder(&site).connect().await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(31 * 60)).await;
    tokio::time::resume();
    until(|| site.count(Route::Refresh) == 1).await;
}
