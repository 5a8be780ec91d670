#![doc = include_str!("../README.md")]

mod command;
mod fields;
mod frame;
mod settlement;
mod status;
mod verdict;

pub use command::{Command, InvalidCommand};
pub use frame::{DecodeError, Frame, InboundMessage, RawFrame};
pub use settlement::Settlement;
pub use status::{ErrorCode, Status};
pub use verdict::{RetryAdvice, Verdict};
