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
            "row 2: its text is not valid UTF-8",
        ),
        (
            b"key,conversation,text\nk,c,caf\xc3".into(),
            "row 2: its text is not valid UTF-8",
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
        (
            r#"{"key":"k","conversation":"c","text":"a\u0000"}"#.into(),
            "row 1: its text holds a NUL",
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

#[test]
fn rows_between_two_stray_quotes_are_never_joined_into_one_cell() {
    let other = UUID.replace("01", "02");
    let orders = [
        ["key", "conversation", "text", "note"],
        ["text", "key", "conversation", "note"],
        ["conversation", "text", "note", "key"],
        ["note", "key", "text", "conversation"],
    ];
    let layouts = ["\t", ",", ";", "|"].map(|separator| orders.map(|order| (separator, order)));
    for (separator, order) in layouts.as_flattened() {
        for ids in [[UUID, &other], ["c0", "c1"]] {
            for (stray, count) in [("text", 2), ("text", 4), ("note", 2), ("note", 4)] {
                let mut file = order.join(separator);
                for row in 0..count {
                    let cells = order.map(|column| match column {
                        "key" => format!("k{row}"),
                        "conversation" => ids[row % 2].to_owned(),
                        _ if column == stray && row == 0 => "\"Best pizza".to_owned(),
                        _ if column == stray && row == count - 1 => "It is 12\"".to_owned(),
                        _ => "Hello".to_owned(),
                    });
                    file = format!("{file}\n{}", cells.join(separator));
                }
                let error = read(&file).expect_err(&file).to_string();
                let lines = format!("on line 2 closes on line {}", count + 1);
                assert!(error.contains(&lines), "{file}: {error}");
            }
        }
    }
}

#[test]
fn a_row_between_stray_quotes_is_named_by_its_line_in_the_file() {
    let file = "key\tconversation\ttext\na\tal\t\"1\n2\"\n\nb\tbo\t\"Hi\nthere\nc\tcy\t12\"\n";
    let error = read(file).unwrap_err().to_string();
    let expected =
        "row 4: the double quote that opens cell 3 on line 5 closes on line 7, and line 7";
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn a_text_of_several_lines_may_hold_separators_and_ids() {
    let text = format!("Bring:\ntea, milk, sugar\nred,green,blue\n1,200,000\n{UUID}\nRef, {UUID}");
    for id in [UUID, "c0"] {
        for file in [
            format!("key,conversation,text\nk,{id},\"{text}\""),
            format!("text,key,conversation\n\"{text}\",k,{id}"),
            format!("conversation\tkey\ttext\n{id}\tk\t\"{text}\""),
        ] {
            assert_eq!(read(&file).unwrap(), [["k", id, &text]], "{file}");
        }
    }
    let table = format!("key\tconversation\ttext\nk\t{UUID}\t\"Order:\n2\tteas\t$6\"");
    assert_eq!(read(table).unwrap().len(), 1);
}

#[test]
fn an_invisible_character_is_refused_in_an_identifier_and_kept_in_a_text() {
    let invisible =
        "\u{200b}\u{200d}\u{200e}\u{202c}\u{2060}\u{feff}\u{ad}\u{fe0f}\u{3164}\u{a0}\u{e0041}";
    for character in invisible.chars() {
        let marked = format!("a{character}b");
        for (column, [key, id]) in [("key", [&marked, "c"]), ("conversation", ["k", &marked])] {
            let code = u32::from(character);
            let expected =
                format!("row 2: its {column} holds the invisible character U+{code:04X}");
            let json = serde_json::json!({ "key": key, "conversation": id, "text": "Hi" });
            for file in [
                format!("key,conversation,text\n{key},{id},Hi"),
                format!("\n{json}"),
            ] {
                let error = read(file).unwrap_err().to_string();
                assert!(error.starts_with(&expected), "{error}");
            }
        }
        let rows = read(format!("key,conversation,text\nZoë 訪問,c,{marked}")).unwrap();
        assert_eq!(rows, [["Zoë 訪問", "c", &marked]]);
    }
}

#[test]
fn a_phone_number_address_or_name_is_refused_as_a_conversation() {
    let row = |id| read(format!("key,conversation,text\nk,{id},Hi"));
    for (id, kind) in [
        ("+1 202 555 0143", "a phone number"),
        ("+12025550143", "a phone number"),
        ("12025550143", "a phone number"),
        ("(202) 555-0143", "a phone number"),
        ("202.555.0143", "a phone number"),
        ("tel:202-555-0143", "a phone number"),
        ("'+44 20 7946 0018 ext. 2", "a phone number"),
        (
            "\u{202a}+1\u{a0}202\u{2011}555\u{2011}0143\u{202c}",
            "a phone number",
        ),
        ("zoe@example.com", "an email address"),
        ("Zoë Smith", "several words"),
    ] {
        let error = row(id).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("row 2: its conversation is {kind}")),
            "{error}"
        );
    }
    for id in [
        UUID,
        "00000000-0000-4000-8000-000000000001",
        "c0",
        "c-12025550143",
        "17",
    ] {
        assert_eq!(row(id).unwrap()[0][1], id);
    }
}

#[test]
fn a_garbled_character_matters_only_where_it_would_be_sent() {
    let files: [&[u8]; 3] = [
        "Caf\u{fffd}\nkey,conversation,text,n\u{fffd}m\nk,c,Hi,Zo\u{fffd}".as_bytes(),
        b"key,conversation,name,text\nk,c,Zo\xeb,Hi",
        b"{\"key\":\"k\",\"conversation\":\"c\",\"name\":\"Zo\xeb\",\"text\":\"Hi\"}",
    ];
    for file in files {
        assert_eq!(read(file).unwrap(), [["k", "c", "Hi"]]);
    }
    for (file, column) in [
        ("key,conversation,text\nk\u{fffd},c,Hi", "key"),
        ("key,conversation,text\nk,c\u{fffd},Hi", "conversation"),
        (
            r#"{"key":"k","conversation":"c","text":"Zo\ufffd"}"#,
            "text",
        ),
    ] {
        let error = read(file).unwrap_err().to_string();
        assert!(
            error.contains(&format!("its {column} is not valid UTF-8")),
            "{error}"
        );
    }
}
