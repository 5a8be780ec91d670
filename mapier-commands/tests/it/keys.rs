//! What a key answers for, and for whom.

use std::time::Duration;

use mapier_commands::{
    Account, Client, Command, Error, Ledger, Reason, RetryAdvice, Stage, Verdict,
};
use mapier_sandbox::{API_KEY, Plan, Refusal, Sandbox};

use crate::support::{DAY, TestEnv, ready, settle, text, wait_for_entry};

on_every_database!(
    a_key_with_another_body_is_a_distinct_error,
    a_key_that_was_used_outside_the_ledger_is_marked_adopted,
    a_key_that_was_never_queued_is_free_for_a_corrected_body,
    any_text_survives_and_a_key_is_either_sent_safely_or_refused,
    a_pruned_entry_still_answers_and_an_open_one_is_left_alone,
    a_new_api_key_sends_nothing_until_it_is_said_whose_it_is,
    named_accounts_and_other_servers_do_not_answer_for_each_other,
    a_key_answers_for_all_its_tries_and_is_retried_only_while_not_done,
    a_retry_is_refused_if_any_frame_said_that_it_may_have_happened,
    a_batch_can_be_checked_and_listed_without_sending,
);

async fn a_key_with_another_body_is_a_distinct_error(env: TestEnv) {
    let client = env.client().await;
    env.sandbox.script([Plan::succeed().hold()]);
    let first = client.send("k", text("first")).await.unwrap();
    assert!(matches!(
        client.send("k", text("second")).await,
        Err(Error::BodyDiffers { .. })
    ));
    first.accepted().await.unwrap();
    env.sandbox.settle("k", &Plan::settle("failed"));
    assert_eq!(first.settled().await.unwrap().verdict(), Verdict::NotDone);
    assert!(matches!(
        client.send("k", text("second")).await,
        Err(Error::BodyDiffers { .. })
    ));
    assert_eq!(env.sandbox.stats().posts, 1);
}

async fn a_key_that_was_used_outside_the_ledger_is_marked_adopted(env: TestEnv) {
    let (client, stranger) = (
        env.client().await,
        ready(Client::builder(env.account(), Ledger::memory())).await,
    );
    assert_eq!(settle(&stranger, "k").await.verdict(), Verdict::Done);
    let outcome = client
        .send("k", text("another body"))
        .await
        .unwrap()
        .settled()
        .await
        .unwrap();
    assert!(outcome.adopted());
    assert_eq!(env.sandbox.sent_with_text("another body"), 0);
}

async fn a_key_that_was_never_queued_is_free_for_a_corrected_body(env: TestEnv) {
    let client = env.client().await;
    env.sandbox.script([Plan::refuse(Refusal::new(422))]);
    assert_eq!(
        client
            .send("k", text("wrong"))
            .await
            .unwrap()
            .settled()
            .await
            .unwrap()
            .verdict(),
        Verdict::NotDone
    );
    let outcome = settle(&client, "k").await;
    assert_eq!(
        (
            outcome.verdict(),
            outcome.revision(),
            env.sandbox.sent_with_text("k")
        ),
        (Verdict::Done, 2, 1)
    );
}

async fn any_text_survives_and_a_key_is_either_sent_safely_or_refused(env: TestEnv) {
    let client = env.client().await;
    let odd = "nul \0 quote ' \" \\ 🙂\r\n";
    for key in [
        "commande é",
        "commande è",
        "a'; DROP TABLE x; --",
        &"k".repeat(255),
    ] {
        let outcome = client
            .send(key, text(odd))
            .await
            .unwrap()
            .settled()
            .await
            .unwrap();
        assert_eq!((outcome.verdict(), outcome.key()), (Verdict::Done, key));
    }
    assert_eq!(env.sandbox.sent_with_text(odd), 4);
    for key in ["", " k", "k ", "a\r\nb", "a\0b", &"k".repeat(256)] {
        assert!(
            matches!(
                client.send(key, text("x")).await,
                Err(Error::InvalidKey { .. })
            ),
            "{key:?}"
        );
        assert!(client.entry(key).await.unwrap().is_none());
    }
    env.sandbox
        .emit_raw("event: command\ndata: {\"commandId\":\"\0\"}\n\n");
    for id in [r"a\u0000b", &"long".repeat(10_000)] {
        env.sandbox.emit(
            "command",
            &format!(r#"{{"commandId":"{id}","status":"failed"}}"#),
        );
    }
    assert_eq!(
        settle(&client, "after odd frames").await.verdict(),
        Verdict::Done
    );
}

async fn a_pruned_entry_still_answers_and_an_open_one_is_left_alone(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    assert_eq!(settle(&client, "done").await.verdict(), Verdict::Done);
    env.sandbox.script([Plan::succeed().hold()]);
    client
        .send("open", text("open"))
        .await
        .unwrap()
        .accepted()
        .await
        .unwrap();
    assert_eq!(ledger.prune(DAY).await.unwrap(), 0);
    assert_eq!(
        [
            ledger.prune(Duration::ZERO).await.unwrap(),
            ledger.prune(Duration::ZERO).await.unwrap()
        ],
        [1, 0]
    );

    env.sandbox.forget_keys();
    let outcome = settle(&client, "done").await;
    assert_eq!(
        (outcome.verdict(), outcome.reason(), outcome.settlement()),
        (Verdict::Done, Some(&Reason::Pruned), None)
    );
    assert!(matches!(
        client.send("done", text("other")).await,
        Err(Error::BodyDiffers { .. })
    ));
    assert_eq!(
        (
            ledger.find("open").await.unwrap()[0].stage(),
            env.sandbox.stats().posts
        ),
        (Stage::Queued, 2)
    );
}

async fn client_of(env: &TestEnv, api_key: &str, name: &str) -> Client {
    env.sandbox.configure(|settings| settings.api_keys.clear());
    let account = Account::new(&env.sandbox.url(), api_key)
        .unwrap()
        .with_name(name);
    Client::connect(account, env.ledger().await).await.unwrap()
}

async fn a_new_api_key_sends_nothing_until_it_is_said_whose_it_is(env: TestEnv) {
    assert_eq!(
        settle(&client_of(&env, "old", "").await, "k")
            .await
            .verdict(),
        Verdict::Done
    );
    env.sandbox.forget_keys();
    let mut remedy = String::new();
    for name in ["", "a name that the old key never had"] {
        let Err(Error::OtherAccount { account, .. }) = client_of(&env, "new", name)
            .await
            .send("k", text("k"))
            .await
        else {
            panic!("{name}")
        };
        remedy = account;
    }
    for (api_key, name) in [("new", &*remedy), ("old", "acme"), ("newer", "acme")] {
        assert_eq!(
            settle(&client_of(&env, api_key, name).await, "k")
                .await
                .verdict(),
            Verdict::Done
        );
    }
    assert!(matches!(
        client_of(&env, "old", "Acme")
            .await
            .send("k", text("k"))
            .await,
        Err(Error::OtherAccount { .. })
    ));
    assert_eq!(env.sandbox.stats().posts, 1);
}

async fn named_accounts_and_other_servers_do_not_answer_for_each_other(env: TestEnv) {
    for name in ["first", "second"] {
        assert_eq!(
            settle(&client_of(&env, name, name).await, "k")
                .await
                .account(),
            name
        );
        env.sandbox.forget_keys();
    }
    let elsewhere = Sandbox::start().await.unwrap();
    let client = Client::connect(
        Account::new(&elsewhere.url(), API_KEY)
            .unwrap()
            .with_name("first"),
        env.ledger().await,
    )
    .await
    .unwrap();
    assert_eq!(settle(&client, "k").await.base_url(), elsewhere.url());
    assert_eq!(
        (
            env.sandbox.stats().sent,
            elsewhere.stats().sent,
            env.ledger().await.find("k").await.unwrap().len()
        ),
        (2, 1, 3)
    );
}

async fn a_key_answers_for_all_its_tries_and_is_retried_only_while_not_done(env: TestEnv) {
    let client = env.client().await;
    env.sandbox.script([
        Plan::settle("expired"),
        Plan::settle("failed").error_code("outbound_paused"),
    ]);
    assert_eq!(
        settle(&client, "k").await.retry_advice(),
        RetryAdvice::Worthwhile
    );
    let retry = async |key: &str| {
        client
            .retry(key, text("k"))
            .await
            .unwrap()
            .settled()
            .await
            .unwrap()
    };
    let second = retry("k").await;
    assert_eq!(
        (second.verdict(), second.key(), second.tries()),
        (Verdict::NotDone, "k", 2)
    );
    let (third, together) = tokio::join!(retry("k"), retry("k"));
    let wire_key = env.sandbox.commands().pop().unwrap().key;
    assert!(wire_key.starts_with("k.retry-"));
    let answers = [
        (*third).clone(),
        (*together).clone(),
        (*retry("k").await).clone(),
        (*settle(&client, "k").await).clone(),
        client.entry("k").await.unwrap().unwrap(),
        client.entry(&wire_key).await.unwrap().unwrap(),
        (*client
            .send(&wire_key, text("k"))
            .await
            .unwrap()
            .settled()
            .await
            .unwrap())
        .clone(),
    ];
    for entry in answers {
        assert_eq!(
            (entry.key(), entry.verdict(), entry.tries()),
            ("k", Some(Verdict::Done), 3)
        );
    }
    assert_eq!(
        (env.sandbox.stats().posts, env.sandbox.sent_with_text("k")),
        (3, 1)
    );
    assert!(matches!(
        client.retry("k", text("other")).await,
        Err(Error::BodyDiffers { .. })
    ));
    assert!(matches!(
        client.retry("never used", text("k")).await,
        Err(Error::NoSuchKey { .. })
    ));
}

async fn a_retry_is_refused_if_any_frame_said_that_it_may_have_happened(env: TestEnv) {
    let client = env.client().await;
    let lost = [
        Plan::succeed().lose_reply(),
        Plan::refuse(Refusal::new(403)),
    ];
    env.sandbox.script(
        [
            Plan::succeed(),
            Plan::settle("ambiguous"),
            Plan::settle("failed").error_code("invalid_target"),
        ]
        .into_iter()
        .chain(lost),
    );
    for key in ["done", "replaced", "futile", "lost"] {
        drop(settle(&client, key).await);
    }
    env.sandbox.settle("replaced", &Plan::settle("expired"));
    wait_for_entry(&client, "replaced", |entry| {
        entry.verdict() == Some(Verdict::NotDone)
    })
    .await;
    env.ledger().await.prune(Duration::ZERO).await.unwrap();
    for key in ["done", "replaced", "futile", "lost"] {
        assert!(
            matches!(
                client.retry(key, text(key)).await,
                Err(Error::RetryRefused { .. })
            ),
            "{key}"
        );
    }

    // The late frame comes while the retry waits behind another command.
    env.sandbox.script([
        Plan::settle("expired"),
        Plan::refuse(Refusal::new(429).retry_after(3)),
    ]);
    drop(settle(&client, "late").await);
    client.send("ahead", text("ahead")).await.unwrap();
    let retry = client.retry("late", text("late")).await.unwrap();
    env.sandbox.settle("late", &Plan::succeed());
    assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Done);
    assert_eq!(settle(&client, "behind").await.verdict(), Verdict::Done);
    assert_eq!(env.sandbox.sent_with_text("late"), 1);
}

async fn a_batch_can_be_checked_and_listed_without_sending(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    for key in ["c", "a", "b"] {
        drop(settle(&client, key).await);
    }
    let rows: Vec<(String, Command)> = [("a", "a"), ("b", "other"), ("new", "new"), ("", "")]
        .map(|(key, body)| (key.to_owned(), text(body)))
        .into();
    let checked = ledger.check(&env.account(), &rows).await.unwrap();
    assert!(matches!(
        checked[..],
        [
            Ok(Some(_)),
            Err(Error::BodyDiffers { .. }),
            Ok(None),
            Err(Error::InvalidKey { .. })
        ]
    ));
    let stranger = Account::new(&env.sandbox.url(), "another").unwrap();
    assert!(matches!(
        ledger.check(&stranger, &rows).await.unwrap()[0],
        Err(Error::OtherAccount { .. })
    ));

    let first = ledger.list(None, 2).await.unwrap();
    let second = ledger.list(first.next, 2).await.unwrap();
    let keys: Vec<_> = first
        .entries
        .iter()
        .chain(&second.entries)
        .map(mapier_commands::Entry::key)
        .collect();
    assert_eq!(
        (keys, second.next, env.sandbox.stats().posts),
        (vec!["c", "a", "b"], None, 3)
    );
}
