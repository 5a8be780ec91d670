//! Checks that any bytes, however they are cut and read, give the events of the reference parser.
//!
//! An input is a header, then the bodies of up to two connections, separated by the byte 0x01.

#![no_main]

#[path = "../../sse-wire/tests/it/model.rs"]
mod model;

use model::Connection;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[limit, stretch, pace, ref lengths @ ..], bodies)) = input.split_first_chunk::<8>()
    else {
        return;
    };
    let connections: Vec<_> = bodies
        .splitn(2, |&byte| byte == 1)
        .map(|body| {
            let body = stretched(body, stretch);
            // Each bit of `pace` stands for a chunk of which only one item is read.
            let items = (0..8).map(|bit| if pace >> bit & 1 == 1 { 1 } else { usize::MAX });
            let lengths = lengths.iter().map(|&len| usize::from(len));
            let reads = lengths
                .cycle()
                .zip(items.cycle())
                .take(body.len().min(100))
                .collect();
            Connection { body, reads }
        })
        .collect();
    model::check_framers(
        &connections,
        if limit < 128 {
            limit.into()
        } else {
            usize::MAX
        },
    );
});

/// Turns the first `~` into a long run, so that short inputs reach the framer's larger buffers.
fn stretched(body: &[u8], stretch: u8) -> Vec<u8> {
    let parts: Vec<_> = body.splitn(2, |&byte| byte == b'~').collect();
    parts.join(&vec![b'z'; 33 * usize::from(stretch)][..])
}
