//! What a client may cost the gateway. `docs/gateway.md` states each of these.

use std::time::Duration;

/// Far above any text message, and small enough that every connection may send one at once.
pub(crate) const BODY_BYTES: usize = 256 << 10;
pub(crate) const BODY_TIME: Duration = Duration::from_secs(10);
/// Bounds a request's head, and what a connection holds of a response that is not being read.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;
/// It also ends a connection that is idle between requests.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(5);
/// Connections besides those of streams and waits, which have their own limit.
pub(crate) const CONNECTIONS: usize = 4096;
/// Longer than the wait for a settlement.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);
pub(crate) const LARGEST_PAGE: usize = 1000;
