//! Generated input, checked against the reference parser and the round trip.

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use crate::{
    model::{self, Connection},
    round_trip,
};

/// Bytes that are mostly field names and line ends, so that they occur in every order.
fn body() -> impl Strategy<Value = Vec<u8>> {
    const WORDS: &[&str] = &[
        "\ndata: ",
        "data: ",
        "data:",
        "data",
        "\nevent: ",
        "event:",
        "\nid: ",
        "id",
        "\nretry: ",
        "\n: ",
        ":",
        " ",
        "\n",
        "\n\n",
        "\r",
        "\r\n",
        "\r\n\r\n",
        "42",
        "\u{feff}",
        "é",
        "語",
        "🦀",
    ];
    let word = select(WORDS).prop_map(|word| word.as_bytes().to_vec());
    let run = |lengths: std::ops::Range<usize>| {
        (select(&["z", "語", "\t"][..]), lengths).prop_map(|(unit, len)| unit.repeat(len).into())
    };
    let piece = prop_oneof![
        200 => word,
        10 => select(&b"\0\xEF\xBB\xBF\xF0\x9F\xC3\xFF"[..]).prop_map(|byte| vec![byte]),
        5 => vec(any::<u8>(), 1..4),
        20 => run(1..90),
        2 => run(1000..5000),
    ];
    vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

/// A body with a chunk for each write, as servers send it.
fn flushed() -> impl Strategy<Value = Connection> {
    const FRAMES: &[&str] = &[
        ": hi\n\n",
        ":\n\n",
        ":\ra\n\n",
        ": a\tb\n\n",
        ": a longer heartbeat\n\n",
        ": a longer\nheartbeat\n\n",
        "data: a\n\n",
        "id: 1\n",
        "da",
        "\r",
    ];
    let items = prop_oneof![4 => Just(usize::MAX), 1 => 0..2_usize];
    vec((select(FRAMES), items), 0..12).prop_map(|frames| Connection {
        body: frames.iter().flat_map(|(frame, _)| frame.bytes()).collect(),
        reads: frames
            .iter()
            .map(|(frame, items)| (frame.len(), *items))
            .collect(),
    })
}

fn connection() -> impl Strategy<Value = Connection> {
    let read = (
        prop_oneof![0..5_usize, 0..70_usize, 60..300_usize],
        prop_oneof![6 => Just(usize::MAX), 1 => 0..3_usize],
    );
    let steady = (1..70_usize).prop_map(|len| vec![(len, usize::MAX); 300]);
    (body(), prop_oneof![3 => vec(read, 0..40), 1 => steady])
        .prop_map(|(body, reads)| Connection { body, reads })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_cut_anywhere_frame_as_the_standard_says(
        connections in vec(prop_oneof![4 => connection(), 1 => flushed()], 1..3),
        limit in prop_oneof![Just(usize::MAX), 0..40_usize, 40..400_usize],
    ) {
        model::check_framers(&connections, limit);
    }

    #[test]
    fn whatever_is_encoded_reads_back_as_itself(
        name in "[a: é\0]{0,4}|[a\r\n]{1,3}",
        id in option::of("[1: é]{0,4}|[1\r\n\0]{1,3}"),
        data in "(data: |id: |[a: é\0\r\n]){0,12}",
        comment in "(data: |[a: \r\n]){0,6}",
    ) {
        round_trip::check(&name, id.as_deref(), &data, &comment);
    }
}
