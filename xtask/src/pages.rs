//! Compiles the Rust code of the README and of the pages under `docs/`, as documentation tests.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/verdicts.md")]
mod verdicts {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/language-model.md")]
mod language_model {}
