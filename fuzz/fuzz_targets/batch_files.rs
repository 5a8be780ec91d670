//! A batch file is refused with a reason, or gives complete rows with distinct keys, which read back
//! the same from a clean CSV file and from JSON Lines. The size of the reads changes nothing.

#![no_main]

use std::collections::HashSet;
use std::io::Read;

use mapier_cli::batch::{self, Row};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let result = read(file);
    let (head, tail) = file.split_at(file.len() / 3);
    assert_eq!(read(head.chain(tail)).ok(), result.clone().ok());
    let rows = match result {
        Ok(rows) => rows,
        Err(reason) => return assert!(!reason.is_empty()),
    };
    assert!(rows.is_sorted_by(|above, below| above.number < below.number));
    assert_eq!(
        rows.iter()
            .map(|row| &row.key)
            .collect::<HashSet<_>>()
            .len(),
        rows.len()
    );
    let expected = cells(&rows);
    assert!(
        expected
            .as_flattened()
            .iter()
            .all(|cell| !cell.trim().is_empty())
    );

    let (mut json_lines, mut csv) = (String::new(), "key,conversation,text\n".to_owned());
    for [key, conversation, text] in &expected {
        let object = serde_json::json!({ "key": key, "conversation": conversation, "text": text });
        json_lines += &format!("{object}\n");
        csv += &[key, conversation, text]
            .map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")))
            .join(",");
        csv += "\n";
    }
    assert_eq!(cells(&read(json_lines.as_bytes()).unwrap()), expected);
    // JSON can escape what a text file cannot hold, or holds in several spellings.
    if !csv.contains(['\0', '\r', '\u{fffd}']) {
        assert_eq!(cells(&read(csv.as_bytes()).unwrap()), expected);
    }
});

fn read(file: impl Read) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    let count = batch::read(file, |row| {
        rows.push(row);
        Ok(())
    });
    assert_eq!(count.map_err(|error| error.to_string())?, rows.len());
    Ok(rows)
}

fn cells(rows: &[Row]) -> Vec<[&str; 3]> {
    rows.iter()
        .map(|row| [&*row.key, &row.conversation, &row.text])
        .collect()
}
