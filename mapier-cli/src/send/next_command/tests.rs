use super::*;

fn line(arguments: &[&str]) -> Option<CommandLine> {
    CommandLine::new(
        ["mapier", "send"]
            .iter()
            .chain(arguments)
            .map(OsString::from),
    )
}

#[test]
fn a_shell_reads_the_command_as_it_was_given() {
    let arguments = ["--batch", "Zoë's $list.csv", "--ledger", "my ledger"];
    let line = line(&[&arguments[..], &["--"]].concat()).unwrap();
    let words = shlex::split(&line.with_retry()).unwrap();
    assert_eq!(words[2..], [&arguments[..], &["--retry"]].concat());
    assert_eq!(
        line.list_unknown(),
        "mapier ledger list --verdict unknown --ledger 'my ledger'"
    );
}

#[test]
fn no_form_of_a_password_is_shown() {
    for url in [
        "postgres://app:secret@db/app",
        "postgres://app:se/c#r@et@db1,db2/app",
        "postgresql://db/app?password=secret",
        "postgres://db/app?sslpassword=secret",
        "postgres://db/app?pass%77ord=secret",
    ] {
        for arguments in [&["--ledger", url][..], &[&format!("--ledger={url}")]] {
            let line = line(arguments).unwrap();
            assert_eq!(line.unchanged(), "mapier send --ledger \"$LEDGER_URL\"");
            assert!(line.list_unknown().ends_with(HIDDEN_URL) && line.hides_ledger_url());
        }
    }
    let plain = line(&["--ledger", "postgres://app@db:5432/app"]).unwrap();
    assert!(plain.unchanged().contains("postgres://app@db:5432/app"));
}

#[test]
fn retry_is_added_once() {
    assert_eq!(
        line(&["--retry"]).unwrap().with_retry(),
        "mapier send --retry"
    );
}

#[test]
fn an_argument_that_would_be_printed_as_escapes_gives_no_command() {
    assert!(line(&["--ledger", "a\tb"]).is_none());
}
