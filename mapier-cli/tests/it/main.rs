//! The real binary, against servers on loopback.

mod batch_files;
mod metasys;
mod run;
mod watch;
