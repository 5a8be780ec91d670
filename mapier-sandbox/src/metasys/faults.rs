//! The ways in which a test can make the site differ or fail.

use std::time::Duration;

/// Something that the vendor's documents allow, or leave open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quirk {
    /// The data of `hello` is the bare stream id, not a JSON string.
    BareHello,
    /// The id of `hello` ends at its colon.
    HelloIdWithoutCounter,
    /// Frames run `event`, `data`, `id`, with no space after the colons.
    CompactFrames,
    /// The counter in event ids goes up in threes.
    SkippingCounter,
    /// A resumed stream starts with up to three events that the client already has.
    RepeatsOnResume,
    /// A resumed stream starts with `hello` again, with the same stream id.
    HelloOnResume,
    /// An unknown `Last-Event-ID` gets a new stream instead of a 204.
    NewStreamInsteadOf204,
    /// The stream has no `Content-Type`.
    NoContentType,
    /// The data of `activity.heartbeat` is a time, not an object.
    TextActivityHeartbeat,
    /// Replies to batch and activity subscriptions name no location.
    NoLocation,
    /// A refresh makes the old token invalid.
    RefreshRevokes,
    /// A refresh extends a stream only once `/stream/keepalive` has been called.
    NeedsKeepalive,
    /// At its token's expiry a stream falls silent instead of ending.
    SilentAtExpiry,
}

/// What happens to one request. See [`Metasys::script`](super::Metasys::script).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing: it is served. This lets a later fault hit a later request.
    Pass,
    /// It is answered with this status, and has no effect.
    Status(u16),
    /// It takes effect, and its connection closes with no reply.
    LoseReply,
    /// It takes effect at once, and is answered this much later.
    DelayReply(Duration),
    /// A subscription looks successful, and is not made.
    Ignore,
    /// Every stream's connection breaks, then it is served.
    DropConnections,
    /// Every stream is forgotten, then it is served.
    ForgetStreams,
}
