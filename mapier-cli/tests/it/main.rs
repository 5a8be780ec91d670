//! The real binary, against servers on loopback.

mod batch_files;
mod run;
mod watch;
