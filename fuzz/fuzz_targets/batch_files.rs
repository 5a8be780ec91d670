//! A batch file is refused with a reason, or gives complete rows with distinct keys, which read back
//! the same from a clean CSV file and from JSON Lines. The size of the reads changes nothing, and
//! neither does keeping the other cells.

#![no_main]

use std::collections::HashSet;
use std::io::Read;

use mapier_cli::batch::{self, Cause, Error, Options, Row};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let result = read(file).map_err(|error| error.to_string());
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
    // JSON can escape what reading a text file changes.
    if !csv.contains('\r') && !csv.contains("\n\u{feff}") {
        match read(csv.as_bytes()) {
            Ok(rows) => assert_eq!(cells(&rows), expected),
            // A text whose lines read as rows can be sent only as JSON.
            Err(Error::Rows(problems)) => assert!(
                (problems.iter()).all(|problem| matches!(problem.cause, Cause::StrayQuotes { .. }))
            ),
            Err(error) => panic!("{error}"),
        }
    }

    let mut options = Options::default();
    options.keep_cells = true;
    match read_with(file, &options) {
        Ok(kept) => {
            assert_eq!(cells(&kept), expected);
            assert!(kept.iter().all(|row| row.cells.contains(&row.text)));
        }
        Err(Error::Rows(problems)) => assert_eq!(problems[0].cause, Cause::TooManyFields),
        Err(error) => panic!("{error}"),
    }

    let mut options = Options::default();
    options.names.set("text=Message body").unwrap();
    let renamed = json_lines.replace(",\"text\":", ",\"messageBody\":");
    assert_eq!(
        cells(&read_with(renamed.as_bytes(), &options).unwrap()),
        expected
    );
});

fn read(file: impl Read) -> Result<Vec<Row>, Error> {
    read_with(file, &Options::default())
}

fn read_with(file: impl Read, options: &Options) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    let layout = batch::read_with(file, options, |row| {
        rows.push(row);
        Ok(())
    })?;
    assert_eq!(layout.rows, rows.len());
    assert!(
        rows.iter()
            .all(|row| row.cells.len() <= layout.columns.len())
    );
    Ok(rows)
}

fn cells(rows: &[Row]) -> Vec<[&str; 3]> {
    rows.iter()
        .map(|row| [&*row.key, &row.conversation, &row.text])
        .collect()
}
