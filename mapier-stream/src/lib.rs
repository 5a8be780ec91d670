//! A reconnecting event source for any SSE endpoint, and Mapier's response stream.

mod backoff;
mod moment;
mod policy;
mod reconnect;

pub use backoff::{Backoff, Exponential};
pub use moment::Moment;
pub use policy::Policy;
pub use reconnect::{Action, Ending, Phase, Reconnector, Timeout};
