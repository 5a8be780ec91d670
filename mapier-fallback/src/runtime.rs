//! What the driver needs from its runtime: Tokio, or with the `web` feature on `wasm32`, the browser.
//!
//! Both modules have the same items. Tokio's channels need no runtime, so the driver uses them on both.

#[cfg(all(feature = "web", target_arch = "wasm32"))]
mod browser;
#[cfg(not(all(feature = "web", target_arch = "wasm32")))]
mod native;

#[cfg(all(feature = "web", target_arch = "wasm32"))]
use self::browser as platform;
#[cfg(not(all(feature = "web", target_arch = "wasm32")))]
use self::native as platform;
pub(crate) use self::platform::{
    BoxFuture, BoxStream, Clock, Wakeups, random_seed, sleep, spawn, yield_if_busy,
};
pub use self::platform::{MaybeSend, MaybeSync};

/// `Fn`, for a boxed callback. A trait object can name `Send` but not [`MaybeSend`] beside `Fn`.
pub(crate) trait Callback<A, R>: Fn(A) -> R + MaybeSend + MaybeSync {}
impl<A, R, F: Fn(A) -> R + MaybeSend + MaybeSync> Callback<A, R> for F {}
