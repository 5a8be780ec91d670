use super::*;

fn at(seconds: i64) -> Stamp {
    Stamp(seconds * 1_000_000)
}

#[test]
fn a_gap_that_comes_to_light_late_shortens_the_span_before_it() {
    let mut lanes = OwnLanes::new(true);
    lanes.open_span(at(10));
    lanes.close(at(50), None);
    lanes.closed.clear();
    lanes.open_span(at(60));
    lanes.handle_gap(at(50) - HEARTBEAT / 2, at(60));
    assert_eq!(lanes.closed, []);
    lanes.handle_gap(at(30), at(60));
    let ends: Vec<_> = lanes
        .closed
        .iter()
        .map(|span| (span.started_at, span.ended_at))
        .collect();
    assert_eq!(ends, [(at(10), at(30))]);
    assert_eq!(lanes.open.unwrap().started_at, at(60));
}
