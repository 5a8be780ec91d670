use super::*;

fn handle(frames: &mut Frames, status: &str, received_at: i64, now: i64) -> bool {
    let json = format!(r#"{{"commandId":"c","status":"{status}"}}"#);
    frames.handle(
        &Settlement::decode(&json).unwrap(),
        Stamp(received_at * 1000),
        Stamp(now * 1000),
    )
}

#[test]
fn a_copy_with_its_fields_in_another_order_is_still_a_copy() {
    let mut frames = Frames::default();
    assert!(handle(&mut frames, "ambiguous", 0, 0) && handle(&mut frames, "succeeded", 1, 1));
    let copy = Settlement::decode(r#"{ "status":"ambiguous", "commandId":"c" }"#).unwrap();
    assert!(!frames.handle(&copy, Stamp(2000), Stamp(2000)));
    frames.drop_current();
    assert!(!handle(&mut frames, "succeeded", 3, 3));
}

#[test]
fn an_older_frame_that_is_written_late_does_not_stand_but_still_forbids_a_retry() {
    let mut frames = Frames::default();
    assert!(handle(&mut frames, "failed", 9_000, 9_000));
    assert!(!handle(&mut frames, "ambiguous", 1_000, 20_000));
    assert_eq!(frames.settlement().unwrap().verdict(), Verdict::NotDone);
    assert!(frames.may_have_happened);
}

#[test]
fn a_slow_worker_that_writes_first_does_not_make_the_newer_frame_look_older() {
    let mut frames = Frames::default();
    assert!(handle(&mut frames, "ambiguous", 9_000, 9_000));
    assert!(!handle(&mut frames, "ambiguous", 1_000, 9_001));
    assert!(handle(&mut frames, "succeeded", 2_000, 9_001));
}

#[test]
fn a_new_frame_stands_after_the_clock_is_set_back() {
    let mut frames = Frames::default();
    assert!(handle(&mut frames, "ambiguous", 900_000, 900_000));
    assert!(handle(&mut frames, "succeeded", 5_000, 5_000));
}
