//! The stand-in for Mapier, as a bare HTTP client sees it.

mod client;
mod commands;
mod control_routes;
mod line;
mod streams;
