//! `listen` and `send` with default settings, over a span of real time. The module's name sorts
//! first, so that the other tests run while this one waits.

use std::time::Duration;

use futures_util::future::join_all;
use mapier_sandbox::{Ids, Line, Refusal};
use serde_json::json;
use tokio::time::{Instant, interval, sleep};

use crate::batch::{BATCH, write_rows};
use crate::forward::SECRET;
use crate::run::{Running, closed_port, sandbox};

/// The span over which connections are counted.
const TEST_LENGTH: Duration = Duration::from_secs(40);

/// These take real time but nearly no CPU, so they run side by side, as one test.
#[tokio::test]
async fn a_long_run_loses_no_event_repeats_none_and_backs_off() {
    let drops = [Ids::All, Ids::Some, Ids::None]
        .into_iter()
        .flat_map(|ids| [Drops::ByAge, Drops::ByCuts].map(|drops| loses_nothing(ids, drops)));
    tokio::join!(
        join_all(drops),
        backs_off_from_a_server_that_closes_at_once(),
        backs_off_from_a_server_that_allows_one_connection(),
        heeds_retry_after_on_both_lanes(),
        keeps_warning_through_a_long_retry_after(),
        a_forwarder_keeps_warning_too(),
        a_single_send_gives_up_without_a_lane_and_a_batch_waits(),
        reports_no_gap_with_a_slow_heartbeat(),
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Drops {
    ByAge,
    ByCuts,
}

async fn loses_nothing(ids: Ids, drops: Drops) {
    const DROP_EVERY: Duration = Duration::from_secs(10);
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| {
        settings.ids = ids;
        settings.open_delay = Duration::from_millis(300);
        settings.max_age = (drops == Drops::ByAge).then_some(DROP_EVERY);
    });
    let mut listen = user.start(&["listen"]);
    listen.note("Ready").await;

    let emit = async {
        let (started, mut cuts, mut emitted) = (Instant::now(), 1, 0);
        let mut pace = interval(Duration::from_millis(20));
        while started.elapsed() < TEST_LENGTH {
            pace.tick().await;
            // Receipts have no identity of their own, which is the harder case for the merge.
            let name = if emitted % 2 == 0 {
                "message"
            } else {
                "receipt"
            };
            sandbox.emit(
                name,
                &json!({ "externalId": emitted.to_string() }).to_string(),
            );
            emitted += 1;
            if drops == Drops::ByCuts && started.elapsed() > DROP_EVERY * cuts {
                assert!(sandbox.drop_stream());
                cuts += 1;
            }
        }
        sandbox.emit("end", "{}");
        emitted
    };
    let receive = async {
        let mut received: Vec<u32> = Vec::new();
        while let Some(id) = listen.line().await["data"]["externalId"].as_str() {
            received.push(id.parse().unwrap());
        }
        received
    };
    let (emitted, mut received) = tokio::join!(emit, receive);
    received.sort_unstable();
    assert!(
        received.iter().copied().eq(0..emitted),
        "{ids:?}, {drops:?}: {received:?}"
    );
    assert!(sandbox.stats().streams_opened >= 5);
}

async fn backs_off_from_a_server_that_closes_at_once() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.max_age = Some(Duration::ZERO));
    let _listen = user.start(&["listen"]);
    sleep(TEST_LENGTH).await;
    let requests = sandbox.stats().stream_requests;
    assert!((3..=16).contains(&requests), "{requests}");
}

async fn backs_off_from_a_server_that_allows_one_connection() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.max_streams = Some(1));
    let mut listen = user.start(&["listen"]);
    tokio::join!(listen.note("running on one lane"), sleep(TEST_LENGTH));
    let stats = sandbox.stats();
    assert!(
        stats.stream_requests <= 10 && stats.streams_opened == 1,
        "{stats:?}"
    );
}

async fn heeds_retry_after_on_both_lanes() {
    let (sandbox, user) = sandbox().await;
    let mut listen = user.start(&["listen"]);
    listen.note("2 lanes are up").await;
    sandbox.refuse_next_streams([Refusal::new(429).retry_after(9)]);
    sandbox.drop_stream();
    listen.note("429").await;
    sandbox.drop_streams();
    sandbox.wait_until(|stats| stats.streams_open == 2).await;
    let requests = sandbox.stream_requests();
    assert_eq!(requests[2].status, Some(429));
    assert!(requests[3].at >= requests[2].at + Duration::from_secs(9));
}

async fn keeps_warning_through_a_long_retry_after() {
    let (sandbox, user) = sandbox().await;
    sandbox.refuse_next_streams([Refusal::new(429).retry_after(86_400)]);
    let mut listen = user.start(&["listen"]);
    let warning = listen.note("wait 86400s (Retry-After)").await;
    assert!(warning.contains("trying again in 900.0s"), "{warning}");
    listen.note("warning: no lane has been up for 1m").await;
}

async fn a_forwarder_keeps_warning_too() {
    let ((sandbox, user), (_port, receiver)) = (sandbox().await, closed_port());
    sandbox.refuse_next_streams([Refusal::new(429).retry_after(86_400)]);
    let mut command = user.command(&["listen", "--forward-to", &receiver]);
    let mut listen = Running::start(command.env("MAPIER_WEBHOOK_SECRET", SECRET));
    listen.note("warning: no lane has been up for 1m").await;
}

async fn a_single_send_gives_up_without_a_lane_and_a_batch_waits() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.line = Line::Away);
    write_rows(&user, 3, 3);
    let mut batch = user.start(&BATCH);
    batch.note("sending is paused").await;
    let single = user.run(&["send", "--conversation", "c", "Hi"]).await;
    let reason = single.exits(3)[0]["reason"].to_string();
    assert!(reason.contains("did not open in time"), "{reason}");

    sandbox.configure(|settings| settings.line = Line::Online);
    assert_eq!(batch.finish().await.exits(0).len(), 3);
    assert_eq!(sandbox.stats().posts, 3);
}

/// One lane is cut, and the other is silent for over a minute before it shows that it was up.
async fn reports_no_gap_with_a_slow_heartbeat() {
    const HEARTBEAT: Duration = Duration::from_secs(64);
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.heartbeat = Some(HEARTBEAT));
    let mut listen = user.start(&["listen"]);
    listen.note("2 lanes are up").await;
    sleep(Duration::from_secs(10)).await;
    sandbox.streams()[1].cut();
    sleep(HEARTBEAT.saturating_sub(Duration::from_secs(8))).await;
    assert_eq!(sandbox.stats().streams_opened, 3);
    listen.signal("TERM");
    let finished = listen.finish().await;
    assert!(!finished.stderr.contains("warning"), "{finished:?}");
}
