//! Compiles the README's example as a test.
#![cfg_attr(doctest, doc = include_str!("../../README.md"))]
