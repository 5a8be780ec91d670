//! The types, held against Mapier's documentation.

mod commands;
mod frames;
