//! libpq's password file, with lines of `host:port:database:user:password`.

use std::fs;
use std::path::Path;

/// The password on the first line that matches this host, port, database and user.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Option<String> {
    let file = fs::metadata(path).ok()?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0 {
        let path = path.display();
        tracing::warn!("{path} is ignored, because other users may use it; run `chmod 600` on it");
        return None;
    }
    let contents = file.is_file().then(|| fs::read(path).ok())??;
    String::from_utf8_lossy(&contents)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .find_map(|mut line| {
            for wanted in wanted {
                let is_wildcard = line.starts_with("*:");
                let (field, rest) = next_field(line);
                line = rest.filter(|_| is_wildcard || field == wanted)?;
            }
            Some(next_field(line).0)
        })
}

/// The text up to the first `:` that no backslash escapes, and what follows that.
fn next_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}
