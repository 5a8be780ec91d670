use super::*;

fn at(seconds: i64) -> Stamp {
    Stamp(seconds * 1_000_000)
}

fn span(from: i64, to: i64, is_open: bool) -> Span {
    Span {
        id: from,
        may_listen: true,
        started_at: at(from),
        ended_at: at(to),
        is_open,
    }
}

fn gap(from: i64, to: i64) -> LedgerGap {
    LedgerGap {
        from: at(from),
        to: at(to),
    }
}

#[test]
fn a_gap_is_a_time_that_no_span_covers_in_whatever_order_they_come() {
    let spans =
        [(30, 40), (0, 10), (5, 20), (6, 7), (40, 45)].map(|(from, to)| span(from, to, false));
    assert_eq!(find_gaps(&spans, at(45)), [gap(20, 30)]);
    assert_eq!(find_gaps(&spans, at(50)), [gap(20, 30), gap(45, 50)]);
}

#[test]
fn a_killed_listener_covers_only_up_to_what_it_had_stored() {
    let spans = [span(0, 10, true), span(11, 12, true)];
    assert_eq!(find_gaps(&spans, at(12)), [], "its lease still runs");
    assert_eq!(find_gaps(&spans, at(13)), [gap(10, 11)]);
}

#[test]
fn a_gap_that_starts_where_a_told_one_ended_is_told_too() {
    let mut reporter = GapReporter::default();
    reporter.new_gaps(&[], at(0));
    // A lane that drops before it has brought a byte leaves a span of no length.
    let mut spans = vec![span(1, 2, false), span(3, 3, false)];
    assert_eq!(reporter.new_gaps(&spans, at(4)), [gap(2, 3)]);
    spans.push(span(60, 61, true));
    assert_eq!(reporter.new_gaps(&spans, at(61)), [gap(3, 60)]);
}

#[test]
fn a_restart_reports_the_time_away_once_and_no_older_gap() {
    let mut spans = vec![span(0, 10, false), span(20, 30, false)];
    let mut reporter = GapReporter::default();
    assert_eq!(reporter.new_gaps(&spans, at(90_000)), []);
    spans.push(span(90_001, 90_002, true));
    assert_eq!(reporter.new_gaps(&spans, at(90_002)), [gap(30, 90_001)]);
    assert_eq!(reporter.new_gaps(&spans, at(90_003)), []);
    spans[1].ended_at = at(21);
    assert_eq!(reporter.new_gaps(&spans, at(90_003)), [gap(21, 90_001)]);
}
