use super::*;

/// The messages over `seconds`, given the cause of the pause in each.
fn messages(seconds: u64, cause_at: impl Fn(u64) -> Option<String>) -> Vec<String> {
    let (mut pauses, start, mut messages) = (PauseReporter::default(), Instant::now(), Vec::new());
    for second in 0..seconds {
        let now = start + Duration::from_secs(second);
        match cause_at(second) {
            Some(cause) => pauses.handle_paused(now, cause),
            None => messages.extend(pauses.handle_resumed(now)),
        }
        messages.extend(pauses.poll_warning(now));
    }
    messages
}

#[test]
fn a_long_pause_is_shown_at_its_start_each_minute_and_at_its_end() {
    assert_eq!(
        messages(100, |second| (second < 90).then(|| format!("try {second}"))),
        [
            "sending is paused: try 0",
            "sending has been paused for 1m: try 60",
            "Sending goes on after a pause of 1m 30s (try 89)"
        ]
    );
}

#[test]
fn short_pauses_are_shown_once_a_minute_and_a_lasting_one_always() {
    let short = messages(120, |second| (second % 2 == 0).then(String::new));
    assert_eq!(short.len(), 4, "{short:?}");
    let lasting = messages(20, |second| (second != 1).then(String::new));
    assert_eq!(lasting.len(), 3, "{lasting:?}");
}
