//! Limits on what a client can make the gateway hold or wait for. `docs/gateway.md` states each of these.

use std::time::Duration;

/// Far above any text message, and small enough that every connection may send one at once.
pub(crate) const MAX_BODY_BYTES: usize = 256 << 10;
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds a request's head, and what a connection holds of a response that is not being read.
pub(crate) const MAX_BUFFER_BYTES: usize = 64 << 10;
/// The time for a request's head. It also ends a connection that is idle between requests.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections besides those of streams and waits, which have their own limit.
pub(crate) const MAX_CONNECTIONS: usize = 4096;
/// The largest `?wait=`. It is longer than a client waits for a settlement.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(10 * 60);
pub(crate) const MAX_PAGE_SIZE: usize = 1000;
