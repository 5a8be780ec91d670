//! The commands that a batch's summary suggests, made from the user's own arguments.

use std::ffi::OsString;

use crate::output::text::acts_on_terminal;

/// Replaces a ledger URL that may hold a password. If the variable is unset, the command fails.
/// `$MAPIER_LEDGER` would not do: it may name another ledger, which would send every row again.
const HIDDEN_URL: &str = "\"$LEDGER_URL\"";

/// The process's arguments, each quoted for a POSIX shell.
pub(super) struct CommandLine {
    words: Vec<String>,
    /// The words among them that name the ledger.
    ledger: Vec<String>,
}

impl CommandLine {
    /// `None` if an argument cannot be printed exactly: a changed path could be another ledger.
    pub(super) fn new(arguments: impl IntoIterator<Item = OsString>) -> Option<Self> {
        let (mut words, mut ledger) = (Vec::new(), Vec::new());
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let argument = argument.to_str()?;
            let location = match argument.strip_prefix("--ledger=") {
                Some(location) => location.to_owned(),
                None if argument == "--ledger" => arguments.next()?.into_string().ok()?,
                // Drop it: a batch has no positional argument, and `--retry` may be appended.
                None if argument == "--" => continue,
                None => {
                    words.push(quote(argument)?);
                    continue;
                }
            };
            ledger = if may_hold_password(&location) {
                vec!["--ledger".to_owned(), HIDDEN_URL.to_owned()]
            } else if location.starts_with('-') {
                vec![quote(argument)?]
            } else {
                vec!["--ledger".to_owned(), quote(&location)?]
            };
            words.extend_from_slice(&ledger);
        }
        Some(Self { words, ledger })
    }

    pub(super) fn unchanged(&self) -> String {
        self.words.join(" ")
    }

    pub(super) fn with_retry(&self) -> String {
        if self.words.iter().any(|word| word == "--retry") {
            return self.unchanged();
        }
        format!("{} --retry", self.unchanged())
    }

    pub(super) fn list_unknown(&self) -> String {
        let program = self.words.first().map_or("mapier", String::as_str);
        let mut words = vec![program, "ledger list --verdict unknown"];
        words.extend(self.ledger.iter().map(String::as_str));
        words.join(" ")
    }

    pub(super) fn hides_ledger_url(&self) -> bool {
        self.ledger.iter().any(|word| word == HIDDEN_URL)
    }
}

fn quote(word: &str) -> Option<String> {
    let quoted = shlex::try_quote(word).ok()?;
    (!word.contains(acts_on_terminal)).then(|| quoted.into_owned())
}

/// The URL is not parsed, since a password with a stray `/` or `#` would end up in another part.
fn may_hold_password(location: &str) -> bool {
    location.split_once("://").is_some_and(|(_, rest)| {
        let credentials = rest.rsplit_once('@').map_or("", |(before, _)| before);
        credentials.contains(':') || rest.contains('%') || rest.to_lowercase().contains("password")
    })
}

#[cfg(test)]
mod tests;
