//! Which frames are copies, and which times are gaps, on a passed-in clock.

use std::ops::Range;
use std::time::Duration;

use mapier_stream::lanes::{LaneAction, Lanes};
use mapier_stream::{Ending, Moment, Policy};
use sse_wire::Event;

use crate::{millis, secs};

const RECEIPT: Event<'static> = Event::new("{}").with_name("receipt");
const AMBIGUOUS: Event<'static> =
    Event::new(r#"{"commandId":"c","status":"ambiguous"}"#).with_name("command");
const SUCCEEDED: Event<'static> =
    Event::new(r#"{"commandId":"c","status":"succeeded"}"#).with_name("command");

struct Harness {
    lanes: Lanes,
    now: Moment,
    gaps: Vec<Range<Moment>>,
}

impl Harness {
    /// Lane 0 is open, and lane 1 is being dialled.
    fn dialling() -> Self {
        let mut harness = Self {
            lanes: Lanes::new(&Policy::default(), 2, Moment::ZERO, 1),
            now: Moment::ZERO,
            gaps: Vec::new(),
        };
        harness.connect();
        assert_eq!(harness.dial(), 1);
        harness
    }

    fn both_open() -> Self {
        let mut harness = Self::dialling();
        harness.open(1);
        harness
    }

    fn next_action(&mut self) -> LaneAction {
        loop {
            match self.lanes.poll_action() {
                Some(LaneAction::Gap(gap)) => self.gaps.push(gap),
                Some(action) => return action,
                None => {
                    self.now = self.now.max(self.lanes.poll_timeout().unwrap());
                    self.lanes.handle_timeout(self.now);
                }
            }
        }
    }

    fn dial(&mut self) -> usize {
        let LaneAction::Connect(lane) = self.next_action() else {
            panic!("expected a dial")
        };
        lane
    }

    fn open(&mut self, lane: usize) {
        self.now += millis(300);
        self.lanes.handle_opened(self.now, lane);
    }

    fn connect(&mut self) {
        let lane = self.dial();
        self.open(lane);
    }

    fn hear(&mut self, wait: Duration, lane: usize) -> Moment {
        self.now += wait;
        self.lanes.handle_bytes(self.now, lane);
        self.now
    }

    fn cut(&mut self, lane: usize) {
        self.lanes.handle_closed(self.now, lane, Ending::Dropped);
    }

    fn delivers(&mut self, lane: usize, frame: Event<'_>) -> bool {
        self.hear(Duration::ZERO, lane);
        self.lanes.handle_frame(self.now, lane, frame)
    }

    fn count(&mut self, lanes: &[usize], frame: Event<'_>) -> usize {
        lanes
            .iter()
            .filter(|&&lane| self.delivers(lane, frame))
            .count()
    }

    fn gaps(mut self) -> Vec<Range<Moment>> {
        while let Some(LaneAction::Gap(gap)) = self.lanes.poll_action() {
            self.gaps.push(gap);
        }
        self.gaps
    }
}

#[test]
fn a_frame_with_an_identity_is_delivered_once_however_often_it_comes() {
    for frame in [
        RECEIPT.with_id("1"),
        SUCCEEDED,
        Event::new(r#"{"externalId":"m"}"#),
    ] {
        let mut harness = Harness::both_open();
        assert!(harness.delivers(1, frame));
        assert_eq!(harness.count(&[1, 0, 0], frame), 0);
        harness.cut(0);
        harness.connect();
        assert!(!harness.delivers(0, frame));
    }
}

#[test]
fn events_that_read_the_same_are_each_delivered_in_any_interleaving() {
    for frame in [
        RECEIPT,
        RECEIPT.with_id(""),
        Event::new(r#"{"text":"ok"}"#),
        Event::new("not JSON").with_name("command"),
    ] {
        for order in [[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1], [1, 0, 0, 1, 1, 0]] {
            assert_eq!(Harness::both_open().count(&order, frame), 3);
        }
    }
}

#[test]
fn an_inherited_id_neither_joins_nor_parts_frames() {
    let mut harness = Harness::both_open();
    assert_eq!(harness.count(&[0, 0], RECEIPT.with_inherited_id("1")), 2);
    assert_eq!(harness.count(&[1, 1], RECEIPT.with_inherited_id("2")), 0);
}

#[test]
fn frames_that_differ_in_id_name_or_data_are_all_delivered() {
    let mut harness = Harness::both_open();
    for frame in [
        RECEIPT.with_id("1"),
        RECEIPT.with_id("2"),
        RECEIPT.with_id("1").with_name("other"),
        SUCCEEDED.with_id("1"),
        AMBIGUOUS.with_id("1"),
    ] {
        assert_eq!(harness.count(&[0, 1], frame), 1);
    }
}

#[test]
fn a_twin_of_a_frame_from_before_the_lane_was_dialled_is_no_copy() {
    let mut harness = Harness::both_open();
    harness.cut(1);
    assert!(harness.delivers(0, RECEIPT));
    harness.connect();
    assert_eq!(harness.count(&[1, 0], RECEIPT), 1);
    assert!(harness.delivers(1, RECEIPT));
}

#[test]
fn a_frame_from_while_the_lane_was_dialled_is_a_copy_only_straight_after_it_opens() {
    for (wait, delivered) in [(millis(10), false), (secs(5), true)] {
        let mut harness = Harness::dialling();
        assert!(harness.delivers(0, RECEIPT));
        harness.open(1);
        harness.now += wait;
        assert_eq!(harness.delivers(1, RECEIPT), delivered);
    }
}

#[test]
fn once_the_other_lane_is_gone_a_recurring_text_is_delivered_and_a_unique_one_is_not() {
    let mut harness = Harness::both_open();
    let unique = Event::new("{}").with_name("other");
    assert_eq!(
        harness.count(&[0, 1, 0], RECEIPT) + harness.count(&[0], unique),
        3
    );
    harness.cut(0);
    assert!(harness.delivers(1, RECEIPT));
    assert!(!harness.delivers(1, unique));
}

#[test]
fn a_slow_lane_does_not_bring_back_an_older_frame() {
    let mut harness = Harness::both_open();
    assert!(harness.delivers(0, AMBIGUOUS) && harness.delivers(0, SUCCEEDED));
    assert!(!harness.delivers(1, AMBIGUOUS) && !harness.delivers(1, SUCCEEDED));

    // The young lane never saw the first frame, and the slow one has yet to bring it.
    let mut harness = Harness::both_open();
    assert!(harness.delivers(1, SUCCEEDED));
    assert!(!harness.delivers(0, AMBIGUOUS) && !harness.delivers(0, SUCCEEDED));
}

#[test]
fn a_lane_that_has_caught_up_delivers_a_changed_frame_at_once() {
    let mut harness = Harness::both_open();
    assert_eq!(harness.count(&[1, 0], AMBIGUOUS), 1);
    assert!(harness.delivers(0, SUCCEEDED));
}

#[test]
fn a_flood_on_one_lane_takes_bounded_memory() {
    let mut harness = Harness::both_open();
    for number in 0..700_000 {
        assert!(
            harness
                .lanes
                .handle_frame(harness.now, 0, Event::new(&number.to_string()))
        );
    }
    assert!(harness.lanes.footprint() < 700_000);
}

#[test]
fn a_gap_runs_from_the_last_byte_to_the_next_opening() {
    let mut harness = Harness::both_open();
    harness.hear(secs(10), 0);
    let last_byte = harness.hear(secs(1), 1);
    harness.now += secs(20);
    harness.cut(0);
    harness.cut(1);
    harness.connect();
    let reopened = harness.now;
    assert_eq!(harness.gaps(), [last_byte..reopened]);
}

#[test]
fn a_drop_that_the_other_lane_covered_is_no_gap() {
    let mut harness = Harness::both_open();
    for lane in [0, 1, 0, 1] {
        harness.hear(secs(10), lane);
        harness.cut(lane);
        harness.connect();
    }
    assert_eq!(harness.gaps(), []);
}

#[test]
fn a_reconnect_beside_a_lane_that_had_died_in_silence_is_a_gap() {
    let mut harness = Harness::both_open();
    let last_byte = harness.hear(secs(10), 0);
    harness.cut(0);
    harness.connect();
    let reopened = harness.now;
    assert!(matches!(harness.next_action(), LaneAction::Close(1, _)));
    assert_eq!(harness.gaps(), [last_byte..reopened]);
}

#[test]
fn bytes_that_waited_through_a_pause_do_not_shorten_a_gap() {
    let mut harness = Harness::both_open();
    let paused = harness.hear(secs(10), 0);
    harness.now += secs(20);
    harness.lanes.handle_pause(harness.now, secs(20));
    for lane in [0, 1] {
        harness.hear(secs(3), lane);
        harness.lanes.handle_ended(harness.now, lane);
    }
    harness.connect();
    assert_eq!(harness.gaps()[0].start, paused);
}

#[test]
fn an_orderly_end_covers_a_quiet_spell_but_not_events_that_passed_the_lane_by() {
    for (is_stalled, gaps) in [(false, 0), (true, 1)] {
        let mut harness = Harness::both_open();
        harness.hear(secs(10), 0);
        harness.lanes.handle_ended(harness.now, 0);
        harness.connect();
        if is_stalled {
            assert!(harness.delivers(0, SUCCEEDED));
        }
        harness.now += secs(3);
        harness.lanes.handle_ended(harness.now, 1);
        assert_eq!(harness.gaps().len(), gaps);
    }
}

#[test]
fn a_lane_that_joins_a_run_of_identical_frames_neither_loses_nor_doubles_one() {
    for (carries_the_early_ones, order) in [
        (false, [0, 1]),
        (false, [1, 0]),
        (true, [0, 1]),
        (true, [1, 0]),
    ] {
        let mut harness = Harness::dialling();
        let mut delivered = harness.count(&[0; 30], RECEIPT);
        harness.open(1);
        if carries_the_early_ones {
            delivered += harness.count(&[1; 30], RECEIPT);
        }
        for _ in 0..200 {
            harness.now += millis(10);
            delivered += harness.count(&order, RECEIPT);
        }
        // Lane 0 has ended, and that has yet to be noticed.
        assert_eq!(delivered + harness.count(&[1; 3], RECEIPT), 233);
    }
}

#[test]
fn a_match_by_counting_does_not_let_an_older_frame_back() {
    let mut harness = Harness::both_open();
    assert!(harness.delivers(1, SUCCEEDED) && harness.delivers(1, RECEIPT));
    assert!(!harness.delivers(0, RECEIPT) && !harness.delivers(0, AMBIGUOUS));
}

#[test]
fn a_spare_that_hangs_does_not_hold_up_the_last_lanes_replacement() {
    let mut harness = Harness::dialling();
    harness.now += secs(7);
    let dropped = harness.now;
    harness.cut(0);
    assert!(matches!(harness.next_action(), LaneAction::Close(1, _)));
    assert_eq!((harness.dial(), harness.now), (0, dropped));
}

#[test]
fn a_lane_that_events_pass_by_is_replaced_long_before_its_idle_timeout() {
    let mut harness = Harness::both_open();
    harness.now += secs(3);
    assert!(harness.delivers(0, SUCCEEDED));
    let missed = harness.now;
    assert!(matches!(harness.next_action(), LaneAction::Close(1, _)));
    assert_eq!((harness.dial(), harness.now), (1, missed + secs(10)));
}

#[test]
fn an_event_that_may_predate_a_lane_does_not_count_against_it() {
    let mut harness = Harness::both_open();
    let opened = harness.now;
    harness.now += secs(1);
    assert!(harness.delivers(0, SUCCEEDED));
    assert!(harness.lanes.poll_timeout() >= Some(opened + secs(60)));
}

#[test]
fn a_connection_that_was_being_dialled_during_a_pause_is_behind_too() {
    let mut harness = Harness::dialling();
    harness.now += secs(10);
    harness.lanes.handle_pause(harness.now, secs(10));
    harness.open(1);
    let opened = harness.now;
    harness.hear(secs(5), 1);
    harness.cut(0);
    harness.cut(1);
    harness.connect();
    assert_eq!(harness.gaps().last().unwrap().start, opened);
}

#[test]
fn a_shared_frame_shows_that_even_a_brief_overlap_was_no_gap() {
    let mut harness = Harness::dialling();
    assert!(harness.delivers(0, SUCCEEDED));
    harness.open(1);
    assert!(!harness.delivers(1, SUCCEEDED));
    harness.hear(millis(100), 0);
    harness.cut(0);
    assert_eq!(harness.gaps(), []);
}

#[test]
fn catching_up_with_one_connection_does_not_let_a_frame_pass_a_later_ones() {
    let failed = Event::new(r#"{"commandId":"c","status":"failed"}"#).with_name("command");
    let mut harness = Harness::both_open();
    assert!(harness.delivers(1, AMBIGUOUS));
    harness.cut(1);
    harness.connect();
    assert!(harness.delivers(1, SUCCEEDED));
    assert!(!harness.delivers(0, AMBIGUOUS) && !harness.delivers(0, failed));
}
