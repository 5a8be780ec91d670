#![doc = include_str!("../README.md")]

pub mod dual;
pub mod metasys;

mod dialer;
mod frame;
mod mapier;
mod replay;
mod server;
mod stream;
mod tls;

pub use dialer::Dialer;
pub use frame::Frame;
pub use mapier::{
    API_KEY, CONVERSATION, Command, Control, Ids, Line, Plan, Refusal, Request, Sandbox, Settings,
    Stats,
};
pub use server::{Listen, Server, Socket};
pub use stream::SseStream;

/// Locks a mutex of the sandbox. A test that panicked elsewhere leaves the state usable.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A random UUID. It is not seeded, because a ledger outlives a sandbox and must not see an id twice.
fn uuid() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes())
        .into_uuid()
        .to_string()
}
