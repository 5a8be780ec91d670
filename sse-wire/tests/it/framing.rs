//! Lines, fields, comments and the ends of chunks.

use std::time::Duration;

use sse_wire::{BytesFramer, Event, Framer, Item, Kind, OwnedEvent};

use crate::{data, events_of, read};

#[test]
fn a_crlf_that_a_read_has_cut_is_one_line_end() {
    assert_eq!(
        data(&events_of("data: up\r\ndata: down\r\n\r\n")),
        ["up\ndown"]
    );
}

#[test]
fn a_final_cr_does_not_wait_for_a_line_feed() {
    assert_eq!(
        data(&events_of("event: e\r\ndata: one\n\ndata: two\r\r")),
        ["one", "two"]
    );
}

#[test]
fn the_first_colon_splits_and_only_one_space_after_it_goes() {
    let events = events_of("data:tight\n\ndata:   wide \n\ndata:\tk:v\n\ndata : no\n\n");
    assert_eq!(data(&events), ["tight", "  wide ", "\tk:v"]);
}

#[test]
fn comments_and_spare_blank_lines_make_no_event() {
    assert_eq!(
        data(&events_of("\nid: 9\ndata: only\n\n: beat\n\n\n:\n\r\n")),
        ["only"]
    );
}

#[test]
fn empty_data_is_still_data() {
    let events = events_of("data\n\ndata: \ndata:\n\ndata: p\ndata\ndata: q\n\n");
    assert_eq!(data(&events), ["", "\n", "p\n\nq"]);
}

#[test]
fn a_name_lasts_for_one_frame() {
    let events = events_of(
        "event: add\ndata: 1\n\ndata: 2\n\nevent: lost\n\ndata: 3\n\nevent: a\nevent:\ndata: 4\n\n",
    );
    let names: Vec<_> = events.iter().map(OwnedEvent::name).collect();
    assert_eq!(names, ["add", "message", "message", "message"]);
}

#[test]
fn unknown_fields_and_malformed_retries_are_ignored() {
    let input =
        "colour: red\nnoise\nDATA: no\nretry: -3\nretry: +8\nretry: 2.5\nretry:\ndata: ok\n\n";
    let mut framer = Framer::new();
    assert_eq!(data(&read(&mut framer, [input])), ["ok"]);
    assert_eq!(framer.take_retry(), None);
}

#[test]
fn the_latest_retry_counts_at_once_and_is_given_once() {
    let mut framer = Framer::new();
    read(&mut framer, ["retry: 10\nretry: 0250\nretry: soon\n"]);
    assert_eq!(framer.take_retry(), Some(Duration::from_millis(250)));
    assert_eq!(framer.take_retry(), None);
}

#[test]
fn an_enormous_retry_does_not_wrap() {
    let mut framer = Framer::new();
    read(&mut framer, ["retry: 18446744073709551617\n"]);
    assert_eq!(framer.take_retry(), Some(Duration::from_millis(u64::MAX)));
}

#[test]
fn every_event_of_one_large_chunk_comes_out_in_order() {
    let numbers: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
    let chunk = format!("data: {}\n\n", numbers.join("\n\ndata: "));
    assert_eq!(data(&read(&mut Framer::new(), [chunk])), numbers);
}

#[test]
fn a_comment_is_given_as_soon_as_its_line_ends() {
    let mut framer = Framer::new();
    let mut events = framer.feed(b"data: x\n:  hi\n");
    assert_eq!(events.next_item(), Ok(Some(Item::Comment(" hi"))));
    assert_eq!(events.next_item(), Ok(None));
    drop(events);
    assert_eq!(
        framer.feed(b"\n").next_item(),
        Ok(Some(Item::Event(Event::new("x"))))
    );
}

#[test]
fn a_heartbeat_in_a_chunk_of_its_own_is_given_even_after_a_drop() {
    let mut framer = Framer::new();
    read(&mut framer, ["data: x\n\n"]);
    assert_eq!(
        framer.feed(b": one\n\n").next_item(),
        Ok(Some(Item::Comment("one")))
    );
    read(&mut framer, [""]);
    drop(framer.feed(b": two\n\n"));
    assert_eq!(framer.feed(b"").next_item(), Ok(Some(Item::Comment("two"))));
}

#[test]
fn dropping_the_events_early_loses_none() {
    let mut framer = Framer::new();
    let mut events = framer.feed(b"data: 1\n\ndata: 2\n\ndata: 3");
    assert_eq!(events.next_event(), Ok(Some(Event::new("1"))));
    drop(events);
    drop(framer.feed(b"3\n\n"));
    assert_eq!(data(&read(&mut framer, [""])), ["2", "33"]);
}

#[test]
fn an_event_inside_one_chunk_is_not_copied() {
    let chunk = bytes::Bytes::from_static(b"id: 1\nevent: e\ndata: here\n\n");
    let is_in_chunk = |event: Event<'_>| {
        [event.name(), event.id(), event.data()]
            .iter()
            .all(|field| chunk.as_ptr_range().contains(&field.as_ptr()))
    };
    assert!(is_in_chunk(
        Framer::new().feed(&chunk).next_event().unwrap().unwrap()
    ));

    let mut framer = BytesFramer::new();
    framer.push(chunk.clone());
    assert_eq!(framer.advance(), Ok(Some(Kind::Event)));
    assert!(is_in_chunk(framer.event()));
}

#[test]
fn a_chunk_is_dropped_once_it_is_read() {
    let chunk = bytes::Bytes::from(b"id: 1\ndata: a\n\ndata: b\n".to_vec());
    let mut framer = BytesFramer::new();
    framer.push(chunk.clone());
    while framer.advance().unwrap().is_some() {}
    assert!(chunk.is_unique());
}

#[test]
fn a_body_that_ends_inside_a_frame_can_be_told_from_a_whole_one() {
    let is_cut = |body: &[u8]| {
        let mut framer = Framer::new();
        read(&mut framer, [body]);
        framer.is_mid_frame()
    };
    for cut in [
        &b"data: a"[..],
        b"data: a\n",
        b"data: a\r\n",
        b"event: e\n",
        b"id: 1\n",
        b"\xC3",
    ] {
        assert!(is_cut(cut), "{}", cut.escape_ascii());
    }
    for whole in [
        &b""[..],
        b"data: a\n\n",
        b"data: a\r\r",
        b": bye\n",
        b"\xEF\xBB\xBF",
    ] {
        assert!(!is_cut(whole), "{}", whole.escape_ascii());
    }
}

#[test]
fn stray_text_is_what_follows_the_last_event_however_the_input_is_cut() {
    let long = "é".repeat(20_000);
    for (body, stray) in [
        ("{\"error\":1}", "{\"error\":1}"),
        ("data: a\n\n{\n \"e\": 1\n}\n\n", "{\n \"e\": 1\n}"),
        ("old\n\ndata: a\n\n: ping\nnew\n\nnewer", "new\nnewer"),
        ("foo: bar\ndata: a\n\n", ""),
        ("data: a\n\nid: 1\ndat", ""),
        (&format!("{long}\n{long}\n"), &long[..16 * 1024]),
    ] {
        for size in [1, 7, 100, usize::MAX] {
            let mut framer = sse_wire::Framer::new();
            for chunk in body.as_bytes().chunks(size) {
                let mut events = framer.feed(chunk);
                while events.next_event().unwrap().is_some() {}
            }
            assert_eq!(framer.stray_text(), stray, "in chunks of {size}");
            framer.reset();
            assert_eq!(framer.stray_text(), "");
        }
    }
}
