//! The client against the sandbox's Metasys site, on real sockets.

mod activities;
mod as_stream;
mod decoding;
mod login;
mod resuming;
mod subscribing;
mod support;
mod tls;
