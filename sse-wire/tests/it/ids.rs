//! Event ids.

use sse_wire::{Event, Framer};

use crate::{events_of, read};

#[test]
fn an_id_is_inherited_until_it_is_replaced_or_cleared() {
    let events = events_of("id: a\ndata\n\ndata\n\nid: b\ndata\n\nid\ndata\n\ndata\n\n");
    let ids: Vec<_> = events
        .iter()
        .map(|event| (event.id(), event.own_id()))
        .collect();
    assert_eq!(
        ids,
        [
            ("a", Some("a")),
            ("a", None),
            ("b", Some("b")),
            ("", Some("")),
            ("", None)
        ]
    );
}

#[test]
fn an_id_with_a_nul_is_ignored() {
    let events = events_of("id: 5\ndata\n\nid: 6\0\ndata\n\nid: 7\nid: \08\ndata: \0\n\n");
    let ids: Vec<_> = events
        .iter()
        .map(|event| (event.id(), event.own_id()))
        .collect();
    assert_eq!(ids, [("5", Some("5")), ("5", None), ("7", Some("7"))]);
}

#[test]
fn a_nul_deep_in_a_long_id_is_found() {
    let body = format!("id: {}\0\ndata\n\n", "7".repeat(10_000));
    for size in [1460, body.len()] {
        let events = read(&mut Framer::new(), body.as_bytes().chunks(size));
        assert_eq!(events, [Event::new("").into_owned()]);
    }
}

#[test]
fn an_id_counts_only_at_its_blank_line_even_without_data() {
    let mut framer = Framer::new();
    read(&mut framer, ["id: 41\n"]);
    assert_eq!(framer.last_event_id(), "");
    assert_eq!(read(&mut framer, ["\n"]), []);
    assert_eq!(framer.last_event_id(), "41");
}

#[test]
fn a_new_connection_keeps_the_last_id_and_nothing_of_the_half_frame() {
    let mut framer = Framer::new();
    read(
        &mut framer,
        ["id: 10\ndata: old\n\nid: 11\nevent: half\ndata: gone\nda"],
    );
    framer.reset();
    assert!(!framer.is_mid_frame());
    let expected = Event::new("new").with_inherited_id("10");
    assert_eq!(
        read(&mut framer, ["data: new\n\n"]),
        [expected.into_owned()]
    );
}

#[test]
fn a_stored_id_is_inherited() {
    let mut framer = Framer::new();
    framer.set_last_event_id("stored");
    let expected = Event::new("x").with_inherited_id("stored");
    assert_eq!(read(&mut framer, ["data: x\n\n"]), [expected.into_owned()]);
}
