//! The `mapier` command line. The library exists so that [`batch`] can be fuzzed; programs should
//! use `mapier-commands`.

pub mod batch;

mod args;
mod demo;
mod doctor;
mod duration;
mod exit;
mod forward;
mod ledger;
mod listen;
mod logging;
mod metasys;
mod output;
mod request;
mod sandbox;
mod send;
mod sending;
mod serve;
mod settings;
mod stop;
mod tail;
mod time;
mod verdicts;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use args::{Cli, Command};
use exit::Exit;
use output::{Output, note};
use stop::Stop;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let format = match &cli.command {
        Command::Serve(args) => args.log_format,
        _ => logging::Format::Text,
    };
    logging::start(cli.verbose, format);
    let exit = run(cli).unwrap_or_else(|error| {
        note::error(format_args!("{error:#}{}", request::remedy(&error)));
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> anyhow::Result<Exit> {
    // One thread, so that no event has to cross from the thread that reads it to another.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let stop = Stop::new();
        let output = Output::new(cli.json, stop.clone());
        output.drive(Box::pin(dispatch(cli, &output, &stop))).await
    });
    // Do not wait for a thread that is blocked on standard input or output.
    runtime.shutdown_background();
    result
}

async fn dispatch(cli: Cli, output: &Output, stop: &Stop) -> anyhow::Result<Exit> {
    let ledger = &cli.ledger;
    match cli.command {
        Command::Demo => stop.fail_if_stopped(demo::run(output)).await,
        Command::Send(args) => send::run(args, ledger, output, stop).await,
        Command::Serve(args) => serve::run(args, ledger, output, stop).await,
        Command::Listen(args) => listen::run(args, ledger, output, stop).await,
        Command::Ledger(command) => ledger::run(command, ledger, output, stop).await,
        Command::Doctor(args) => {
            stop.fail_if_stopped(doctor::run(args, ledger, output))
                .await
        }
        Command::Tail(args) => stop.ok_if_stopped(tail::run(args, output)).await,
        Command::Watch(args) if args.has_end() => {
            stop.fail_if_stopped(watch::run(args, output)).await
        }
        Command::Watch(args) => stop.ok_if_stopped(watch::run(args, output)).await,
        Command::Metasys(command) => metasys::run(command, output, stop).await,
        Command::Sandbox(args) => stop.ok_if_stopped(sandbox::run(args, output)).await,
        Command::Completions { shell } => {
            output.raw(&args::completions(shell));
            Ok(Exit::Done)
        }
    }
}
