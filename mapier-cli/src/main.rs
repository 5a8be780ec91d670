//! The `mapier` command line.

fn main() {}
