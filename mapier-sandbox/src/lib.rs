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
