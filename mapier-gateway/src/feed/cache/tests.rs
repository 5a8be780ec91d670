use super::*;

/// A chunk of the two frames that follow `after`.
fn chunk(after: u64, bytes: usize) -> Arc<Chunk> {
    Arc::new(Chunk {
        frames: vec![b'x'; bytes].into(),
        starts: vec![(after, 0), (after + 1, 10)],
        through: after + 2,
    })
}

#[test]
fn the_oldest_chunks_make_room_and_a_reader_can_start_inside_one() {
    let (mut cache, now) = (ChunkCache::default(), Instant::now());
    for after in (0..140).step_by(2) {
        cache.insert(now, chunk(after, 8 << 20));
        assert!(cache.bytes <= MAX_BYTES);
    }
    assert!(cache.get(now, 0).is_none() && cache.get(now, 140).is_none());
    let found = cache.get(now, 137).unwrap();
    assert_eq!(found.frames_after(137).unwrap().len(), (8 << 20) - 10);
}

#[test]
fn a_chunk_larger_than_the_cache_is_kept_until_the_next() {
    let (mut cache, now) = (ChunkCache::default(), Instant::now());
    cache.insert(now, chunk(0, MAX_BYTES + 1));
    assert!(cache.get(now, 0).is_some());
    cache.insert(now, chunk(2, 100));
    assert!(cache.get(now, 0).is_none() && cache.bytes < 1000);
}

#[test]
fn a_chunk_whose_entries_may_have_been_erased_is_not_given_out() {
    let (mut cache, now) = (ChunkCache::default(), Instant::now());
    cache.insert(now, chunk(0, 100));
    assert!(cache.get(now + MAX_AGE, 0).is_none());
    cache.insert(now + MAX_AGE, chunk(0, 100));
    assert!(cache.get(now + MAX_AGE, 0).is_some());
}
