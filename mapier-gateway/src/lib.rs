#![doc = include_str!("../README.md")]

// Each group of modules uses only those above it.

// Values, and their JSON.
mod activity;
mod json;
mod limits;
mod message;
mod problem;
mod settings;
mod token;

// What one gateway shares among its requests.
mod feed;
mod metrics;
mod socket;
mod watchers;

// The state that holds those parts.
mod state;

// HTTP.
mod extract;
mod openapi;
mod page;
mod router;
mod routes;
mod server;
mod sse;

mod gateway;
mod webhooks;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use gateway::Gateway;
pub use json::EmbeddedJson;
pub use message::VerdictLine;
pub use settings::{InvalidOrigin, Origin, Settings};
pub use token::{InvalidToken, Token};
pub use webhooks::{InvalidWebhookSecret, ReceiverGone, WebhookReport, WebhookSecret, Webhooks};

/// Ignores poisoning, since no lock here guards data that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
