//! The commands, and the options that all of them take.

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::settings::LedgerLocation;
use crate::{doctor, ledger, listen, metasys, sandbox, send, serve, tail, watch};

const AFTER_HELP: &str = "\
Examples:
  mapier demo
  mapier send --conversation ID --key order-2481 'Your order is on its way.'

Environment:
  MAPIER_API_KEY   The account's key
  MAPIER_BASE_URL  Another server than https://api.mapier.ai, such as `mapier sandbox`
  MAPIER_ACCOUNT   A name for the account, which keeps its ledger entries across API keys

Exit status: 0 done, 1 error, 2 wrong usage, 3 not done, 4 unknown.";

/// Send iMessages through Mapier with a true verdict for each, and follow any Server-Sent Events
/// stream without losing your place.
#[expect(
    clippy::doc_markdown,
    reason = "clap prints these comments as they are"
)]
#[derive(Debug, Parser)]
#[command(name = "mapier", version, after_help = AFTER_HELP, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    #[command(flatten)]
    pub(crate) ledger: LedgerLocation,

    /// Print JSON lines on a terminal too
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,

    /// Log to standard error; MAPIER_LOG takes a finer filter
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub(crate) verbose: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// See it work on a sandbox that drops connections; needs no account
    #[command(after_help = "Example:\n  mapier demo")]
    Demo,
    /// Send a message, another command or a batch, and wait for the verdict
    Send(send::Args),
    /// Run the HTTP gateway, and send the outbox and detached batches
    Serve(serve::Args),
    /// Print the account's events, and forward them as webhooks
    Listen(listen::Args),
    /// Read the record of what was sent; cancel, resolve, retry or finish commands
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Check the settings, the network, the key and the ledger
    Doctor(doctor::Args),
    /// Print the events of any Server-Sent Events URL or recording
    Tail(tail::Args),
    /// Follow a route that serves both JSON and an event stream
    Watch(watch::Args),
    /// Follow a Metasys building automation server
    #[command(subcommand)]
    Metasys(metasys::Command),
    /// Run the stand-in servers on loopback
    Sandbox(sandbox::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(mapier completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

pub(crate) fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mapier", &mut script);
    script
}
