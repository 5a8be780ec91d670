//! The libraries' log, on standard error.

use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

/// The `tracing` target of the command's own messages, when standard error is JSON.
pub(crate) const NOTES: &str = "mapier::notes";

/// Shows only the warnings that the commands do not report themselves, such as a failing ledger.
const DEFAULT_FILTER: &str = "off,mapier=error,mapier_commands::database=warn,mapier_commands::ledger=warn,\
    mapier_commands::worker::outbox=warn,mapier_gateway=warn,mapier_stream::net=warn";
const VERBOSE_FILTER: &str = "warn,mapier=debug,metasys=debug";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(verbose: bool, format: Format) {
    let default = if verbose {
        VERBOSE_FILTER
    } else {
        DEFAULT_FILTER
    };
    let filter = EnvFilter::try_from_env("MAPIER_LOG").unwrap_or_else(|_| default.into());
    // The command's own messages are shown whatever the filter, as they are in text format.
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
