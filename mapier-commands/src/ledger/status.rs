//! The state of a ledger at a glance.

use jiff::Timestamp;

use super::{Ledger, accounts, listeners, outbox, workers};
use crate::coverage;
use crate::database::{Script, Statement, fields};
use crate::entry::AccountRecord;
use crate::listeners::LEASE;
use crate::{Account, Gap, LedgerError};

/// Each count comes from an index.
const COUNTS: &str = "
    SELECT (SELECT count(*) FROM mapier_commands) AS total,
        (SELECT count(*) FROM mapier_commands WHERE verdict IS NULL) AS open,
        (SELECT count(*) FROM mapier_under_way) AS under_way,
        (SELECT count(*) FROM mapier_commands WHERE verdict <> 'done' AND verdict = 'not_done') AS not_done,
        (SELECT count(*) FROM mapier_commands WHERE verdict <> 'done' AND verdict = 'unknown') AS unknown,
        (SELECT count(*) FROM mapier_outbox WHERE problem IS NULL AND NOT cancelled) AS in_outbox,
        (SELECT count(problem) FROM mapier_outbox) AS refused";

/// What a ledger holds, and who works on it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LedgerStatus {
    /// Commands that have not left.
    pub waiting: u64,
    /// Commands that are attempted or queued.
    pub under_way: u64,
    /// Commands that are done.
    pub done: u64,
    /// Commands that are not done.
    pub not_done: u64,
    /// Commands whose verdict is unknown.
    pub unknown: u64,
    /// Rows of `mapier_outbox` that no worker has taken yet. They are not counted above.
    pub in_outbox: u64,
    /// Rows of `mapier_outbox` that cannot be taken. Their column `problem` says why.
    pub refused_in_outbox: u64,
    /// Every account that has used the ledger.
    pub accounts: Vec<AccountStatus>,
}

/// Who works for one account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AccountStatus {
    /// The base URL of its service.
    pub base_url: String,
    /// The account, as `MAPIER_ACCOUNT` would name it.
    pub account: String,
    /// How many clients are running.
    pub workers: u64,
    /// How many of them serve the outbox and detached batches.
    pub serving: u64,
    /// Whether the outbox is bound to this account.
    pub has_outbox: bool,
    /// The workers that keep lanes open for the others.
    pub listeners: Vec<ListenerStatus>,
    /// Why sending is paused, if it is and a worker is running.
    pub paused: Option<String>,
    /// The last time with no lane up. If there is none now, it ends now.
    pub last_gap: Option<Gap>,
}

/// The holder of one of an account's two listener places.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ListenerStatus {
    /// When it took the place.
    pub since: Timestamp,
    /// Whether it has a lane up.
    pub has_lane: bool,
}

impl Ledger {
    /// Counts the entries of all accounts, and says who is working on them.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// let status = ledger.status().await?;
    /// assert_eq!((status.done, status.unknown), (1, 0));
    /// assert_eq!(status.accounts[0].workers, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn status(&self) -> Result<LedgerStatus, LedgerError> {
        let mut script = Script::default();
        let (counts, all) = (
            script.read(Statement::new(COUNTS, [])),
            script.read(accounts::select_all()),
        );
        let mut results = self.database.run(&script).await?;
        let mut status = LedgerStatus::default();
        for mut row in results.take(counts) {
            let [total, open]: [u64; 2] = [row.take("total")?, row.take("open")?];
            (status.under_way, status.not_done) = (row.take("under_way")?, row.take("not_done")?);
            (status.unknown, status.in_outbox) = (row.take("unknown")?, row.take("in_outbox")?);
            status.refused_in_outbox = row.take("refused")?;
            status.waiting = open.saturating_sub(status.under_way);
            status.done = total.saturating_sub(open + status.not_done + status.unknown);
        }
        for account in accounts::decode(results.take(all))? {
            status.accounts.push(self.status_of(&account).await?);
        }
        Ok(status)
    }

    /// Says who is working for one account. Unlike [`status`](Self::status), it counts no entries.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn account_status(&self, account: &Account) -> Result<AccountStatus, LedgerError> {
        let account = accounts::find(&self.database, account).await?;
        self.status_of(&account).await
    }

    async fn status_of(&self, account: &AccountRecord) -> Result<AccountStatus, LedgerError> {
        let mut script = Script::default();
        let running = script.read(Statement::new(
            "SELECT serves_outbox FROM mapier_workers WHERE account = :account AND seen_at > :expired",
            fields! { account: account.id, expired: self.database.now() - LEASE },
        ));
        let places = script.read(listeners::select_places(account.id));
        let spans = script.read(listeners::select_spans(account.id));
        let pace = script.read(workers::select_pace(account.id));
        let binding = script.read(outbox::select_binding());
        let mut results = self.database.run(&script).await?;
        let now = results.now;

        let running = results.decode(running, |mut row| row.take::<bool>("serves_outbox"));
        let places = results.decode(places, listeners::decode_listener);
        let pause = results
            .decode(pace, workers::decode_pace)
            .pop()
            .and_then(|pace| pace.pause.pause);
        let gaps = coverage::find_gaps(&results.decode(spans, listeners::decode_span), now);
        Ok(AccountStatus {
            base_url: account.base_url.clone(),
            account: account.label().to_owned(),
            workers: running.len() as u64,
            serving: running.iter().filter(|serves| **serves).count() as u64,
            has_outbox: results.decode(binding, |mut row| row.take::<i64>("id")) == [account.id],
            listeners: (places.iter().filter(|it| it.is_live(now) && !it.is_leaving))
                .map(|it| ListenerStatus {
                    since: it.since.into(),
                    has_lane: it.has_lane,
                })
                .collect(),
            paused: pause
                .filter(|_| !running.is_empty())
                .map(|pause| pause.cause.to_string()),
            last_gap: gaps.last().copied().map(Into::into),
        })
    }
}
