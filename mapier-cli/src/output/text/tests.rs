use super::*;

#[test]
fn control_characters_are_shown_and_not_obeyed() {
    let mut line = Vec::new();
    Text::new(&mut line, false).styled(BAD, "é\x1b[2J\r\n\u{9b}\u{202e}🙂");
    assert_eq!(
        String::from_utf8(line).unwrap(),
        r"é\u{1b}[2J\r\n\u{9b}\u{202e}🙂"
    );
}
