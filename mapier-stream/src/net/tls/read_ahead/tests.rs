use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;

use super::*;

#[tokio::test]
async fn bursts_arrive_whole_and_a_quiet_stream_holds_no_buffer() {
    let (near, mut far) = tokio::io::duplex(1 << 20);
    let mut reader = ReadAhead::new(Box::pin(near));
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [1, 4096, 4097, 200_000, 10] {
        let burst: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
        far.write_all(&burst).await.unwrap();
        let (mut piece, mut received) = ([0; 4096], Vec::new());
        while let Some(length) = reader.read(&mut piece).now_or_never() {
            received.extend_from_slice(&piece[..length.unwrap()]);
        }
        assert!(received == burst && reader.buffer.is_none());
    }
}
