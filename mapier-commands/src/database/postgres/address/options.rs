//! The `options` parameter: command-line arguments for the server.

/// Returns the `search_path` that the options set, and the other options.
pub(super) fn take_search_path(options: &str) -> (Option<String>, String) {
    let (mut search_path, mut kept) = (None, Vec::new());
    let mut words = split(options).into_iter();
    while let Some(mut word) = words.next() {
        if word == "-c" {
            word.extend(words.next());
        }
        let setting = word.strip_prefix("-c").or_else(|| word.strip_prefix("--"));
        match setting.and_then(|setting| setting.split_once('=')) {
            Some((name, value)) if name.replace('-', "_").eq_ignore_ascii_case("search_path") => {
                search_path = Some(value.to_owned());
            }
            _ => kept.push(escape(&word)),
        }
    }
    (search_path, kept.join(" "))
}

/// Splits at white space, as the server does. A backslash escapes the next character.
fn split(options: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

fn escape(word: &str) -> String {
    let mut escaped = String::new();
    for character in word.chars() {
        if character == '\\' || character.is_ascii_whitespace() {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
