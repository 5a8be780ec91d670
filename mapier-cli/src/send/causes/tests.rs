use super::*;

#[test]
fn causes_beyond_the_limit_are_counted_together() {
    let mut causes = Causes::default();
    for code in 0..1000 {
        causes.add(Verdict::NotDone, &format!("failed ({code})"));
    }
    causes.add(Verdict::NotDone, "failed (0)");
    let lines: Vec<_> = causes.lines().collect();
    assert_eq!(lines.len(), MAX_CAUSES + 1);
    assert_eq!(
        lines[..2],
        ["980 not done: other causes", "2 not done: failed (0)"]
    );
}
