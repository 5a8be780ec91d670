//! Checks that an encoded frame reads back unchanged, and adds no other event or field.

#![no_main]

#[path = "../../sse-wire/tests/it/round_trip.rs"]
mod round_trip;

libfuzzer_sys::fuzz_target!(|fields: (&str, Option<&str>, &str, &str)| {
    let (name, id, data, comment) = fields;
    round_trip::check(name, id, data, comment);
});
