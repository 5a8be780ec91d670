//! The ledger's two public relations, as applications use them.

mod query;
mod scripts;
mod service;
mod shop;
