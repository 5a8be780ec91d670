//! The handlers. Their comments and attributes become `/openapi.json`.

pub(crate) mod actions;
pub(crate) mod events;
pub(crate) mod health;
pub(crate) mod list;
pub(crate) mod message;
pub(crate) mod send;

mod wait;
