#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod bytes_framer;
mod encode;
mod event;
mod fields;
mod framer;
mod parser;
mod scan;
mod text;

pub use bytes_framer::BytesFramer;
pub use encode::{EncodeError, Frame, encode_comment};
pub use event::{Event, OwnedEvent};
pub use framer::{DEFAULT_MAX_EVENT_SIZE, Events, Framer, Item};
pub use parser::{EventTooLarge, Kind};
