//! Checks that each relative link in a Markdown file leads to a file, and to a heading in it.

#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::process::{in_root, output, root};

pub(super) fn check() -> Result<()> {
    let listing = "ls-files --cached --others --exclude-standard *.md";
    let pages = output(in_root("git").args(listing.split(' ')))?;
    let pages: Vec<PathBuf> = pages.lines().map(|page| root().join(page)).collect();
    let mut broken = Vec::new();
    for page in pages.iter().filter(|page| page.exists()) {
        let links = broken_links(page)?;
        broken.extend(
            links
                .iter()
                .map(|link| format!("{}: {link}", page.display())),
        );
    }
    ensure!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
    eprintln!("The links of {} pages resolve", pages.len());
    Ok(())
}

fn broken_links(page: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(page)?;
    let links = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let broken = links.filter(|link| !link.contains(':') && !resolves(page, link));
    Ok(broken.map(String::from).collect())
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => page.to_owned(),
        path => page.with_file_name(path),
    };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).iter().any(|name| name == anchor))
}

/// The anchors that GitHub gives the headings. It numbers a repeated heading, but a link to that
/// would move whenever another is added, so it does not count.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}
