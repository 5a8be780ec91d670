#![cfg(target_os = "linux")]

use std::process::Command;
use std::time::Duration;

use super::Terminal;

#[test]
fn under_bsdutils_script_a_failed_command_ends_the_shell_and_a_verdict_does_not() {
    let directory = tempfile::tempdir().unwrap();
    let script_file = directory.path().join("step.sh");
    let mut terminal = Terminal::open(Command::new("script"), script_file).unwrap();
    let limit = Duration::from_secs(60);

    let output = terminal.run("test -t 1\n(exit 4)\necho \"status $?\"\n", limit);
    assert!(output.unwrap().contains("status 4\n"));
    let error = terminal
        .run("sleep 90 &\nfalse\ntrue\n", limit)
        .unwrap_err();
    let error = format!("{error:#}");
    assert!(error.contains("failed: false"), "{error}");
    assert!(error.contains("the shell has ended"), "{error}");
}
