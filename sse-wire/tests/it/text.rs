//! UTF-8 and the byte order mark.

use sse_wire::Framer;

use crate::{data, events_of, read};

#[test]
fn a_character_that_a_read_has_cut_stays_whole() {
    // Long enough that both sides of a cut are decoded in place as well as joined.
    for text in ["🦀".to_owned(), "é語🦀".repeat(20)] {
        assert_eq!(data(&events_of(format!("data: {text}\n\n"))), [text]);
    }
}

#[test]
fn only_the_byte_order_mark_that_opens_each_connection_is_removed() {
    let body = "\u{feff}data: first\n\ndata: \u{feff}second\n\n\u{feff}data: unknown field\n\n";
    assert_eq!(data(&events_of(body)), ["first", "\u{feff}second"]);
    assert_eq!(events_of("\u{feff}\u{feff}data: unknown field\n\n"), []);

    let mut framer = Framer::new();
    for _connection in 0..2 {
        let events = read(&mut framer, body.as_bytes().chunks(2));
        assert_eq!(data(&events), ["first", "\u{feff}second"]);
        framer.reset();
    }
}

#[test]
fn only_cr_and_lf_end_a_line() {
    let text = "1\u{2028}2\u{2029}3\u{85}4\u{b}5\u{c}6\t7\08";
    assert_eq!(data(&events_of(format!("data: {text}\n\n"))), [text]);
}

#[test]
fn an_invalid_sequence_becomes_one_replacement_and_the_stream_goes_on() {
    let events =
        events_of(b"data: x\xFEy\n\ndata: \xF0\x9F\xA6\n\ndata: \xED\xA0\x80\n\ndata: z\n\n");
    assert_eq!(
        data(&events),
        ["x\u{fffd}y", "\u{fffd}", "\u{fffd}\u{fffd}\u{fffd}", "z"]
    );
}
