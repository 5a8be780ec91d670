use super::*;

#[test]
fn the_oldest_frames_make_room_and_a_reader_starts_inside_a_chunk() {
    let mut recent = Recent::starting_after(0);
    recent.extend(
        (0..10)
            .map(|index| Chunk {
                frames: vec![b'x'; 1 << 20].into(),
                starts: vec![(2 * index, 0), (2 * index + 1, 10)],
                through: 2 * index + 2,
            })
            .collect(),
    );
    assert!(recent.bytes <= MAX_BYTES);
    assert_eq!((recent.after(0), recent.after(20)), (None, None));
    let (frames, through) = recent.after(17).unwrap();
    assert_eq!((frames.len(), through), ((1 << 20) - 10, 18));
}
