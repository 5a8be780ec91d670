//! `EventStream`.

use std::task::Poll;

use futures_executor::block_on;
use futures_util::{FutureExt, StreamExt, stream};
use sse_wire::{EventStream, OwnedEvent, ReadError};

#[test]
fn events_errors_and_a_cut_end_come_in_order() {
    let chunks = [
        Ok("data: 1\n\ndata: ".into()),
        Err("reset"),
        Ok("2\n\ndata: 3\n".into()),
    ];
    let events = EventStream::new(stream::iter(chunks));
    let results: Vec<_> = block_on(
        events
            .map(|event| event.map(OwnedEvent::into_data))
            .collect(),
    );
    assert_eq!(
        results,
        [
            Ok("1".into()),
            Err(ReadError::Source("reset")),
            Ok("2".into()),
            Err(ReadError::Truncated)
        ]
    );
}

#[test]
fn giving_up_a_wait_in_mid_frame_loses_nothing() {
    let mut polls = [Some("id: 4\ndata: ha"), None, Some("lf\n\n")].into_iter();
    let mut events = EventStream::new(stream::poll_fn(|_| match polls.next() {
        Some(Some(chunk)) => Poll::Ready(Some(Ok::<_, ()>(chunk.into()))),
        Some(None) => Poll::Pending,
        None => Poll::Ready(None),
    }));
    assert_eq!(events.next().now_or_never(), None);
    assert_eq!(block_on(events.next()).unwrap().unwrap().data(), "half");
    assert_eq!(block_on(events.next()), None);
    assert_eq!(events.framer_mut().last_event_id(), "4");
}

#[test]
fn short_and_long_chunks_in_any_order_give_the_framers_events() {
    let long = "語".repeat(3000);
    let body =
        format!(": hi\n\nid: 1\ndata: a\n\ndata: b\r\n\r\nevent: e\ndata: {long}\n\n").repeat(20);
    let body = [body.as_bytes(), b"data: \xFF\n\ndata: end\n\n"].concat();
    let expected = crate::read(&mut sse_wire::Framer::new(), [&body]);
    assert_eq!(expected.len(), 62);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        let mut rest = bytes::Bytes::from(body.clone());
        let chunks = std::iter::from_fn(|| {
            let longest = rng.choice([8, 100, 1000, 20_000])?;
            let len = rng.usize(..longest).min(rest.len());
            (!rest.is_empty()).then(|| Ok::<_, ()>(rest.split_to(len)))
        });
        let events = EventStream::new(stream::iter(chunks)).map(Result::unwrap);
        assert!(block_on(events.collect::<Vec<_>>()) == expected);
    }
}
