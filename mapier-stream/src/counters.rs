//! What the `metrics` feature counts.

pub(crate) const CONNECTS: &str = "mapier_stream_connects_total";
pub(crate) const DROPS: &str = "mapier_stream_drops_total";
#[cfg(feature = "mapier")]
pub(crate) const COPIES_DROPPED: &str = "mapier_stream_copies_dropped_total";
#[cfg(feature = "mapier")]
pub(crate) const GAP_MILLISECONDS: &str = "mapier_stream_gap_milliseconds_total";

#[cfg(feature = "metrics")]
pub(crate) fn add(name: &'static str, amount: u64) {
    metrics::counter!(name).increment(amount);
}

#[cfg(not(feature = "metrics"))]
pub(crate) fn add(_name: &'static str, _amount: u64) {}
