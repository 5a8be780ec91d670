//! The position in a stream, and the loss of the stream.

use super::*;

#[test]
fn a_refused_stream_is_tried_for_as_long_as_the_refusal_may_pass() {
    let seconds_until_final = |status| {
        let mut machine = Rig::new().machine;
        (0..1000).find(|&s| (machine.handle_disconnected(Moment::new(s * SECOND), status)).is_err())
    };
    assert_eq!(seconds_until_final(Some(400)), Some(0));
    assert_eq!(seconds_until_final(Some(401)), Some(4));
    assert_eq!(seconds_until_final(Some(403)), Some(70));
    assert_eq!(seconds_until_final(Some(429)), Some(70));
    for status in [None, Some(204), Some(404), Some(503)] {
        assert_eq!(seconds_until_final(status), None);
    }
}

#[test]
fn a_gap_is_dated_from_when_the_last_event_came_and_not_from_when_it_was_read() {
    let (mut rig, _) = Rig::with_points(1);
    rig.wait(5);
    let caught_up = rig.time();
    rig.now += 600 * SECOND;
    // A process that was stopped sees its timer first.
    rig.wait(1);
    rig.update(0, 1);
    rig.wait(20);
    let gap = rig.replace_stream().remove(0);
    assert!(matches!(gap, Event::Gap(gap) if (gap.from, gap.to) == (caught_up, rig.time())));
}

#[test]
fn a_stream_without_hello_is_replaced_and_not_resumed() {
    let mut machine = Machine::new(Timeouts::default(), Checkpoint::default(), 7);
    machine.handle_connected(Moment::ZERO, Timestamp::UNIX_EPOCH);
    let replaced = (1..60).find(|&s| {
        let (name, id, data) = ("heartbeat", &*format!("s:{s}"), "");
        machine.handle_frame(Frame { name, id, data });
        machine
            .handle_caught_up(Moment::new(s * SECOND), Timestamp::UNIX_EPOCH)
            .is_some()
    });
    assert_eq!((replaced, machine.resume_id()), (Some(10), None));
}

#[test]
fn only_an_id_that_was_delivered_is_a_repeat() {
    let mut rig = Rig::new();
    let mut delivered = |id, data| rig.frame_with_id(id, "other", data).len();
    let counted = ["s1:5", "s1:9", "s1:5", "s1:7", "s1:7", "s1:10", "s1:9"];
    assert_eq!(counted.map(|id| delivered(id, "")), [1, 1, 0, 1, 0, 1, 0]);
    let opaque = [("x", "a"), ("x", "a"), ("x", "b"), ("", "a"), ("", "a")];
    assert_eq!(
        opaque.map(|(id, data)| delivered(id, data)),
        [1, 0, 1, 1, 1]
    );
}

#[test]
fn a_checkpoint_inside_an_array_neither_loses_nor_repeats_an_update() {
    let (mut rig, _) = Rig::with_points(3);
    let before = rig.machine.resume_id().unwrap().to_owned();
    let item = |n| json!({ "item": { "id": format!("p{n}"), "presentValue": 1 } });
    let data = json!([item(0), item(1), item(2)]).to_string();
    let (name, id, data) = ("object.values.update", "s1:99", &*data);
    for point in ["p0", "p1", "p2"] {
        assert_eq!(rig.machine.resume_id(), Some(&*before));
        (rig.machine).handle_frame(Frame { name, id, data });
        let event = rig.machine.poll_event();
        assert!(matches!(event, Some(Event::Update(update)) if update.object_id() == point));
        rig.restart();
        rig.restart();
        assert_eq!(rig.call(), None);
    }
    assert_eq!(rig.machine.resume_id(), Some(id));
    assert!(rig.frame_with_id(id, name, data).is_empty());
}

#[test]
fn a_replay_after_a_silent_connection_does_not_shorten_a_gap() {
    let (mut rig, _) = Rig::with_points(1);
    let last_heard = rig.time();
    rig.wait(75);
    rig.machine.handle_disconnected(rig.now, None).unwrap();
    rig.machine.handle_connected(rig.now, rig.time());
    rig.update(0, 1);
    assert!(matches!(rig.replace_stream()[0], Event::Gap(gap) if gap.from == last_heard));
}

#[test]
fn a_value_that_comes_back_is_no_repeat_where_events_share_an_id() {
    let mut rig = Rig::new();
    let delivered = ["1", "0", "1", "1"].map(|data| rig.frame_with_id("s1:", "other", data).len());
    assert_eq!(delivered, [1; 4]);
}
