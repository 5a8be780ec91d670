//! The real binary, against servers on loopback.

mod availability;
mod batch;
mod batch_columns;
mod batch_files;
mod batch_pacing;
mod batch_results;
mod batch_summary;
mod detach;
mod doctor;
mod endpoint;
mod forward;
mod gateway;
mod ledger;
mod ledger_locations;
mod limits;
mod listen;
mod metasys;
mod run;
mod sandbox;
mod send;
mod serve;
mod tail;
mod usage;
mod watch;
