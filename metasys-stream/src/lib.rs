#![doc = include_str!("../README.md")]

mod activity;
mod api;
mod builder;
mod checkpoint;
mod decode;
mod error;
mod event;
mod machine;
mod retry;
mod session;
mod source;
mod stream;
mod subject;
mod timeouts;
mod tokens;
mod update;

pub use activity::{Activity, ActivityKind, Change, Details};
pub use builder::Builder;
pub use checkpoint::Checkpoint;
pub use decode::decode;
pub use error::{Error, Failure};
pub use event::{Event, Heartbeat, HeartbeatScope, UnknownEvent};
pub use jiff::Timestamp;
pub use mapier_stream::{
    Cause, ConfigError, Connector, ConnectorBuilder, Error as SourceError, Gap, Refusal, Timeout,
    TransportError, TransportErrorKind,
};
pub use stream::MetasysStream;
pub use subject::{Activities, InvalidPoint, Point, Subject, Subscription};
pub use timeouts::Timeouts;
pub use update::{Reading, Update, Value};
