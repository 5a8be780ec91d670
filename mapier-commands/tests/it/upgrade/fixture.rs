//! Restores a dump of format 1, as if the release had written it beside this test's sandbox.

use std::collections::BTreeMap;
use std::time::Duration;

use mapier_commands::{Client, Command, Ledger, Timestamp};
use mapier_sandbox::Plan;
use serde::Deserialize;

use crate::support::{Backend, TestEnv};

/// What the release and its sandbox said about a dump.
#[derive(Deserialize)]
pub(super) struct Fixture {
    base_url: String,
    /// In Unix milliseconds, as every time in a dump is.
    written_at: i64,
    /// By the key under which each command went to Mapier.
    command_ids: BTreeMap<String, String>,
    /// Those of the unsent webhooks, oldest first.
    pub(super) webhook_ids: Vec<String>,
    pub(super) parked_id: String,
    pub(super) leased_id: String,
    pub(super) verdict_id: String,
    #[serde(skip)]
    dump: String,
    #[serde(skip)]
    earlier_posts: usize,
}

impl Fixture {
    /// Makes the ledger, with its last write `age` ago. The sandbox gets the commands that were open.
    pub(super) async fn restore(env: &TestEnv, age: Duration) -> Self {
        let (dump, facts) = if matches!(env.backend, Backend::Sqlite) {
            (include_str!("sqlite.sql"), include_str!("sqlite.json"))
        } else {
            (include_str!("postgres.sql"), include_str!("postgres.json"))
        };
        let mut fixture: Self = serde_json::from_str(facts).unwrap();
        fixture.dump = move_times(dump, fixture.written_at, Timestamp::now() - age)
            .replace(&fixture.base_url, &env.sandbox.url());
        fixture.queue_open_commands(env).await;
        env.sql(&fixture.dump).await;
        fixture
    }

    /// The sandbox makes up new ids for them, which replace those in the dump.
    async fn queue_open_commands(&mut self, env: &TestEnv) {
        let client = Client::connect(env.account(), Ledger::memory());
        let client = client.await.unwrap();
        let retry = self.retry_keys("retry-open")[0].to_owned();
        for key in ["queued", "attempted", &retry] {
            env.sandbox.script([Plan::succeed().hold()]);
            let text = key.split(".retry-").next().unwrap();
            let sent = client.send(key, command(text)).await.unwrap();
            let entry = sent.accepted().await.unwrap();
            let id = entry.command_id().unwrap();
            self.dump = self.dump.replace(self.command_id(key), id);
            self.command_ids.insert(key.to_owned(), id.to_owned());
        }
        client.interrupt(Duration::ZERO).await.unwrap();
        self.earlier_posts = env.sandbox.stats().posts;
    }

    pub(super) fn command_id(&self, key: &str) -> &str {
        &self.command_ids[key]
    }

    /// The keys under which the release retried this one, in the order of the tries.
    pub(super) fn retry_keys(&self, key: &str) -> Vec<&str> {
        let prefix = format!("{key}.retry-");
        let keys = self.command_ids.keys().map(String::as_str);
        let mut keys: Vec<_> = keys.filter(|key| key.starts_with(&prefix)).collect();
        keys.sort_by_key(|key| key.len());
        keys
    }

    /// The data of the inbound message that is parked.
    pub(super) fn parked_message(&self) -> String {
        let row = self.dump.lines().find(|row| row.contains(&self.parked_id));
        let json = row.unwrap().rsplit('\'').nth(1).unwrap();
        let item: serde_json::Value = serde_json::from_str(json).unwrap();
        item["content"]["data"].as_str().unwrap().to_owned()
    }

    /// The key of each POST since the ledger was restored, sorted.
    pub(super) fn posted(&self, env: &TestEnv) -> Vec<String> {
        let posts = env.sandbox.command_requests().into_iter();
        let keys = posts.skip(self.earlier_posts).filter_map(|post| post.key);
        let mut keys: Vec<_> = keys.collect();
        keys.sort();
        keys
    }
}

/// The command that the release sent under this key.
pub(super) fn command(key: &str) -> Command {
    Command::text(format!("to-{key}"), key)
}

/// Takes each number within an hour of `from` for a time.
fn move_times(dump: &str, from: i64, to: Timestamp) -> String {
    let pieces = dump
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    pieces
        .map(|piece| str::from_utf8(piece).unwrap())
        .map(|piece| match piece.parse::<i64>() {
            Ok(time) if time.abs_diff(from) < 3_600_000 => {
                (time - from + to.as_millisecond()).to_string()
            }
            _ => piece.to_owned(),
        })
        .collect()
}
