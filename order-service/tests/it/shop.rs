//! A database of its own with a ledger in it, and a sandbox.

use std::time::Duration;

use mapier_commands::{Account, Client, Ledger, Verdict};
use mapier_sandbox::{API_KEY, Sandbox};
use sqlx::PgPool;
use tempfile::TempDir;

pub(crate) struct Shop {
    pub(crate) sandbox: Sandbox,
    /// A URL or a path.
    pub(crate) location: String,
    pub(crate) ledger: Ledger,
    _directory: Option<TempDir>,
}

impl Shop {
    pub(crate) async fn on_postgres() -> Self {
        let url = std::env::var("MAPIER_TEST_POSTGRES_URL");
        let url = url.expect("run this through `cargo xtask test`");
        let schema = format!("shop_{}", mapier_commands::fresh_key().replace('-', ""));
        let server = PgPool::connect(&url).await.unwrap();
        let create = format!("CREATE SCHEMA {schema}");
        sqlx::raw_sql(&create).execute(&server).await.unwrap();
        Self::at(format!("{url}?options=-csearch_path%3D{schema}"), None).await
    }

    pub(crate) async fn on_sqlite() -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("shop.db").display().to_string();
        Self::at(path, Some(directory)).await
    }

    async fn at(location: String, directory: Option<TempDir>) -> Self {
        Self {
            sandbox: Sandbox::start().await.unwrap(),
            ledger: Ledger::open(&location).await.unwrap(),
            location,
            _directory: directory,
        }
    }

    /// What `mapier serve` runs.
    pub(crate) async fn worker(&self) -> Client {
        let account = Account::new(&self.sandbox.url(), API_KEY).unwrap();
        let worker = Client::builder(account, self.ledger.clone()).serve_outbox(true);
        worker.connect().await.unwrap()
    }

    /// Waits until the outbox is empty and every entry is closed. Returns the key of each POST.
    pub(crate) async fn sent(&self) -> Vec<String> {
        until(async || {
            let status = self.ledger.status().await.unwrap();
            status.in_outbox + status.waiting + status.under_way == 0
        })
        .await;
        let entries = self.ledger.list(None, 100).await.unwrap().entries;
        assert!(entries.iter().all(|it| it.verdict() == Some(Verdict::Done)));
        let posts = self.sandbox.command_requests().into_iter();
        posts.filter_map(|post| post.key).collect()
    }
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(100), waiting).await;
    waited.expect("the test waited in vain");
}
