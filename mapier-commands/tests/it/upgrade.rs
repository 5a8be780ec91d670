//! Ledgers that release 0.1.0 wrote, in format 1. Each entry's text is its key.

mod fixture;

use std::time::Duration;

use futures_util::future::join_all;
use mapier_commands::{
    Account, Client, Command, Delivery, Entry, Error, Ledger, Opened, Reason, Stage, Subscription,
    Verdict,
};
use mapier_sandbox::Plan;

use self::fixture::{Fixture, command};
use crate::support::{DAY, SHORT, TestEnv, closed, ready, settle};

on_every_database!(shared:
    every_entry_comes_through_with_its_verdict_and_its_tries,
    a_rerun_finishes_what_was_open_and_sends_nothing_twice,
    a_rerun_after_mapier_has_forgotten_its_keys_sends_only_what_never_left,
    the_key_of_a_retry_still_answers_and_sends_nothing,
    a_retry_goes_under_a_key_that_the_release_has_not_used,
    a_named_account_is_found_by_its_name_under_a_new_api_key,
    stored_events_come_through_with_their_ids,
    subscriptions_go_on_storing_before_their_readers_are_back,
    of_several_that_open_it_at_once_one_upgrades_it,
    of_several_that_find_no_ledger_at_once_one_makes_it,
    a_damaged_entry_is_never_a_free_key,
    a_damaged_retry_makes_its_key_unknown,
    a_retry_whose_first_try_is_missing_keeps_its_key,
    an_upgrade_that_fails_leaves_format_1_whole,
);

const WEBHOOKS: &str = "http://127.0.0.1:3000/hook";

/// The key, its stage, its verdict and its tries, in the order of recording.
const ENTRIES: [(&str, Stage, Option<Verdict>, u32); 15] = [
    ("of-shop", Stage::Closed, Some(Verdict::Done), 1),
    ("pruned", Stage::Closed, Some(Verdict::Done), 1),
    ("done", Stage::Closed, Some(Verdict::Done), 1),
    ("größe/1#2", Stage::Closed, Some(Verdict::Done), 1),
    ("expired", Stage::Closed, Some(Verdict::NotDone), 1),
    ("ambiguous", Stage::Closed, Some(Verdict::Unknown), 1),
    ("refused", Stage::Closed, Some(Verdict::NotDone), 1),
    ("retried", Stage::Closed, Some(Verdict::Done), 2),
    ("retried-twice", Stage::Closed, Some(Verdict::Done), 3),
    ("done-late", Stage::Closed, Some(Verdict::Done), 2),
    ("retry-open", Stage::Queued, None, 2),
    ("in-feed", Stage::Closed, Some(Verdict::Done), 1),
    ("queued", Stage::Queued, None, 1),
    ("attempted", Stage::Attempted, None, 1),
    ("waiting", Stage::Recorded, None, 1),
];

async fn every_entry_comes_through_with_its_verdict_and_its_tries(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    let ledger = Ledger::open(&env.location).await.unwrap();
    assert_eq!(ledger.opened(), Opened::Upgraded);
    let entries = assert_whole(&ledger).await;

    let entry = |key| entries.iter().find(|entry| entry.key() == key).unwrap();
    for key in ["pruned", "done", "expired", "done-late", "queued"] {
        assert_eq!(entry(key).command_id(), Some(fixture.command_id(key)));
    }
    let status = |key| {
        entry(key)
            .settlement()
            .unwrap()
            .status()
            .as_str()
            .to_owned()
    };
    assert_eq!(status("expired"), "expired");
    assert_eq!(status("retried-twice"), "succeeded");
    assert_eq!(entry("pruned").reason(), Some(&Reason::Pruned));
    assert!(matches!(
        entry("refused").reason(),
        Some(Reason::Refused { status: 422, .. })
    ));
    assert_eq!(entry("done").conversation_id(), Some("to-done"));
    assert_eq!(entry("of-shop").account(), "shop");
    assert_eq!(
        env
            .sql("SELECT key, tries FROM mapier_messages WHERE conversation = 'to-retried' AND verdict = 'done'")
            .await,
        ["retried|2"]
    );
}

async fn a_rerun_finishes_what_was_open_and_sends_nothing_twice(env: TestEnv) {
    let fixture = Fixture::restore(&env, Duration::ZERO).await;
    let client = env.client().await;
    for key in ["queued", fixture.retry_keys("retry-open")[0]] {
        assert!(env.sandbox.settle(key, &Plan::succeed()));
    }
    // The sandbox never settles "attempted": its frame came before the kill, and is in the ledger.
    for (key, verdict) in rerun(&client).await {
        let expected = match key {
            "expired" => Verdict::NotDone,
            "ambiguous" => Verdict::Unknown,
            _ => Verdict::Done,
        };
        assert_eq!(verdict, expected, "{key}");
    }
    assert_eq!(fixture.posted(&env), ["attempted", "refused", "waiting"]);
    assert_eq!(env.sandbox.stats().adopted, 1);
}

async fn a_rerun_after_mapier_has_forgotten_its_keys_sends_only_what_never_left(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    env.sandbox.forget_keys();
    let client = ready(env.builder().await.recover(false)).await;
    for (key, verdict) in rerun(&client).await {
        let is_lost = ["ambiguous", "retry-open", "queued", "attempted"].contains(&key);
        assert_eq!(verdict == Verdict::Unknown, is_lost, "{key}");
    }
    assert_eq!(fixture.posted(&env), ["refused", "waiting"]);
}

async fn the_key_of_a_retry_still_answers_and_sends_nothing(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    let client = ready(env.builder().await.recover(false)).await;
    for key in ["retried", "retried-twice", "done-late"] {
        for derived in fixture.retry_keys(key) {
            let entry = client.entry(derived).await.unwrap().unwrap();
            assert_eq!((entry.key(), entry.verdict()), (key, Some(Verdict::Done)));
            let sent = client.send(derived, command(key)).await.unwrap();
            assert_eq!(sent.settled().await.unwrap().verdict(), Verdict::Done);
            match client.retry(derived, command(key)).await {
                Ok(retry) => assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Done),
                Err(error) => assert!(matches!(error, Error::RetryRefused { .. }), "{error}"),
            }
        }
    }
    assert_eq!(fixture.retry_keys("retried-twice").len(), 2);
    assert_eq!(fixture.posted(&env), [""; 0]);
}

async fn a_retry_goes_under_a_key_that_the_release_has_not_used(env: TestEnv) {
    let fixture = Fixture::restore(&env, Duration::ZERO).await;
    let client = env.client().await;
    let used = fixture.retry_keys("retry-open")[0];
    env.sandbox.settle(used, &Plan::settle("expired"));
    closed(&client, "retry-open").await;

    let retry = client.retry("retry-open", command("retry-open")).await;
    let outcome = retry.unwrap().settled().await.unwrap();
    assert_eq!((outcome.verdict(), outcome.tries()), (Verdict::Done, 3));
    let posted = fixture.posted(&env);
    assert!(!posted.iter().any(|key| key == used || key == "retry-open"));
}

async fn a_named_account_is_found_by_its_name_under_a_new_api_key(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    env.sandbox.configure(|settings| settings.api_keys.clear());
    let shop = Account::new(&env.sandbox.url(), "a-new-key").unwrap();
    let shop = ready(Client::builder(shop.with_name("shop"), env.ledger().await)).await;
    let sent = shop.send("of-shop", command("of-shop")).await.unwrap();
    assert_eq!(sent.settled().await.unwrap().verdict(), Verdict::Done);
    assert!(shop.entry("done").await.unwrap().is_none());
    assert_eq!(fixture.posted(&env), [""; 0]);
}

async fn stored_events_come_through_with_their_ids(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    let client = ready(env.builder().await.recover(false)).await;

    let webhooks = Subscription::events(WEBHOOKS).only(["message"]);
    let mut webhooks = client.subscribe(&webhooks).await.unwrap();
    let unsent = webhooks.next_batch(10).await.unwrap();
    let ids: Vec<_> = unsent.iter().map(Delivery::id).collect();
    assert_eq!(ids, fixture.webhook_ids);
    assert_eq!((unsent[0].name(), unsent[0].tries()), ("message", 2));
    assert!(unsent[0].data().contains(r#""text":"parked""#));

    let mut inbox = client.inbox().await.unwrap();
    let messages = inbox.next_batch(10).await.unwrap();
    let texts: Vec<_> = (messages.iter())
        .map(|message| message.parse::<serde_json::Value>().unwrap()["text"].clone())
        .collect();
    assert_eq!(texts, ["leased", "waiting"]);
    assert_eq!(messages[0].id(), fixture.leased_id);
    let parked = inbox.parked(10).await.unwrap();
    assert_eq!((parked.len(), &parked[0].0), (1, &fixture.parked_id));
    assert!(inbox.unpark(&fixture.parked_id).await.unwrap());
    assert_eq!(inbox.next().await.unwrap().id(), fixture.parked_id);

    let verdict = client.verdicts().await.unwrap().next().await.unwrap();
    assert_eq!(
        (verdict.id(), verdict.key(), verdict.verdict()),
        (&*fixture.verdict_id, "in-feed", Some(Verdict::Done))
    );
}

async fn subscriptions_go_on_storing_before_their_readers_are_back(env: TestEnv) {
    let fixture = Fixture::restore(&env, Duration::ZERO).await;
    let client = ready(env.builder().await.recover(false)).await;
    // A copy of an event that the release has stored must be known as one.
    env.sandbox.emit("message", &fixture.parked_message());
    env.sandbox.inbound("ann", "after the upgrade");
    // Its frame comes after those two.
    drop(settle(&client, "new").await);

    let webhooks = Subscription::events(WEBHOOKS).only(["message"]);
    let mut webhooks = client.subscribe(&webhooks).await.unwrap();
    let unsent = webhooks.next_batch(10).await.unwrap();
    assert_eq!(unsent.len(), fixture.webhook_ids.len() + 1);
    assert!(unsent.last().unwrap().data().contains("after the upgrade"));
    let messages = client.inbox().await.unwrap().next_batch(10).await.unwrap();
    assert_eq!(messages.len(), 3);
    let mut verdicts = client.verdicts().await.unwrap();
    let verdicts = verdicts.next_batch(10).await.unwrap();
    let keys: Vec<_> = verdicts.iter().map(|verdict| verdict.key()).collect();
    assert_eq!(keys, ["in-feed", "new"]);
}

async fn of_several_that_open_it_at_once_one_upgrades_it(env: TestEnv) {
    Fixture::restore(&env, DAY).await;
    let ledgers = join_all((0..6).map(|_| Ledger::open(&env.location))).await;
    let mut upgrades = 0;
    for ledger in ledgers.into_iter().map(Result::unwrap) {
        upgrades += usize::from(ledger.opened() == Opened::Upgraded);
        assert_whole(&ledger).await;
    }
    assert_eq!(upgrades, 1);
}

/// It takes rounds, because only a server connection that has been used has its catalog cached.
async fn of_several_that_find_no_ledger_at_once_one_makes_it(env: TestEnv) {
    for _ in 0..8 {
        let env = TestEnv::new(env.backend).await;
        let ledgers = join_all((0..8).map(|_| Ledger::open(&env.location))).await;
        let opened = ledgers.into_iter().map(|ledger| ledger.unwrap().opened());
        assert_eq!(opened.filter(|it| *it == Opened::Created).count(), 1);
    }
}

async fn a_damaged_entry_is_never_a_free_key(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    let keys = ["done", "refused", "waiting"];
    for key in keys {
        damage(&env, key).await;
    }
    damage(&env, "retried").await;
    let client = env.client().await;
    for key in keys {
        let entry = client.entry(key).await.unwrap().unwrap();
        assert_eq!(
            (entry.verdict(), entry.reason()),
            (Some(Verdict::Unknown), Some(&Reason::Unreadable))
        );
        assert!(client.send(key, command(key)).await.is_err());
        assert!(client.retry(key, command(key)).await.is_err());
    }
    // Its retry can still be read, and says what the key was for.
    let sent = client.send("retried", command("retried")).await.unwrap();
    assert_eq!(sent.settled().await.unwrap().verdict(), Verdict::Done);
    client.shutdown(SHORT).await.unwrap();
    assert_eq!(fixture.posted(&env), [""; 0]);
}

async fn a_damaged_retry_makes_its_key_unknown(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    damage(&env, fixture.retry_keys("retried")[0]).await;
    damage(&env, fixture.retry_keys("retried-twice")[0]).await;
    let client = ready(env.builder().await.recover(false)).await;
    for (key, verdict) in [
        ("retried", Verdict::Unknown),
        ("retried-twice", Verdict::Done),
    ] {
        for name in fixture.retry_keys(key).into_iter().chain([key]) {
            let sent = client.send(name, command(key)).await.unwrap();
            assert_eq!(sent.settled().await.unwrap().verdict(), verdict, "{name}");
        }
    }
    let retry = client.retry("retried", command("retried")).await.unwrap();
    assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Unknown);
    let entries = env.ledger().await.list(None, 100).await.unwrap().entries;
    assert_eq!(entries.len(), ENTRIES.len());
    assert_eq!(fixture.posted(&env), [""; 0]);
}

async fn a_retry_whose_first_try_is_missing_keeps_its_key(env: TestEnv) {
    let fixture = Fixture::restore(&env, DAY).await;
    env.sql("DELETE FROM mapier_entries WHERE key LIKE '%/retried'")
        .await;
    let client = ready(env.builder().await.recover(false)).await;
    let derived = fixture.retry_keys("retried")[0];
    let sent = client.send(derived, command("retried")).await.unwrap();
    assert_eq!(sent.settled().await.unwrap().verdict(), Verdict::Done);
    assert_eq!(fixture.posted(&env), [""; 0]);
}

async fn an_upgrade_that_fails_leaves_format_1_whole(env: TestEnv) {
    Fixture::restore(&env, DAY).await;
    let update =
        |value| format!("UPDATE mapier_accounts SET value = {value} WHERE value LIKE '%shop%'");
    env.sql(&update("'!' || value")).await;
    let error = Ledger::open(&env.location).await.unwrap_err();
    assert!(error.to_string().contains("mapier_accounts"), "{error}");
    let format = "SELECT value FROM mapier_meta WHERE key = 'format'";
    assert_eq!(env.sql(format).await, ["1"]);

    env.sql(&update("substr(value, 2)")).await;
    assert_whole(&env.ledger().await).await;
    // The release reads this row, and refuses a number above its own.
    assert_eq!(env.sql(format).await, ["2"]);
}

async fn assert_whole(ledger: &Ledger) -> Vec<Entry> {
    let entries = ledger.list(None, 100).await.unwrap().entries;
    let found: Vec<_> = (entries.iter())
        .map(|entry| (entry.key(), entry.stage(), entry.verdict(), entry.tries()))
        .collect();
    assert_eq!(found, ENTRIES);
    entries
}

/// Sends each key of the unnamed account again, as a rerun of the program that wrote them would.
async fn rerun(client: &Client) -> Vec<(&'static str, Verdict)> {
    let mut verdicts = Vec::new();
    for (key, ..) in &ENTRIES[1..] {
        let command = match *key {
            "waiting" => Command::text("to-attempted", "waiting"),
            key => command(key),
        };
        let sent = client.send(key, command).await.unwrap();
        verdicts.push((*key, sent.settled().await.unwrap().verdict()));
    }
    verdicts
}

async fn damage(env: &TestEnv, key: &str) {
    env.sql(&format!(
        "UPDATE mapier_entries SET value = '{{' WHERE key LIKE '%/{key}'"
    ))
    .await;
}
