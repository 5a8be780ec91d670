#![doc = include_str!("../README.md")]
#![no_std]
#![expect(
    clippy::inline_always,
    reason = "the loop over lines must compile to one function, and vector code must inherit its caller's instruction set"
)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod builder;
mod bytes_framer;
mod decoder;
mod encode;
#[cfg(any(feature = "io", feature = "stream"))]
mod error;
mod event;
mod fields;
mod flush;
mod framer;
#[cfg(feature = "json")]
mod json;
mod parser;
#[cfg(feature = "io")]
mod reader;
mod scan;
#[cfg(feature = "stream")]
mod stream;
mod value;

pub use bytes_framer::BytesFramer;
pub use encode::{EncodeError, Frame, encode_comment};
#[cfg(any(feature = "io", feature = "stream"))]
pub use error::ReadError;
pub use event::{Event, OwnedEvent};
pub use framer::{DEFAULT_MAX_EVENT_SIZE, Events, Framer, Item};
pub use parser::{EventTooLarge, Kind};
#[cfg(feature = "io")]
pub use reader::EventReader;
#[cfg(feature = "stream")]
pub use stream::EventStream;
