//! The commands, and the options that all of them take.

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::settings::LedgerLocation;
use crate::{doctor, ledger, listen, metasys, sandbox, send, serve, tail, watch};

const AFTER_HELP: &str = "\
Examples:
  mapier demo
  mapier send --conversation ID --key order-2481 'Your order is on its way.'
  mapier tail https://example.com/events

Each message has a key of your choice, and is recorded under it in a database, the ledger, before
it is sent. So a key is never sent twice. Its verdict is done, not done (nothing was sent) or
unknown (it may have been sent).

Environment:
  MAPIER_API_KEY   Your account's API key
  MAPIER_BASE_URL  The server, such as a `mapier sandbox` [default: https://api.mapier.ai]
  MAPIER_ACCOUNT   A name for the account, so that the ledger still knows it with a new API key

Exit status: 0 done, 1 error, 2 wrong usage, 3 not done, 4 unknown.";

/// Send iMessages through Mapier and learn what became of each, or follow any Server-Sent Events
/// stream.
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

    /// Print JSON lines even on a terminal; a pipe always gets them
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,

    /// Log details to standard error; MAPIER_LOG sets a finer filter
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub(crate) verbose: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch it send through a simulated Mapier that drops connections; needs no account
    #[command(after_help = "Example:\n  mapier demo")]
    Demo,
    /// Send a message or a file of messages, and wait for the verdict
    Send(send::Args),
    /// Run an HTTP API for other programs, and send the messages that wait in the ledger
    Serve(serve::Args),
    /// Print inbound messages and other events, and optionally forward them as webhooks
    Listen(listen::Args),
    /// Look up what was sent; cancel, resolve or retry messages
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Check the settings, the network, the API key and the ledger
    Doctor(doctor::Args),
    /// Print the events of any Server-Sent Events URL or recording
    Tail(tail::Args),
    /// Follow a resource by its event stream, and poll it when the stream fails
    Watch(watch::Args),
    /// Follow a Metasys building automation server
    #[command(subcommand)]
    Metasys(metasys::Command),
    /// Run a simulated Mapier on this machine, to try things without an account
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
