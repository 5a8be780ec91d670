//! `--column` and `--encoding`: a file goes as it was exported.

use serde_json::json;

use crate::batch::BATCH;
use crate::run::sandbox;

const MAPPED: [&str; 4] = ["--column", "text=Message", "--column", "key=Order no"];

#[tokio::test]
async fn a_files_own_names_are_mapped_in_any_case_and_spacing() {
    let (_sandbox, user) = sandbox().await;
    let planned = json!({
        "key": "7", "action": "send", "verdict": null, "conversation": "c0", "text": "Hi",
    });
    for file in [
        "Order no,Conversation,Message\n7,c0,Hi",
        "Orders\n\nMESSAGE;order_no;conversationId\nHi;7;c0\nMessage;Order No;Conversation",
        "key,text,Order\u{a0}no\u{200b},conversation,message\nother,other,7,c0,Hi",
        r#"{"orderNo":7,"conversation":"c0","text":"other","message":"Hi"}"#,
    ] {
        user.file("rows.csv", file);
        let finished = user
            .run(&[&BATCH[..], &MAPPED, &["--dry-run"]].concat())
            .await;
        assert_eq!(finished.exits(0), std::slice::from_ref(&planned), "{file}");
    }
}

#[tokio::test]
async fn a_missing_column_lists_those_found_and_names_the_option() {
    let (sandbox, user) = sandbox().await;
    for (file, options) in [
        ("Orders\nOrder no;Chat;Message\n7;c0;Secret", &[][..]),
        ("Order no,Chat,Message\n7,c0,Secret", &MAPPED),
        (r#"{"Order no":7,"Chat":"c0","Message":"Secret"}"#, &[]),
        (r#"{"Order no":7,"Chat":"c0","Message":"Secret"}"#, &MAPPED),
    ] {
        user.file("rows.csv", file);
        let finished = user.run(&[&BATCH[..], options].concat()).await;
        finished.says(r#"Columns found: "Order no", "Chat", "Message""#);
        finished.says("--column").exits(1);
        assert!(!finished.stderr.contains("Secret"), "{finished:?}");
    }
    user.file(
        "rows.csv",
        format!("7,{},Secret", mapier_sandbox::CONVERSATION),
    );
    let headless = user.run(&BATCH).await;
    assert!(!headless.says("no header").stderr.contains("Secret"));
    assert_eq!(sandbox.stats().posts, 0);
}

#[tokio::test]
async fn wrong_options_are_usage_errors() {
    let (sandbox, user) = sandbox().await;
    for (options, cause) in [
        (&["--column", "Message"][..], "text=NAME"),
        (&["--column", "Message=text"], "text=NAME"),
        (&["--column", "text= "], "text=NAME"),
        (
            &["--column", "text=a", "--column", "TEXT=b"],
            "given a column already",
        ),
        (
            &["--column", "text=a", "--column", "key=A"],
            "holds the text already",
        ),
        (&["--encoding", "ansi"], "windows-1252"),
    ] {
        user.run(&[&BATCH[..], options].concat())
            .await
            .says(cause)
            .exits(2);
    }
    for (options, cause) in [
        (&["c0", "--column", "text=a"][..], "--column"),
        (&["c0", "--results", "out.csv"], "--results"),
        (&["c0", "--key", "visit-1\u{200b}"], "U+200B"),
        (&["+1 202 555 0143"], "a phone number"),
    ] {
        let single = [&["send", "Hi", "--conversation"], options].concat();
        user.run(&single).await.says(cause).exits(2);
    }
    assert_eq!(sandbox.stats().posts, 0);
}

#[tokio::test]
async fn excels_plain_csv_is_read_with_the_option_that_its_refusal_names() {
    let (sandbox, user) = sandbox().await;
    user.file(
        "rows.csv",
        b"key,conversation,text\r\nk,c0,Zo\xeb\x92s \x805\r\n",
    );
    user.run(&BATCH)
        .await
        .says("--encoding windows-1252")
        .exits(1);
    let named = [&BATCH[..], &["--encoding", "windows-1252"]].concat();
    user.run(&named).await.exits(0);
    assert_eq!(sandbox.command("k").unwrap().text.unwrap(), "Zoë’s €5");

    // A byte order mark overrules the option. Another text under the key would be an error.
    user.file("rows.csv", "\u{feff}key,conversation,text\nk,c0,Zoë’s €5");
    user.run(&named).await.exits(0);

    user.file("rows.csv", b"Num\xe9ro,conversation,text\nl,c0,Hi");
    let mapped = [&BATCH[..], &["--column", "key=NUMÉRO"]].concat();
    user.run(&mapped).await.says("--encoding").exits(1);
    user.run(&[&mapped[..], &["--encoding", "cp1252"]].concat())
        .await
        .exits(0);
}

#[tokio::test]
async fn an_export_that_adds_decimals_to_its_keys_does_not_send_twice() {
    let (sandbox, user) = sandbox().await;
    user.file("rows.csv", "key,conversation,text\n100,c,a");
    user.run(&BATCH).await.exits(0);
    user.file("rows.csv", "key,conversation,text\n101.0,c,a\n100.0,c,a");
    user.run(&BATCH)
        .await
        .says("row 3: its key is 100.0")
        .exits(1);
    user.file("rows.csv", "key,conversation,text\n101.0,c,a\n100.0,c,b");
    user.run(&BATCH).await.exits(0);
    assert_eq!(sandbox.stats().posts, 3);
}
