//! `mapier metasys`.

use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Watch,
}

pub(crate) async fn run(_command: Command, _output: &Output) -> anyhow::Result<Exit> {
    anyhow::bail!("not built yet")
}
