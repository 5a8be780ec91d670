//! The size limit, and the memory that it bounds.

use sse_wire::{DEFAULT_MAX_EVENT_SIZE, Event, Framer};

use crate::{data, read};

const LIMIT: usize = 10_000;

fn limited() -> Framer {
    Framer::new().with_max_event_size(LIMIT)
}

/// Feeds `start`, then a thousand limits' worth of `piece`: one error must come early, and memory
/// must stay near the limit.
#[track_caller]
fn assert_endless_input_is_bounded(start: &str, piece: &str) {
    let mut errors = Vec::new();
    let mut framer = limited();
    let memory = allocation_counter::measure(|| {
        read(&mut framer, [start]);
        for fed in (0..1000 * LIMIT).step_by(piece.len()) {
            let mut events = framer.feed(piece.as_bytes());
            while let Err(error) = events.next_event() {
                errors.push((fed < 2 * LIMIT, error.limit));
            }
        }
    });
    assert_eq!(errors, [(true, LIMIT)]);
    assert!(memory.bytes_max < 8 * LIMIT as u64, "{memory:?}");
    assert_eq!(data(&read(&mut framer, ["\n\ndata: next\n\n"])), ["next"]);
}

#[test]
fn an_endless_line_hits_the_limit() {
    for start in ["data: ", "id: ", "event: ", ": ", ""] {
        assert_endless_input_is_bounded(start, &"z".repeat(50));
        assert_endless_input_is_bounded(start, &"z".repeat(1000));
    }
}

#[test]
fn endless_empty_data_lines_hit_the_limit() {
    assert_endless_input_is_bounded("", &"data:\n".repeat(100));
}

#[test]
fn the_limit_is_for_each_event_and_not_for_a_read() {
    let largest = format!("data: {}\n\n", "z".repeat(LIMIT - "data: ".len()));
    assert_eq!(read(&mut limited(), [largest.repeat(5)]).len(), 5);
    assert!(
        limited()
            .feed(largest.replacen('z', "zz", 1).as_bytes())
            .next_event()
            .is_err()
    );
}

#[test]
fn heartbeats_inside_a_frame_never_add_up_to_the_limit() {
    let body = format!("data: a\n{}data: b\n\n", ": beat\n".repeat(LIMIT));
    assert_eq!(data(&read(&mut limited(), [body])), ["a\nb"]);
}

#[test]
fn a_skipped_event_still_moves_the_last_id() {
    let huge = "z".repeat(LIMIT);
    for body in [
        format!("id: 8\ndata: {huge}\n"),
        format!("data: {huge}\nid: 8\n"),
    ] {
        let body = body + "event: huge\ndata: tail\n\ndata: small\n\n";
        let mut framer = limited();
        let mut events = framer.feed(body.as_bytes());
        assert!(events.next_event().is_err());
        assert_eq!(
            events.next_event(),
            Ok(Some(Event::new("small").with_inherited_id("8")))
        );
    }
}

#[test]
fn a_large_event_in_small_reads_arrives_whole_with_few_reallocations() {
    let text = "0123456789abcdef".repeat((8 << 20) / 16);
    let body = format!("data: {text}\n\n");
    let mut events = Vec::new();
    let memory = allocation_counter::measure(|| {
        events = read(&mut Framer::new(), body.as_bytes().chunks(1024));
    });
    assert!(data(&events) == [text]);
    assert!(memory.bytes_total < 8 * body.len() as u64, "{memory:?}");
}

#[test]
fn large_events_in_a_row_share_one_buffer() {
    const SIZE: usize = 1_000_000;
    let body = format!("data: {}\n\n", "z".repeat(SIZE)).repeat(4);
    let mut framer = Framer::new();
    let memory = allocation_counter::measure(|| {
        for chunk in body.as_bytes().chunks(1024) {
            let mut events = framer.feed(chunk);
            while events.next_event().unwrap().is_some() {}
        }
    });
    assert!(
        memory.bytes_current < (SIZE * 3 / 2).try_into().unwrap(),
        "{memory:?}"
    );
}

#[test]
fn the_default_limit_is_sixteen_mebibytes() {
    let error = Framer::new()
        .feed(&vec![b'z'; DEFAULT_MAX_EVENT_SIZE + 1])
        .next_event()
        .unwrap_err();
    assert_eq!(error.limit, 16 * 1024 * 1024);
}

#[test]
fn a_heartbeat_of_invalid_bytes_counts_at_its_decoded_size() {
    let mut framer = sse_wire::Framer::new().with_max_event_size(6);
    assert!(framer.feed(b"\n\n").next_event().unwrap().is_none());
    assert!(framer.feed(b": \xff\xfe\n\n").next_event().is_err());
}
