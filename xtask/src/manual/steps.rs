//! Reads the steps of a page from its code blocks.
//!
//! | Block | Is |
//! |---|---|
//! | `sh` | commands to run |
//! | `sh repeat` | commands that the reader repeats until their output is as shown |
//! | `sh slow` | commands that work only after a wait of minutes |
//! | `text` | lines that the commands before it must print, in order; `…` matches any text |
//! | any, after a sentence such as "Save this as `PATH`:" | a file to write |

#[cfg(test)]
mod tests;

use anyhow::{Result, bail};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex::Regex;

pub(super) struct Step {
    /// The heading that it stands under.
    pub(super) section: String,
    pub(super) action: Action,
}

pub(super) enum Action {
    Run(Commands),
    Save { path: String, text: String },
}

pub(super) struct Commands {
    pub(super) script: String,
    pub(super) repeat: bool,
    pub(super) slow: bool,
    expected: Vec<(String, Regex)>,
}

impl Commands {
    /// The first expected line that `output` lacks.
    pub(super) fn first_missing(&self, output: &str) -> Option<&str> {
        let mut lines = output.lines();
        let mut expected = self.expected.iter();
        let missing = expected.find(|(_, pattern)| !lines.any(|line| pattern.is_match(line)));
        missing.map(|(line, _)| line.as_str())
    }

    fn expect(&mut self, block: &str) -> Result<()> {
        for line in block.lines().filter(|line| *line != "…") {
            let pattern = format!("^{}$", regex::escape(line).replace('…', ".*"));
            self.expected.push((line.to_owned(), Regex::new(&pattern)?));
        }
        Ok(())
    }
}

pub(super) fn parse(page: &str) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::new();
    let mut section = String::new();
    let mut language = String::new();
    let mut save_as = None;
    // The text of the heading, paragraph or block that is being read.
    let mut text = String::new();
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::Paragraph) => text.clear(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                language = info.into_string();
                text.clear();
            }
            Event::Code(path) if text.ends_with("Save this as ") => {
                save_as = Some(path.into_string());
                text.clear();
            }
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => section.clone_from(&text),
            Event::End(TagEnd::CodeBlock) => {
                let text = std::mem::take(&mut text);
                let words: Vec<_> = language.split_whitespace().collect();
                let action = match (save_as.take(), words.as_slice()) {
                    (Some(path), _) => Action::Save { path, text },
                    (None, ["sh", marks @ ..]) => Action::Run(Commands {
                        script: text,
                        repeat: marks.contains(&"repeat"),
                        slow: marks.contains(&"slow"),
                        expected: Vec::new(),
                    }),
                    (None, ["text"]) => {
                        match steps.last_mut().map(|step| &mut step.action) {
                            Some(Action::Run(commands)) => commands.expect(&text)?,
                            _ => bail!("the output under `{section}` follows no commands"),
                        }
                        continue;
                    }
                    _ => continue,
                };
                let section = section.clone();
                steps.push(Step { section, action });
            }
            _ => {}
        }
    }
    Ok(steps)
}
