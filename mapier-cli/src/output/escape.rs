//! Text to a JSON string.
//!
//! An event's data is often JSON itself, with a quote every few bytes. Library escapers stop at each
//! one, which takes most of `tail`'s time. This one costs the same however many quotes a block has.

#![expect(
    clippy::inline_always,
    reason = "vector code must be inlined to use its caller's instruction set"
)]

use std::io::Write;

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x32};

/// The bytes that are escaped at once.
const BLOCK: usize = 32;

/// Appends `text` to `to` as a JSON string, with its quotes.
pub(super) fn write_string(to: &mut Vec<u8>, text: &str) {
    to.push(b'"');
    dispatch!(Level::new(), simd => write_escaped(simd, to, text.as_bytes()));
    to.push(b'"');
}

#[inline(always)]
fn write_escaped<S: Simd>(simd: S, to: &mut Vec<u8>, text: &[u8]) {
    let (blocks, rest) = text.as_chunks();
    for block in blocks {
        write_block(simd, to, block);
    }
    if !rest.is_empty() {
        // Spaces need no escape, so as many bytes come off the end as were added.
        let mut padded = [b' '; BLOCK];
        padded[..rest.len()].copy_from_slice(rest);
        write_block(simd, to, &padded);
        to.truncate(to.len() - (BLOCK - rest.len()));
    }
}

/// Puts a backslash before every byte, and then removes those that are not needed.
#[inline(always)]
fn write_block<S: Simd>(simd: S, to: &mut Vec<u8>, block: &[u8; BLOCK]) {
    let bytes = u8x32::from_slice(simd, block);
    if bytes.simd_lt(b' ').any_true() {
        return write_bytewise(to, block);
    }
    let backslashes = u8x32::splat(simd, b'\\');
    let pairs = backslashes
        .zip_low(bytes)
        .combine(backslashes.zip_high(bytes));
    let doubled = bytes.zip_low(bytes).combine(bytes.zip_high(bytes));
    let second_of_each_pair = mask8x64::from_bitmask(simd, 0xAAAA_AAAA_AAAA_AAAA);
    let keep = doubled.simd_eq(b'"') | doubled.simd_eq(b'\\') | second_of_each_pair;
    let end = to.len() + keep.to_bitmask().count_ones() as usize;
    to.extend_from_slice(pairs.compress(keep).as_slice());
    to.truncate(end);
}

/// For a block with a control character, whose escape is more than a backslash.
#[inline(never)]
fn write_bytewise(to: &mut Vec<u8>, block: &[u8]) {
    for &byte in block {
        match byte {
            b'"' | b'\\' => to.extend_from_slice(&[b'\\', byte]),
            b'\n' => to.extend_from_slice(br"\n"),
            b'\t' => to.extend_from_slice(br"\t"),
            // Writing to memory cannot fail.
            ..b' ' => _ = write!(to, r"\u{byte:04x}"),
            _ => to.push(byte),
        }
    }
}
