use std::time::Duration;

use mapier_sandbox::{CONVERSATION, Ids, Refusal, Sandbox, SseStream};

use crate::client::{Stream, ask_for_stream};

#[tokio::test]
async fn a_cut_delivers_what_came_before_it_and_is_no_orderly_end() {
    let sandbox = Sandbox::start().await.unwrap();
    let (mut old, mut young) = (Stream::open(&sandbox).await, Stream::open(&sandbox).await);
    sandbox.inbound(CONVERSATION, "before");
    assert!(sandbox.drop_stream());
    sandbox.inbound(CONVERSATION, "after");
    assert_eq!(old.data().await["text"], "before");
    assert_eq!(old.block().await, Err("cut"));
    assert_eq!(young.data().await["text"], "before");
    assert_eq!(young.data().await["text"], "after");
}

#[tokio::test]
async fn a_stream_beats_and_ends_in_good_order_at_its_age() {
    let sandbox = Sandbox::start().await.unwrap();
    sandbox.configure(|settings| settings.heartbeat = Some(Duration::from_millis(5)));
    let mut beating = Stream::open(&sandbox).await;
    assert_eq!(beating.block().await.unwrap(), ": ping");

    sandbox.configure(|settings| {
        settings.heartbeat = None;
        settings.max_age = Some(Duration::from_millis(20));
    });
    assert_eq!(Stream::open(&sandbox).await.block().await, Err("ended"));
}

#[tokio::test]
async fn frames_carry_ids_as_the_settings_say() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    for (ids, expected) in [(Ids::All, 4), (Ids::Some, 2), (Ids::None, 0)] {
        sandbox.configure(|settings| settings.ids = ids);
        let mut with_id = 0;
        for _ in 0..4 {
            sandbox.emit("note", "{}");
            with_id += usize::from(stream.block().await.unwrap().starts_with("id: "));
        }
        assert_eq!(with_id, expected);
    }
}

#[tokio::test]
async fn a_stream_over_the_cap_is_refused_until_another_closes() {
    let sandbox = Sandbox::start().await.unwrap();
    sandbox.configure(|settings| settings.max_streams = Some(1));
    sandbox.refuse_next_streams([Refusal::new(404)]);
    assert_eq!(ask_for_stream(&sandbox).await.status(), 404);
    let only = Stream::open(&sandbox).await;
    assert_eq!(ask_for_stream(&sandbox).await.status(), 429);
    drop(only);
    sandbox.wait_until(|stats| stats.streams_open == 0).await;
    Stream::open(&sandbox).await;

    let requests = sandbox.stream_requests();
    let statuses: Vec<_> = requests.iter().filter_map(|r| r.status).collect();
    assert_eq!(statuses, [404, 200, 429, 200]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_waits_for_its_reader_and_loses_nothing() {
    const COUNT: usize = 100_000;
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    let control = sandbox.control();
    let burst = tokio::spawn(async move { control.inbound_burst(COUNT).await });
    for number in 0..COUNT {
        let block = stream.block().await.unwrap();
        assert!(block.ends_with(&format!("\"message {number}\"}}")));
    }
    assert_eq!(burst.await.unwrap().len(), COUNT);
}

#[test]
fn a_reader_that_takes_nothing_is_cut_instead_of_growing_the_backlog() {
    let (stream, _unread) = SseStream::open();
    let megabyte = vec![b'x'; 1 << 20];
    let accepted = (0..100).filter(|_| stream.send_raw(&megabyte)).count();
    assert_eq!(accepted, 65);
    assert!(stream.overflowed() && !stream.is_open());
}

#[tokio::test]
async fn dropping_the_sandbox_closes_its_streams() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    drop(sandbox);
    assert_eq!(stream.block().await, Err("cut"));
}
