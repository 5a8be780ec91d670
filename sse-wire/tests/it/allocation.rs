//! How often the framers allocate.

use bytes::Bytes;
use sse_wire::{BytesFramer, Framer};

const EVENTS: usize = 600;

/// Events of every shape: plain, with all fields, on several lines and not ASCII.
fn body() -> Bytes {
    let long = "語".repeat(90);
    format!(
        "data: a\n\n: hi\n\nid: 12\r\nevent: e\r\ndata: {long}\r\n\r\ndata: b\ndata: {long}\n\n"
    )
    .repeat(EVENTS / 3)
    .into()
}

#[track_caller]
fn assert_no_allocation_once_warm(mut count_events: impl FnMut(Vec<Bytes>) -> usize) {
    let body = body();
    for size in [1, 7, 64, 100, 1460, body.len()] {
        let chunks: Vec<_> = body
            .chunks(size)
            .map(|chunk| body.slice_ref(chunk))
            .collect();
        for _warm_up in 0..2 {
            count_events(chunks.clone());
        }
        let memory = allocation_counter::measure(|| assert_eq!(count_events(chunks), EVENTS));
        assert_eq!(memory.count_total, 0, "in chunks of {size}");
    }
}

#[test]
fn a_warm_framer_allocates_nothing() {
    let mut framer = Framer::new();
    assert_no_allocation_once_warm(|chunks| {
        let mut count = 0;
        for chunk in chunks {
            let mut events = framer.feed(&chunk);
            while events.next_event().unwrap().is_some() {
                count += 1;
            }
        }
        count
    });
}

#[test]
fn a_warm_bytes_framer_allocates_nothing() {
    let mut framer = BytesFramer::new();
    assert_no_allocation_once_warm(|chunks| {
        let mut count = 0;
        for chunk in chunks {
            framer.push(chunk);
            while let Some(kind) = framer.advance().unwrap() {
                count += usize::from(kind == sse_wire::Kind::Event);
            }
        }
        count
    });
}

#[test]
fn an_owned_event_is_one_allocation() {
    let event = sse_wire::Event::new("data").with_name("name").with_id("id");
    let memory = allocation_counter::measure(|| assert_eq!(event.into_owned().as_event(), event));
    assert_eq!(memory.count_total, 1);
}

#[test]
fn a_large_owned_event_gets_the_buffer_in_which_it_was_joined() {
    let data = "語".repeat(300_000);
    let body = format!("event: e\ndata: {data}\nid: 7\n");
    let mut framer = Framer::new();
    for _ in 0..3 {
        assert_eq!(crate::read(&mut framer, body.as_bytes().chunks(1460)), []);
        let mut event = None;
        let memory = allocation_counter::measure(|| {
            event = framer.feed(b"\n").next_owned_event().unwrap();
        });
        assert!(memory.bytes_current < 1000, "{memory:?}");
        let event = event.unwrap();
        let expected = sse_wire::Event::new(&data).with_name("e").with_id("7");
        assert!(event == expected.into_owned());
        assert!(event.into_data() == data);
    }
}

#[test]
fn an_owned_event_does_not_keep_a_buffer_that_a_much_larger_one_left() {
    let mut framer = Framer::new();
    let frame = |len| format!("data: {}\n\n", "z".repeat(len));
    crate::read(&mut framer, frame(1_000_000).as_bytes().chunks(1460));
    let mut capacities = Vec::new();
    for chunk in frame(10_000).as_bytes().chunks(1460) {
        let event = framer.feed(chunk).next_owned_event().unwrap();
        capacities.extend(event.map(|event| event.into_data().capacity()));
    }
    assert!(matches!(capacities[..], [..=40_000]), "{capacities:?}");
}
