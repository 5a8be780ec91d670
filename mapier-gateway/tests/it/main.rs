//! A real gateway on loopback, between a sandbox and an HTTP client.

mod access;
mod events;
mod health;
mod limits;
mod messages;
mod page;
mod support;
