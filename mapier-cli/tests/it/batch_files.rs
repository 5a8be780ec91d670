//! Batch files as people save them.

use mapier_cli::batch::{self, Error};

const UUID: &str = "a0000000-0000-4000-8000-000000000001";

fn read(file: impl AsRef<[u8]>) -> Result<Vec<[String; 3]>, Error> {
    let mut rows = Vec::new();
    batch::read(file.as_ref(), |row| {
        rows.push([row.key, row.conversation, row.text]);
        Ok(())
    })?;
    Ok(rows)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_a_batch_gives_the_same_rows() {
    let clean = "key,conversation,text\nk1,c1,\"Hi, \"\"Zoë\"\"\nbye\"\n2,c2,5\" of 🌧\n";
    let marked = format!("\u{feff}{clean}");
    let (first, second) = ("\"Hi, \"\"Zoë\"\"\nbye\"", "5\" of 🌧");
    let json = r#"{"key":"k1","conversation":"c1","text":"Hi, \"Zo\u00eb\"\nbye"}

        {"Text":"5\" of 🌧", "extra":[1], "KEY":2, "conversationId":"c2"}"#;
    let files: Vec<Vec<u8>> = vec![
        clean.into(),
        clean.trim_end().into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        format!("sep=;\nKey;Conversation ID;TEXT\nk1;c1;{first}\n2;c2;{second}\n").into(),
        format!("text\tnote\tkey\tconversation\n{first}\t\tk1\tc1\n{second}\tx\t2\tc2").into(),
        format!("Text, to send\n\n,,\n{clean},,\n \n\n").into(),
        format!(",key,conversation,text,note\n, k1 ,c1,{first}\n,2,c2,{second},x\n").into(),
        format!("key,conversation,text\nk1,c1,{first},\n2,c2,{second},\n").into(),
        format!("key, conversation, text\nk1, c1, {first}\n2, c2, {second}\n").into(),
        format!("\"key\", \"conversation\", \"text\"\nk1, c1, {first}\n2, c2, {second}\n").into(),
        format!("key,conversation,text\n \"k1\", \"c1\",  {first}\n2,c2,{second}\n").into(),
        format!(
            "key,conversation,text\nk1,c1,{first}\n\u{feff}key,conversation,text\n2,c2,{second}"
        )
        .into(),
        json.into(),
        utf16(&format!("\u{feff}{json}\r\n"), u16::to_le_bytes),
    ];
    for file in files {
        let shown = String::from_utf8_lossy(&file);
        let rows = read(&file).unwrap_or_else(|error| panic!("{error}: {shown}"));
        let expected = [["k1", "c1", "Hi, \"Zoë\"\nbye"], ["2", "c2", "5\" of 🌧"]];
        assert_eq!(rows, expected, "{shown}");
    }
}

#[test]
fn a_text_keeps_its_spaces_and_empty_lines() {
    let rows = read("key,conversation,text\nk,c,\" a\n\n b \"\nl,c, x \n").unwrap();
    assert_eq!([&rows[0][2], &rows[1][2]], [" a\n\n b ", " x "]);
}

#[test]
fn a_row_that_could_be_misread_is_refused_by_its_number_and_cause() {
    let cases = [
        ("k,c,Hello, world", "row 2: it has 4 cells"),
        (
            "k,c,a\nl,c,Hello,",
            "row 3: only one of it and row 2 ends in",
        ),
        (
            "k,c,Hello,\nl,c,a",
            "row 3: only one of it and row 2 ends in",
        ),
        ("k,c, \"Hi\" she said", "row 2: cell 3 is only partly"),
        ("k,c,\"Hello\nl,c,b", "row 2: a double quote opens"),
        ("k,c,\"Hello\nl,c,\"b\"", "row 2: cell 3 is only partly"),
        ("k,c,\"Hi\" she said", "row 2: cell 3 is only partly"),
        ("k,c,\"a\nb\"\n\n,c,b", "row 4: its key is missing"),
        ("k,c", "row 2: its text is missing"),
        ("k, ,a", "row 2: its conversation is missing"),
        ("k,c,#N/A", "row 2: its text is the spreadsheet error #N/A"),
        ("1.23457E+15,c,a", "row 2: its key is 1.23457E+15"),
        ("\"k\nl\",c,a", "row 2: its key holds a line break"),
        (
            "k,c,a\nk,c,a",
            "row 3: the key \"k\" is used twice, first in row 2",
        ),
    ];
    for (rows, cause) in cases {
        let error = read(format!("key,conversation,text\n{rows}\n")).unwrap_err();
        assert!(error.to_string().contains(cause), "{rows}: {error}");
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_the_cause() {
    let endless_cell = format!("key,conversation,text\nk,c,\"{}", "a\n".repeat(1 << 20));
    let cases: Vec<(Vec<u8>, &str)> = vec![
        (
            b"key,conversation,text\nk,c,caf\xe9\n".into(),
            "line 2 is not valid UTF-8",
        ),
        (
            b"key,conversation,text\nk,c,caf\xc3".into(),
            "line 2 is not valid UTF-8",
        ),
        (
            utf16("key,conversation,text\n", u16::to_le_bytes),
            "line 1 holds a NUL",
        ),
        (b"PK\x03\x04\x14\x00".into(), "workbook"),
        ("k,c,hello\n".into(), "no header"),
        (
            "# exported\n{\"key\":1}".into(),
            "row 1: it is not one whole JSON object",
        ),
        (
            "Title\nkey;conversation;message\n".into(),
            "row 2: the header has no column named text",
        ),
        ("key,text,conversation,Text\n".into(), "text is named twice"),
        (
            format!("a,{UUID},hi\nkey,conversation,text\n").into(),
            "row 1: this looks like a message",
        ),
        (
            r#"[{"key":"k","conversation":"c","text":"a"}]"#.into(),
            "JSON array",
        ),
        (
            "{\n\"key\": \"k\"\n}".into(),
            "row 1: it is not one whole JSON object",
        ),
        (
            r#"{"key":"k","conversation":"c","text":"a"} {}"#.into(),
            "not one whole JSON object",
        ),
        (
            r#"{"key":"k","conversation":"c","text":"a","text":"b"}"#.into(),
            "text is named twice",
        ),
        (
            r#"{"key":1.5,"conversation":"c","text":"a"}"#.into(),
            "its key must be a JSON string",
        ),
        (
            r#"{"key":"k","conversation":"c","text":null}"#.into(),
            "its text is missing",
        ),
        (endless_cell.into(), "row 2: it is longer than"),
    ];
    for (file, cause) in cases {
        let error = read(&file).unwrap_err();
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn an_array_of_many_lines_is_one_problem() {
    let error = read("[\n  {\n    \"key\": \"k\"\n  }\n]\n")
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("row 1: this is a JSON array") && !error.contains('\n'),
        "{error}"
    );
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let result = batch::read(std::io::repeat(b'x'), |_| Ok(()));
    assert!(matches!(result, Err(Error::LineTooLong(1))));
}

#[test]
fn a_file_without_rows_is_an_empty_batch() {
    for file in ["", "\n \n", "key,conversation,text\n"] {
        assert!(read(file).unwrap().is_empty());
    }
}
