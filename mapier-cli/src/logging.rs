//! The libraries' log, on standard error.

use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

/// The target under which the command's own notes join a log in JSON.
pub(crate) const NOTES: &str = "mapier::notes";

/// The warnings that no event carries, such as that the ledger cannot be written.
const QUIET: &str = "off,mapier=error,mapier_commands::database=warn,mapier_commands::ledger=warn,\
    mapier_commands::worker::outbox=warn,mapier_gateway=warn,mapier_stream::net=warn";
const VERBOSE: &str = "warn,mapier=debug,metasys=debug";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(verbose: bool, format: Format) {
    let default = if verbose { VERBOSE } else { QUIET };
    let filter = EnvFilter::try_from_env("MAPIER_LOG").unwrap_or_else(|_| default.into());
    // No filter hides a note, in either format.
    let notes = format!("{NOTES}=info").parse().expect("it is a directive");
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter.add_directive(notes))
        .with_writer(anstream::stderr)
        .log_internal_errors(false);
    IS_JSON.store(format == Format::Json, Ordering::Relaxed);
    match format {
        Format::Text => log.init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}
