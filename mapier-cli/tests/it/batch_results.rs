//! `--results`: the file's own columns, with the ledger's verdicts beside them.

use std::fmt::Write;

use mapier_sandbox::{Plan, Refusal};
use serde_json::json;

use crate::batch::{BATCH, write_rows};
use crate::run::{Running, User, sandbox};

const RESULTS: [&str; 5] = ["send", "--batch", "rows.csv", "--results", "out.csv"];
const DRY_RUN: [&str; 6] = [
    "send",
    "--batch",
    "rows.csv",
    "--results",
    "out.csv",
    "--dry-run",
];
const ADDED: &str = "verdict|status|error_code|reason|command_id";

/// The records of `out.csv`, each with `|` between its cells.
pub(crate) fn results(user: &User) -> Vec<String> {
    let file = std::fs::read_to_string(user.home().join("out.csv")).unwrap();
    let records = file
        .strip_prefix('\u{feff}')
        .unwrap()
        .split_terminator("\r\n");
    let between = if file.contains("\";\"verdict\";\"") {
        "\";\""
    } else {
        "\",\""
    };
    let cells = |record: &str| record[1..record.len() - 1].replace(between, "|");
    records.map(cells).collect()
}

fn verdicts(user: &User) -> Vec<String> {
    let verdict = |record: &String| record.split('|').nth(3).unwrap().to_owned();
    results(user)[1..].iter().map(verdict).collect()
}

#[tokio::test]
async fn each_row_keeps_its_place_and_its_cells_and_gains_its_verdict() {
    let (sandbox, user) = sandbox().await;
    let file = "Orders\nNo,Name,conversation,text,Note\n1,Zoë,c,\"a,\n\"\"b\"\"\",x\n\n2,,c,b\n3,,c,c\n4,,c,d";
    user.file("rows.csv", file);
    sandbox.script([
        Plan::succeed().after(std::time::Duration::from_millis(200)),
        Plan::settle("failed").error_code("outbound_paused"),
        Plan::refuse(Refusal::new(422)),
        Plan::settle("ambiguous"),
    ]);
    let finished = user
        .run(&[&RESULTS[..], &["--column", "key=No"]].concat())
        .await;
    let lines = finished.says("out.csv").exits(4);
    let id = |key: &str| {
        let line = lines.iter().find(|line| line["key"] == key).unwrap();
        line["commandId"].as_str().unwrap()
    };

    let records = results(&user);
    assert_eq!(
        records[0],
        format!("No|Name|conversation|text|Note|{ADDED}")
    );
    assert_eq!(
        records[1],
        format!("1|Zoë|c|a,\n\"\"b\"\"|x|done|succeeded|||{}", id("1"))
    );
    assert_eq!(
        records[2],
        format!("2||c|b||not_done|failed|outbound_paused||{}", id("2"))
    );
    let refused = "3||c|c||not_done|||Mapier refused it (HTTP 422)";
    assert!(records[3].starts_with(refused), "{records:?}");
    assert!(
        records[4].starts_with("4||c|d||unknown|ambiguous|"),
        "{records:?}"
    );
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let metadata = user.home().join("out.csv").metadata().unwrap();
        assert_eq!(metadata.permissions().mode() & 0o077, 0);
    }
}

#[tokio::test]
async fn no_cell_is_a_formula_and_a_results_file_fed_back_is_the_same_batch() {
    let (sandbox, user) = sandbox().await;
    let texts = ["=1+1", "+1", "-1", "@A1", " =1", "\tx", "＝1", "'=1"];
    let mut file = "key,conversation,text,=Note\n".to_owned();
    for (row, text) in texts.iter().enumerate() {
        writeln!(file, "-{row},c,{text},'tis").unwrap();
    }
    user.file("rows.csv", file);
    user.run(&DRY_RUN).await.exits(0);
    let feed_back = || std::fs::rename(user.home().join("out.csv"), user.home().join("rows.csv"));
    feed_back().unwrap();
    user.run(&RESULTS).await.exits(0);

    let records = results(&user);
    assert_eq!(records[0], format!("key|conversation|text|'=Note|{ADDED}"));
    for (row, text) in texts.iter().enumerate() {
        let expected = format!("'-{row}|c|'{text}|'tis|done|");
        assert!(records[row + 1].starts_with(&expected), "{records:?}");
        assert_eq!(
            sandbox.command(&format!("-{row}")).unwrap().text.unwrap(),
            *text
        );
    }
    feed_back().unwrap();
    user.run(&RESULTS).await.exits(0);
    assert_eq!(results(&user), records);

    user.file("rows.csv", "key,conversation,text\n'-0,c,'=1+1");
    user.run(&BATCH)
        .await
        .says("would pass for a new key")
        .exits(1);
    assert_eq!(sandbox.stats().posts, 8);
}

#[tokio::test]
async fn a_files_own_verdict_column_and_its_semicolons_stay() {
    let (_sandbox, user) = sandbox().await;
    user.file("rows.csv", "key;conversation;text;Verdict\nk;c;Hi;guilty");
    for _ in 0..2 {
        user.run(&DRY_RUN).await.exits(0);
        let records: Vec<_> = results(&user)
            .iter()
            .map(|r| r.replace("\";\"", ";"))
            .collect();
        let header = "key;conversation;text;Verdict;mapier_verdict;mapier_status;\
                      mapier_error_code;mapier_reason;mapier_command_id";
        assert_eq!(records, [header, "k;c;Hi;guilty;unsent;;;;"]);
        std::fs::rename(user.home().join("out.csv"), user.home().join("rows.csv")).unwrap();
    }
}

#[tokio::test]
async fn the_fields_of_json_lines_become_columns() {
    let (_sandbox, user) = sandbox().await;
    let file = r#"{"key":1,"conversation":"c","text":"a","tags":[1,2],"name":null}
        {"paid":true,"text":"b","conversation":"c","key":"2","name":"Zo\u00eb"}"#;
    user.file("rows.csv", file);
    user.run(&DRY_RUN).await.exits(0);
    let header = format!("key|conversation|text|tags|name|paid|{ADDED}");
    let expected = [
        &header,
        "1|c|a|[1,2]|||unsent||||",
        "2|c|b||Zoë|true|unsent||||",
    ];
    assert_eq!(results(&user), expected);

    let row = |n| json!({ "key": n, "conversation": "c", "text": "a", format!("f{n}"): 1 });
    let lines: Vec<_> = (0..1000).map(|n| row(n).to_string()).collect();
    user.file("rows.csv", lines.join("\n"));
    user.run(&DRY_RUN).await.says("more field names").exits(1);
    user.run(&[&BATCH[..], &["--dry-run"]].concat())
        .await
        .exits(0);
}

#[tokio::test]
async fn after_ctrl_c_the_rows_without_a_verdict_say_so() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1200, 1);
    sandbox.script([Plan::succeed(), Plan::succeed().hold()]);
    let batch = user.start(&[&RESULTS[..], &["--window", "1"]].concat());
    sandbox.wait_until(|stats| stats.queued == 2).await;
    batch.signal("INT");
    sandbox.settle("k1", &Plan::succeed());
    batch.finish().await.exits(4);
    let sent = sandbox.stats().sent;
    let verdicts = verdicts(&user);
    assert_eq!(verdicts[..sent], vec!["done"; sent]);
    assert_eq!(verdicts[sent..], vec!["unsent"; 1200 - sent]);
}

#[tokio::test]
async fn a_dry_run_shows_what_another_process_has_under_way() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 3, 1);
    sandbox.script([Plan::succeed(), Plan::succeed().hold()]);
    let _batch = user.start(&[&BATCH[..], &["--window", "1"]].concat());
    sandbox.wait_until(|stats| stats.queued == 2).await;
    user.run(&DRY_RUN).await.exits(0);
    assert_eq!(verdicts(&user), ["done", "open", "waiting"]);

    let mut without_key = user.command(&DRY_RUN);
    Running::start(without_key.env_remove("MAPIER_API_KEY"))
        .finish()
        .await
        .exits(0);
    assert_eq!(verdicts(&user), ["unchecked"; 3]);
}

#[tokio::test]
async fn a_batch_that_the_ledger_refuses_shows_the_rows_at_fault() {
    let (_sandbox, user) = sandbox().await;
    user.run(&["send", "--conversation", "c0", "--key", "k1", "other"])
        .await
        .exits(0);
    write_rows(&user, 2, 1);
    user.run(&RESULTS).await.says("nothing was sent").exits(1);
    assert_eq!(verdicts(&user), ["unsent", "conflict"]);
}

#[tokio::test]
async fn a_ledger_that_fails_leaves_no_stale_results() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    user.run(&DRY_RUN).await.exits(0);
    sandbox.script([Plan::succeed().hold().stall_reply()]);
    let running =
        user.start(&[&RESULTS[..], &["--ledger", "ledger.db", "--timeout", "3s"]].concat());
    sandbox.wait_until(|stats| stats.posts == 1).await;
    let ledger = rusqlite::Connection::open(user.home().join("ledger.db")).unwrap();
    let upgrade = "UPDATE mapier_meta SET value = '99' WHERE key = 'format'";
    assert_eq!(ledger.execute(upgrade, []).unwrap(), 1);
    running
        .finish()
        .await
        .says("out.csv lacks verdicts")
        .exits(4);
    assert_eq!(verdicts(&user), ["unchecked"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_path_that_cannot_take_the_results_is_refused_before_anything_is_sent() {
    let (sandbox, user) = sandbox().await;
    write_rows(&user, 1, 1);
    std::os::unix::fs::symlink("rows.csv", user.home().join("link.csv")).unwrap();
    user.file("other.db", "SQLite format 3\0");
    for (path, cause) in [
        ("./rows.csv", "it is the batch file"),
        ("link.csv", "it is the batch file"),
        ("sent.db", "it is the ledger"),
        ("sent.db-wal", "it is the ledger"),
        ("other.db", "it is a database"),
        ("missing/out.csv", "its folder cannot be found"),
        ("missing/", "it is a folder"),
        (".", "it is a folder"),
        ("-", "name a file"),
    ] {
        let args = [&BATCH[..], &["--ledger", "sent.db", "--results", path]].concat();
        user.run(&args).await.says(cause).exits(1);
    }
    assert_eq!(sandbox.stats().posts, 0);
    assert_eq!(user.home().read_dir().unwrap().count(), 3);
}
