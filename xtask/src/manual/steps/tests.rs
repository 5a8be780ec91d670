use super::{Action, parse};

#[test]
fn output_must_have_each_shown_line_whole_and_in_order() {
    let steps = parse("```sh\nls\n```\n\n```text\ndone (a)\n…\n2 rows in …\n```\n").unwrap();
    let Action::Run(commands) = &steps[0].action else {
        panic!("no commands");
    };
    for (output, missing) in [
        ("noise\ndone (a)\n2 rows in 5ms\n", None),
        ("not done (a)\n2 rows in 5ms\n", Some("done (a)")),
        ("2 rows in 5ms\ndone (a)\n", Some("2 rows in …")),
    ] {
        assert_eq!(commands.first_missing(output), missing);
    }
}

#[test]
fn only_a_block_that_the_page_says_to_save_becomes_a_file() {
    let page = "## Bot\n\nSave this as `a.rs`:\n\n```rust\nfirst\n```\n\n```rust\nsecond\n```\n";
    let steps = parse(page).unwrap();
    assert_eq!((steps.len(), steps[0].section.as_str()), (1, "Bot"));
    assert!(
        matches!(&steps[0].action, Action::Save { path, text } if path == "a.rs" && text == "first\n")
    );
}
