//! Writing frames and comments.

use std::time::Duration;

use sse_wire::{EncodeError, Event, Frame, Framer, encode_comment};

use crate::{data, events_of, read};

fn encoded(frame: Frame<'_>) -> Vec<u8> {
    let mut wire = Vec::new();
    frame.encode(&mut wire).unwrap();
    wire
}

#[test]
fn data_cannot_end_its_frame_or_add_a_field() {
    let events = events_of(encoded(
        Frame::new().data(" a\n\nevent: b\r\rid: c\r\n\r\n"),
    ));
    assert_eq!(
        events,
        [Event::new(" a\n\nevent: b\n\nid: c\n\n").into_owned()]
    );
}

#[test]
fn a_comment_cannot_become_an_event() {
    let mut wire = Vec::new();
    encode_comment("a\ndata: b\r\rdata: c\n\n", &mut wire);
    assert_eq!(events_of(wire), []);
}

#[test]
fn a_name_or_id_that_the_wire_cannot_carry_is_refused_before_anything_is_written() {
    let mut wire = Vec::new();
    let frame = Frame::new().id("1").name("n").data("d");
    assert_eq!(
        frame.name("a\rb").encode(&mut wire),
        Err(EncodeError::InvalidName)
    );
    assert_eq!(
        frame.id("1\n").encode(&mut wire),
        Err(EncodeError::InvalidId)
    );
    assert_eq!(
        frame.id("1\0").encode(&mut wire),
        Err(EncodeError::InvalidId)
    );
    assert_eq!(wire, b"");
}

#[test]
fn a_frame_without_data_carries_its_id_and_retry_and_is_no_event() {
    let retry = Duration::from_millis(1500);
    let mut framer = Framer::new();
    assert_eq!(
        read(&mut framer, [encoded(Frame::new().id("3").retry(retry))]),
        []
    );
    assert_eq!(
        (framer.take_retry(), framer.last_event_id()),
        (Some(retry), "3")
    );
}

#[test]
fn empty_data_is_written_as_an_event() {
    assert_eq!(data(&events_of(encoded(Frame::new().data("")))), [""]);
}
