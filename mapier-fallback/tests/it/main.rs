//! The rules of the fallback, one test each.

mod budgets;
#[cfg(feature = "tokio")]
mod driver;
mod harness;
#[cfg(feature = "http")]
mod http;
mod hydration;
mod model;
mod polling;
mod refusals;
mod repair;
mod replay;
#[cfg(feature = "http")]
mod servers;
mod shared;
mod stream;
mod versions;
