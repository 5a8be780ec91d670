//! What an operator does: cancel, resolve, list and look.

use std::time::Duration;

use futures_util::StreamExt;
use mapier_commands::{
    BatchOptions, Command, Entry, Error, Filter, Finding, Reason, Schedule, Stage, Verdict,
};
use mapier_sandbox::{Plan, Refusal};

use crate::support::{TestEnv, closed, ready, settle, text, wait_for_entry};

on_every_database!(
    a_cancel_closes_what_never_left_stops_resends_and_leaves_what_is_queued,
    a_detached_batch_is_cancelled_midway_and_stays_so,
    a_running_batch_is_cancelled_to_its_last_row_and_a_later_one_of_its_name_is_not,
    a_finding_overrides_earlier_frames_and_a_deciding_frame_overrides_it,
    a_list_is_filtered_and_paged_and_a_status_counts,
);

fn rows(count: usize) -> Vec<(String, Command)> {
    (0..count)
        .map(|row| {
            (
                format!("row-{row}"),
                Command::text(format!("c{}", row % 7), "hello"),
            )
        })
        .collect()
}

fn batch(name: &str) -> Schedule {
    let mut schedule = Schedule::default();
    schedule.batch = Some(name.to_owned());
    schedule
}

async fn a_cancel_closes_what_never_left_stops_resends_and_leaves_what_is_queued(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    env.sandbox.script([
        Plan::succeed().hold(),
        Plan::refuse(Refusal::new(503).retry_after(3)),
    ]);
    let mut handles = Vec::new();
    for key in ["queued", "in doubt", "waiting"] {
        handles.push(client.send(key, text(key)).await.unwrap());
    }
    env.sandbox.wait_until(|stats| stats.posts == 2).await;
    for (key, expected) in [
        ("waiting", (1, 0, 0)),
        ("in doubt", (0, 1, 0)),
        ("queued", (0, 0, 1)),
    ] {
        let counts = ledger.cancel(key).await.unwrap();
        assert_eq!(
            (counts.cancelled, counts.stopped, counts.had_left),
            expected,
            "{key}"
        );
    }
    assert!(matches!(
        ledger.cancel("no such").await,
        Err(Error::NoSuchKey { .. })
    ));
    env.sandbox.settle("queued", &Plan::succeed());
    for (handle, verdict) in handles
        .iter()
        .zip([Verdict::Done, Verdict::Unknown, Verdict::NotDone])
    {
        assert_eq!(handle.settled().await.unwrap().verdict(), verdict);
    }

    ledger.prune(Duration::ZERO).await.unwrap();
    assert_eq!(
        settle(&client, "waiting").await.reason(),
        Some(&Reason::Cancelled)
    );
    assert_eq!(env.sandbox.stats().posts, 2);
    let retry = client.retry("waiting", text("waiting")).await.unwrap();
    assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Done);
}

async fn a_detached_batch_is_cancelled_midway_and_stays_so(env: TestEnv) {
    let ledger = env.ledger().await;
    env.sandbox
        .configure(|settings| settings.line_rate = Some(20.0));
    ledger
        .enqueue(&env.account(), &rows(1200), &batch("spring"))
        .await
        .unwrap();
    let server = ready(env.builder().await.serve_outbox(true)).await;
    env.sandbox.wait_until(|stats| stats.sent >= 10).await;
    let counts = ledger.cancel_batch("spring").await.unwrap();
    assert_eq!(
        counts.cancelled + counts.stopped + counts.had_left,
        1200,
        "{counts:?}"
    );

    ledger
        .enqueue(&env.account(), &rows(1200), &batch("spring"))
        .await
        .unwrap();
    assert_eq!(settle(&server, "single").await.verdict(), Verdict::Done);
    server.shutdown(crate::support::LONG).await.unwrap();
    let status = ledger.status().await.unwrap();
    assert_eq!((status.not_done, status.waiting), (counts.cancelled, 0));
    for entry in ledger.list(None, 2000).await.unwrap().entries {
        let sent = env.sandbox.sent_with_key(entry.key());
        assert!(
            entry.verdict() != Some(Verdict::NotDone) || sent == 0,
            "{entry:?}"
        );
    }
}

async fn a_running_batch_is_cancelled_to_its_last_row_and_a_later_one_of_its_name_is_not(
    env: TestEnv,
) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    env.sandbox
        .configure(|settings| settings.line_rate = Some(10.0));
    let mut options = BatchOptions::default();
    options.name = Some("spring".to_owned());
    let cancel = async {
        env.sandbox.wait_until(|stats| stats.sent >= 3).await;
        ledger.cancel_batch("spring").await.unwrap()
    };
    let (outcomes, counts) = tokio::join!(
        client.send_batch(rows(1500), &options).collect::<Vec<_>>(),
        cancel
    );
    assert!(env.sandbox.stats().posts as u64 <= counts.stopped + counts.had_left);
    for (key, outcome) in outcomes {
        let outcome = outcome.unwrap();
        if env.sandbox.sent_with_key(&key) == 0 {
            assert_eq!(outcome.reason(), Some(&Reason::Cancelled), "{key}");
        }
    }

    let later = [("later".to_owned(), text("later"))];
    let (_, outcome) = client.send_batch(later, &options).next().await.unwrap();
    assert_eq!(outcome.unwrap().verdict(), Verdict::Done);
    let retry = client
        .retry("row-1499", rows(1500).pop().unwrap().1)
        .await
        .unwrap();
    assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Done);
}

async fn a_finding_overrides_earlier_frames_and_a_deciding_frame_overrides_it(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    env.sandbox
        .script(vec![Plan::settle("ambiguous").took_effect(false); 2]);
    let (found, missing) = (
        settle(&client, "found").await,
        settle(&client, "missing").await,
    );
    let done = settle(&client, "done").await;
    assert!(matches!(
        ledger.resolve(&done, Finding::NotDone, "no").await,
        Err(Error::NotUnknown { .. })
    ));
    assert!(matches!(
        ledger.resolve(&missing, Finding::NotDone, "no").await,
        Err(Error::TooSoonToResolve { .. })
    ));

    let resolved = ledger
        .resolve(&found, Finding::Done, "seen on the phone")
        .await
        .unwrap();
    assert!(
        matches!(resolved.reason(), Some(Reason::Resolved { note, .. }) if note == "seen on the phone")
    );
    env.sandbox.repeat_settlement("found");
    env.sandbox
        .settle("found", &Plan::settle("no_effect").took_effect(false));
    drop(settle(&client, "behind the frames").await);
    assert_eq!(
        closed(&client, "found").await.verdict(),
        Some(Verdict::Done)
    );
    env.sandbox.settle("found", &Plan::settle("failed"));
    wait_for_entry(&client, "found", |entry| {
        entry.verdict() == Some(Verdict::NotDone)
    })
    .await;

    env.advance_clock(Duration::from_secs(6 * 60));
    ledger
        .resolve(&missing, Finding::NotDone, "not on the phone")
        .await
        .unwrap();
    assert_eq!(settle(&client, "missing").await.verdict(), Verdict::NotDone);
    let retry = client.retry("missing", text("missing")).await.unwrap();
    assert_eq!(retry.settled().await.unwrap().verdict(), Verdict::Done);
    assert_eq!(env.sandbox.sent_with_text("missing"), 1);
}

async fn a_list_is_filtered_and_paged_and_a_status_counts(env: TestEnv) {
    let (client, ledger) = (env.client().await, env.ledger().await);
    env.sandbox.script([
        Plan::succeed(),
        Plan::settle("ambiguous"),
        Plan::settle("failed"),
        Plan::succeed().hold(),
    ]);
    for key in ["done", "unknown", "not done"] {
        drop(settle(&client, key).await);
    }
    let queued = client
        .send("queued", text("queued"))
        .await
        .unwrap()
        .accepted()
        .await
        .unwrap();
    assert_eq!(queued.stage(), Stage::Queued);
    ledger
        .enqueue(&env.account(), &rows(9), &batch("spring"))
        .await
        .unwrap();

    let list = async |choose: &dyn Fn(&mut Filter)| {
        let (mut filter, mut keys, mut after) = (Filter::default(), Vec::new(), None);
        choose(&mut filter);
        loop {
            let page = ledger.list_where(&filter, after, 2).await.unwrap();
            keys.extend(page.entries.iter().map(Entry::key).map(str::to_owned));
            after = page.next;
            if after.is_none() {
                return keys.join(",");
            }
        }
    };
    let (all_rows, to_c1) = (
        rows(9)
            .into_iter()
            .map(|(key, _)| key)
            .collect::<Vec<_>>()
            .join(","),
        "row-1,row-8",
    );
    let closed = [Verdict::NotDone, Verdict::Done, Verdict::Unknown].map(Some);
    assert_eq!(
        list(&|it| it.verdicts = closed.into()).await,
        "done,unknown,not done"
    );
    assert_eq!(list(&|it| it.batch = Some("spring".into())).await, all_rows);
    assert_eq!(
        list(&|it| (it.batch, it.verdicts) = (Some("spring".into()), vec![None])).await,
        all_rows
    );
    assert_eq!(
        list(&|it| (it.conversation, it.verdicts) = (Some("c1".into()), vec![None])).await,
        to_c1
    );
    assert_eq!(
        list(&|it| it.since = Some(queued.recorded_at())).await,
        format!("queued,{all_rows}")
    );
    assert_eq!(
        list(&|it| it.conversation = Some("'; --\0".into())).await,
        ""
    );

    let status = ledger.status().await.unwrap();
    assert_eq!(
        [
            status.waiting,
            status.under_way,
            status.done,
            status.not_done,
            status.unknown
        ],
        [9, 1, 1, 1, 1]
    );
    let [account] = &status.accounts[..] else {
        panic!("there is one account")
    };
    assert_eq!(
        (account.workers, account.serving, account.listeners.len()),
        (1, 0, 1)
    );
}
