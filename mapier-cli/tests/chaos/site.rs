//! The environment of one run: a sandbox, a ledger, and the means to start processes on both.

use std::ffi::OsStr;

use anyhow::Result;
use mapier_commands::{Account, AccountStatus, Entry, Ledger};
use mapier_sandbox::{API_KEY, Listen, Sandbox, Settings};
use tokio::process::Command;

use crate::database::{Database, Kind};
use crate::process::Process;
use crate::wait::until;

pub(crate) struct Site {
    pub(crate) sandbox: Sandbox,
    pub(crate) database: Database,
}

impl Site {
    /// The first process to open the ledger makes it.
    pub(crate) async fn new(kind: Kind, configure: impl FnOnce(&mut Settings)) -> Result<Self> {
        let mut settings = Settings::default();
        settings.seed = fastrand::u64(..);
        configure(&mut settings);
        Ok(Self {
            sandbox: Sandbox::start_with(Listen::default(), settings).await?,
            database: Database::new(kind).await?,
        })
    }

    pub(crate) fn mapier(&self, args: &[&str]) -> Command {
        let mut mapier = self.command(env!("CARGO_BIN_EXE_mapier"));
        mapier.args(args);
        mapier
    }

    /// Starts a `mapier send` of one message, whose key is also its text and its conversation.
    pub(crate) fn send_one(&self, key: &str) -> Result<Process> {
        Process::start(&mut self.mapier(&["send", "--conversation", key, "--key", key, key]))
    }

    pub(crate) fn start_bot(&self) -> Result<Process> {
        Process::start(self.command(std::env::current_exe()?).arg("bot"))
    }

    pub(crate) async fn start_bots(&self, count: usize) -> Result<Vec<Process>> {
        let bots = (0..count).map(|_| self.start_bot());
        let mut bots = bots.collect::<Result<Vec<_>>>()?;
        self.until_running(&mut bots).await?;
        Ok(bots)
    }

    /// Waits until these workers have joined the ledger, and a listener has a lane.
    pub(crate) async fn until_running(&self, workers: &mut [Process]) -> Result<()> {
        self.until_status("the workers", |status| {
            workers.iter_mut().try_for_each(Process::check_is_running)?;
            let is_heard = status.listeners.iter().any(|it| it.has_lane);
            Ok(is_heard && status.workers >= workers.len() as u64)
        })
        .await
    }

    pub(crate) async fn until_status(
        &self,
        what: &str,
        mut condition: impl FnMut(&AccountStatus) -> Result<bool>,
    ) -> Result<()> {
        let account = Account::new(&self.sandbox.url(), API_KEY)?;
        let ledger = self.ledger().await?;
        until(what, async || {
            condition(&ledger.account_status(&account).await?)
        })
        .await
    }

    pub(crate) async fn ledger(&self) -> Result<Ledger> {
        Ok(Ledger::open(&self.database.direct).await?)
    }

    pub(crate) async fn entries(&self) -> Result<Vec<Entry>> {
        let ledger = self.ledger().await?;
        let (mut entries, mut after) = (Vec::new(), None);
        loop {
            let page = ledger.list(after, 1000).await?;
            entries.extend(page.entries);
            after = page.next;
            if after.is_none() {
                return Ok(entries);
            }
        }
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("MAPIER_BASE_URL", self.sandbox.url())
            .env("MAPIER_API_KEY", API_KEY)
            .env("MAPIER_SERVE_TOKEN", "the-token-of-a-test")
            .env("MAPIER_SERVE_LISTEN", "127.0.0.1:0")
            .env("MAPIER_LEDGER", &self.database.location);
        command
    }
}
