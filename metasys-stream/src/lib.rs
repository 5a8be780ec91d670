//! A Metasys event stream that keeps its subscriptions.
