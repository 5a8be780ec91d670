//! Bytes to text.

use alloc::{string::String, vec::Vec};

#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    held: Vec<u8>,
    started: bool,
}

impl Decoder {
    pub(crate) fn decode(&mut self, chunk: &[u8], out: &mut String) {
        self.held.extend_from_slice(chunk);
        let cut = self
            .held
            .utf8_chunks()
            .last()
            .map_or(0, |last| last.invalid().len());
        let whole = self.held.len() - cut;
        if whole > 0 {
            let text = String::from_utf8_lossy(&self.held[..whole]);
            out.push_str(
                text.strip_prefix('\u{feff}')
                    .filter(|_| !self.started)
                    .unwrap_or(&text),
            );
            self.started = true;
            self.held.drain(..whole);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}
