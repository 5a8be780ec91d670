//! The Tokio driver, on the scripted transport and a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mapier_fallback::testing::{ScriptedServer, ScriptedStream, ScriptedTransport, scripted};
use mapier_fallback::{
    Channel, ConfigError, Diagnostic, Fallback, Origin, Piece, PollGate, Status, StopReason,
    Subscription,
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::harness::{Job, Snapshot, completed, default_job, holding, job, ms, pending, reduced};

type Builder<T = ()> = Fallback<ScriptedTransport, Snapshot, String, T>;

fn fallback<T: Send + Sync + 'static>(binding: Job<T>) -> (Builder<T>, ScriptedServer) {
    let (transport, server) = scripted();
    (Fallback::new(binding, transport), server)
}

async fn hydrate(server: &mut ScriptedServer) -> ScriptedStream {
    let stream = server.next_connect().await.accept();
    server.next_poll().await.answer(pending(0).to_string());
    stream
}

async fn hydrated<T: Send + Sync + 'static>(
    binding: Job<T>,
) -> (Subscription<String, T>, ScriptedServer, ScriptedStream) {
    let (fallback, mut server) = fallback(binding);
    let subscription = fallback.subscribe().unwrap();
    let stream = hydrate(&mut server).await;
    idle().await;
    (subscription, server, stream)
}

/// The paused clock moves only once no task can run.
async fn idle() {
    sleep(ms(1)).await;
}

fn push(stream: &ScriptedStream, versions: std::ops::RangeInclusive<u32>) {
    for version in versions {
        stream.event("progress", &version.to_string(), "\"x\"");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gets_the_terminal_event_and_the_stream_is_closed() {
    let (subscription, server, stream) = hydrated(job()).await;
    let handle = subscription.handle();
    let waiter = tokio::spawn(async move { handle.finished().await });
    stream.event("done", "1", "\"result\"");
    assert_eq!(waiter.await.unwrap().unwrap().data(), "result");
    sleep(ms(60_000)).await;
    assert!(stream.is_closed());
    assert_eq!(server.polls_waiting() + server.connects_waiting(), 0);
}

#[tokio::test(start_paused = true)]
async fn late_readers_and_waiters_miss_nothing() {
    let (mut subscription, _server, stream) = hydrated(job()).await;
    push(&stream, 1..=1);
    stream.event("done", "2", "\"result\"");
    assert_eq!(subscription.stopped().await, StopReason::Terminal);
    assert_eq!(subscription.next().await.unwrap().id(), Some("1"));
    assert_eq!(subscription.next().await.unwrap().name(), "done");
    assert_eq!(subscription.next().await, None);
    assert_eq!(subscription.finished().await.unwrap().data(), "result");
    assert_eq!(
        subscription.wait_for("done").await.unwrap().data(),
        "result"
    );
    assert_eq!(
        subscription.wait_for("other").await,
        Err(StopReason::Terminal)
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_ends_the_wait_alone_and_a_stop_fails_it() {
    let (mut subscription, mut server, stream) = hydrated(job()).await;
    assert!(
        timeout(ms(100), subscription.wait_for("step"))
            .await
            .is_err()
    );
    push(&stream, 1..=1);
    stream.event("step", "2", "\"\"");
    assert_eq!(subscription.wait_for("step").await.unwrap().id(), Some("2"));
    server.next_poll().await.reject(403);
    let waited = subscription.wait_for("step").await;
    assert!(matches!(
        waited,
        Err(StopReason::Refused { status: 403, .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn the_state_and_the_status_can_be_watched_to_the_end() {
    let (subscription, _server, stream) = hydrated(reduced(job())).await;
    let (mut state, mut status) = (subscription.watch_state(), subscription.watch_status());
    state.mark_unchanged();
    push(&stream, 1..=1);
    state.changed().await.unwrap();
    assert_eq!(state.borrow_and_update().as_deref(), Some("x"));
    assert_eq!(*status.borrow_and_update(), Status::Live);
    stream.event("done", "2", "\"y\"");
    while state.changed().await.is_ok() {}
    while status.changed().await.is_ok() {}
    assert_eq!(state.borrow().as_deref(), Some("xy"));
    assert_eq!(*status.borrow(), Status::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_handle_keeps_it_running_and_dropping_the_last_cancels_every_request() {
    let (subscription, mut server, stream) = hydrated(job()).await;
    let handle = subscription.handle();
    drop(subscription);
    let started = Instant::now();
    handle.nudge();
    let poll = server.next_poll().await;
    assert_eq!(started.elapsed(), ms(0));
    drop(handle);
    idle().await;
    assert!(stream.is_closed() && poll.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_stop_is_final_even_while_held_events_are_released() {
    let (fallback, mut server) = fallback(job().tune(|policy| policy.hydration_attempts = 1));
    let handle = Arc::new(std::sync::OnceLock::<mapier_fallback::Handle<String>>::new());
    let in_hook = Arc::clone(&handle);
    let mut subscription = fallback
        .on_diagnostic(move |_, diagnostic| {
            if matches!(diagnostic, Diagnostic::PollFailed(_)) {
                in_hook.get().unwrap().stop();
            }
        })
        .subscribe()
        .unwrap();
    handle.set(subscription.handle()).unwrap();
    let stream = server.next_connect().await.accept();
    push(&stream, 1..=2);
    idle().await;
    server.next_poll().await.reject(500);
    idle().await;
    assert_eq!(subscription.status(), Status::Stopped);
    assert_eq!(subscription.stop_reason(), Some(StopReason::Manual));
    assert_eq!(subscription.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_stop_signal_that_came_first_means_no_request() {
    let (builder, server) = fallback(job());
    let subscription = builder.stop_on(async {}).subscribe().unwrap();
    assert_eq!(subscription.stopped().await, StopReason::Manual);
    assert_eq!(server.connects_waiting(), 0);

    let (builder, mut server) = fallback(job());
    let subscription = builder.stop_on(sleep(ms(500))).subscribe().unwrap();
    let stream = hydrate(&mut server).await;
    assert_eq!(subscription.stopped().await, StopReason::Manual);
    assert!(stream.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_diagnostic_hook_that_panics_affects_no_delivery() {
    let (fallback, mut server) = fallback(job().dense());
    let panics = |_: Option<&str>, _| panic!("the test's hook panics on purpose");
    let mut subscription = fallback.on_diagnostic(panics).subscribe().unwrap();
    let stream = hydrate(&mut server).await;
    push(&stream, 3..=3);
    assert_eq!(subscription.next().await.unwrap().id(), Some("3"));
    server.next_poll().await.answer(completed(4).to_string());
    assert_eq!(subscription.stopped().await, StopReason::Terminal);
}

#[tokio::test(start_paused = true)]
async fn a_binding_that_panics_wakes_those_who_wait() {
    let panics = job().version(|_| -> u64 { panic!("the test's binding panics on purpose") });
    let (subscription, ..) = hydrated(panics).await;
    assert_eq!(subscription.finished().await, Err(StopReason::Aborted));
}

#[tokio::test(start_paused = true)]
async fn a_gate_runs_polls_in_turn_and_one_that_stops_leaves_its_queue() {
    let gate = PollGate::new(1);
    let start = || {
        let (fallback, server) = fallback(job().tune(|policy| policy.poll_only = true));
        (
            fallback.poll_gate(gate.clone()).subscribe().unwrap(),
            server,
        )
    };
    let [mut first, mut second, third, mut fourth] = [(); 4].map(|()| start());
    idle().await;
    let poll = first.1.next_poll().await;
    third.0.stop();
    idle().await;
    assert_eq!(second.1.polls_waiting(), 0);
    poll.reject(500);
    let poll = second.1.next_poll().await;
    idle().await;
    assert_eq!(fourth.1.polls_waiting(), 0);
    poll.answer(pending(0).to_string());
    fourth.1.next_poll().await.answer(pending(0).to_string());
    assert_eq!(third.1.polls_waiting(), 0);
}

#[tokio::test(start_paused = true)]
async fn waiting_at_the_gate_is_no_failure_and_spends_no_budget() {
    let (transport, mut server) = scripted();
    let gate = PollGate::new(1);
    let binding = default_job().tune(|policy| {
        (policy.poll_only, policy.max_polls) = (true, Some(1));
    });
    let start = |_| {
        let fallback = Fallback::new(binding.clone(), transport.clone());
        fallback.poll_gate(gate.clone()).subscribe().unwrap()
    };
    let subscriptions: Vec<_> = (0..15).map(start).collect();
    for _ in 0..15 {
        let poll = server.next_poll().await;
        sleep(ms(1000)).await;
        assert!(!poll.is_cancelled() && server.polls_waiting() == 0);
        poll.answer(completed(1).to_string());
    }
    for subscription in subscriptions {
        assert_eq!(subscription.stopped().await, StopReason::Terminal);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_stream_staggers_its_polls_and_keeps_to_the_gate() {
    let (fallback, mut server) = fallback(job().key(|event| event.name().into()));
    let gate = PollGate::new(20).stagger(ms(500));
    let shared = fallback.poll_gate(gate).share().unwrap();
    let keys = (0..50).map(|key| key.to_string());
    let _subscriptions: Vec<_> = keys.map(|key| shared.subscribe(&key)).collect();
    let _stream = server.next_connect().await.accept();
    idle().await;
    assert!(server.polls_waiting() < 20);
    sleep(ms(2000)).await;
    assert_eq!((server.polls_waiting(), server.connects_waiting()), (20, 0));
    assert_eq!(server.next_poll().await.key(), "0");
}

#[tokio::test]
async fn sharing_needs_a_key() {
    assert!(matches!(fallback(job()).0.share(), Err(ConfigError::NoKey)));
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_hangs_holds_no_slot_and_is_dropped_at_a_stop() {
    let gate = PollGate::new(1);
    let running = Arc::new(());
    let in_hook = Arc::downgrade(&running);
    let (builder, mut server) = fallback(job());
    let subscription = builder
        .poll_gate(gate.clone())
        .on_auth_challenge(move |_, _| {
            let running = in_hook.upgrade();
            async move { std::future::pending::<bool>().await && running.is_some() }
        })
        .subscribe()
        .unwrap();
    let _stream = server.next_connect().await.accept();
    server.next_poll().await.reject(401);

    let (other, mut other_server) = fallback(job());
    let _other = other.poll_gate(gate).subscribe().unwrap();
    timeout(ms(10), hydrate(&mut other_server))
        .await
        .map(drop)
        .unwrap();
    assert_eq!(Arc::strong_count(&running), 2);
    subscription.stop();
    idle().await;
    assert_eq!(Arc::strong_count(&running), 1);
}

#[tokio::test(start_paused = true)]
async fn the_hook_hears_the_status_and_the_channel_and_without_one_the_refusal_stands() {
    let calls = Arc::new(AtomicUsize::new(0));
    let in_hook = Arc::clone(&calls);
    let (builder, mut server) = fallback(job());
    let subscription = builder
        .on_auth_challenge(move |status, channel| {
            in_hook.fetch_add(1, Ordering::Relaxed);
            async move { (status, channel) == (401, Channel::Stream) }
        })
        .subscribe()
        .unwrap();
    server.next_connect().await.reject(401);
    let _stream = hydrate(&mut server).await;
    assert_eq!(
        (
            calls.load(Ordering::Relaxed),
            subscription.is_stream_refused()
        ),
        (1, false)
    );

    let (builder, mut server) = fallback(job());
    let subscription = builder.subscribe().unwrap();
    server.next_connect().await.reject(401);
    let poll = server.next_poll().await;
    assert!(subscription.is_stream_refused());
    poll.reject(401);
    assert!(matches!(
        subscription.stopped().await,
        StopReason::Refused { status: 401, .. }
    ));
}

#[tokio::test(start_paused = true)]
async fn unread_events_are_bounded_and_the_reader_is_told_and_repaired() {
    let binding = default_job().tune(|policy| policy.unread_limit = 10);
    let (mut subscription, mut server, stream) = hydrated(binding).await;
    push(&stream, 1..=100);
    sleep(ms(2000)).await;
    let first = subscription.next().await.unwrap();
    assert_eq!((first.id(), first.missed()), (Some("91"), 90));
    for _ in 92..=100 {
        assert_eq!(subscription.next().await.unwrap().missed(), 0);
    }
    let poll = timeout(ms(10), server.next_poll()).await.unwrap();
    poll.answer(holding(100, "all").to_string());
    let repair = subscription.next().await.unwrap();
    assert_eq!(
        (repair.origin(), repair.data().as_str()),
        (Origin::Repair, "all")
    );
}

#[tokio::test(start_paused = true)]
async fn a_burst_waits_for_a_reader_that_keeps_up() {
    let binding = default_job().tune(|policy| policy.unread_limit = 10);
    let (mut subscription, _server, stream) = hydrated(binding).await;
    assert!(timeout(ms(1), subscription.next()).await.is_err());
    push(&stream, 1..=500);
    for version in 1..=500 {
        let event = subscription.next().await.unwrap();
        assert_eq!(event.version(), Some(&version.into()));
        sleep(ms(5)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_reader_holds_up_a_shared_stream_for_one_second_only() {
    let binding = default_job().key(|event| event.name().into());
    let (fallback, mut server) = fallback(binding.tune(|policy| policy.unread_limit = 10));
    let shared = fallback.share().unwrap();
    let (mut stuck, mut other) = (shared.subscribe("progress"), shared.subscribe("other"));
    let stream = hydrate(&mut server).await;
    server.next_poll().await.answer(pending(0).to_string());
    assert!(timeout(ms(1), stuck.next()).await.is_err());
    push(&stream, 1..=500);
    stream.event("other", "1", "\"\"");
    timeout(ms(1010), other.next()).await.unwrap().unwrap();
    assert_eq!(stuck.next().await.unwrap().missed(), 490);
}

#[tokio::test(start_paused = true)]
async fn a_snapshots_events_are_never_cut_by_the_limit() {
    let (fallback, mut server) = fallback(default_job().tune(|policy| policy.unread_limit = 10));
    let mut subscription = fallback.subscribe().unwrap();
    let _stream = server.next_connect().await.accept();
    let snapshot = json!({ "version": 1, "events": vec!["item"; 100] });
    server.next_poll().await.answer(snapshot.to_string());
    sleep(ms(5000)).await;
    for _ in 0..100 {
        assert_eq!(subscription.next().await.unwrap().missed(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_transport_can_hand_over_parsed_frames_and_hints() {
    let (mut subscription, mut server, stream) = hydrated(job()).await;
    let frame = sse_wire::Event::new("\"x\"").with_id("4");
    stream.send(Piece::Frame(frame.into_owned()));
    stream.send(Piece::Retry(ms(700)));
    stream.fail("reset");
    let started = Instant::now();
    assert_eq!(subscription.next().await.unwrap().name(), "message");
    assert_eq!(server.next_connect().await.last_event_id(), Some("4"));
    assert_eq!(started.elapsed(), ms(700));
}

#[tokio::test(start_paused = true)]
async fn a_pause_without_a_limit_outlasts_every_timer_and_loses_nothing() {
    let binding =
        default_job().tune(|policy| (policy.unread_limit, policy.pause_for_reader) = (10, None));
    let (mut subscription, mut server, stream) = hydrated(binding).await;
    assert!(timeout(ms(1), subscription.next()).await.is_err());
    push(&stream, 1..=500);
    sleep(ms(3_600_000)).await;
    assert_eq!(server.polls_waiting() + server.connects_waiting(), 0);
    for version in 1..=500 {
        let event = subscription.next().await.unwrap();
        assert_eq!(event.version(), Some(&version.into()));
    }
    let caught_up = Instant::now();
    server.next_poll().await;
    assert_eq!(caught_up.elapsed(), ms(15_000));
}

#[tokio::test(start_paused = true)]
async fn a_burst_before_the_first_snapshot_waits_in_the_stream() {
    let (fallback, mut server) = fallback(default_job());
    let mut subscription = fallback.subscribe().unwrap();
    let stream = server.next_connect().await.accept();
    let frames = (1..=5000).map(|version| format!("id: {version}\ndata: \"\"\n\n"));
    stream.bytes(frames.collect::<Vec<_>>().concat());
    let poll = server.next_poll().await;
    assert!(timeout(ms(5000), subscription.next()).await.is_err());
    poll.answer(pending(0).to_string());
    for version in 1..=5000 {
        let event = subscription.next().await.unwrap();
        assert_eq!(event.version(), Some(&version.into()));
    }
}

fn push_kilobytes(stream: &ScriptedStream, versions: std::ops::RangeInclusive<u32>) {
    let frame = |version| format!("id: {version}\ndata: \"{}\"\n\n", "x".repeat(1000));
    stream.bytes(versions.map(frame).collect::<Vec<_>>().concat());
}

#[tokio::test(start_paused = true)]
async fn unread_events_are_bounded_in_bytes_and_the_newest_always_fits() {
    for (unread_bytes, missed) in [(4500, 95), (1, 99)] {
        let binding = default_job().tune(|policy| policy.unread_bytes = unread_bytes);
        let (mut subscription, _server, stream) = hydrated(binding).await;
        push_kilobytes(&stream, 1..=100);
        idle().await;
        assert_eq!(subscription.next().await.unwrap().missed(), missed);
    }
}

#[tokio::test(start_paused = true)]
async fn large_events_wait_in_the_stream_for_the_first_snapshot_and_for_the_reader() {
    let decoded = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&decoded);
    let binding = default_job()
        .ignore_if(move |_| counter.fetch_add(1, Ordering::Relaxed) == usize::MAX)
        .tune(|policy| {
            (policy.buffer_bytes, policy.unread_bytes) = (4500, 4500);
            policy.pause_for_reader = None;
        });
    let (fallback, mut server) = fallback(binding);
    let mut subscription = fallback.subscribe().unwrap();
    let stream = server.next_connect().await.accept();
    push_kilobytes(&stream, 1..=8);
    for version in 9..=100 {
        push_kilobytes(&stream, version..=version);
    }
    let poll = server.next_poll().await;
    assert!(timeout(ms(5000), subscription.next()).await.is_err());
    assert_eq!(decoded.load(Ordering::Relaxed), 5);
    poll.answer(pending(0).to_string());
    sleep(ms(60_000)).await;
    assert_eq!(decoded.load(Ordering::Relaxed), 11);
    for version in 1..=100 {
        let event = subscription.next().await.unwrap();
        assert_eq!(event.version(), Some(&version.into()));
    }
}
