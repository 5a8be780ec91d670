//! A zero-copy, sans-IO framer and encoder for Server-Sent Events.
