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

struct Bench {
    lanes: Lanes,
    now: Moment,
    gaps: Vec<Range<Moment>>,
}

impl Bench {
    /// Lane 0 is open, and lane 1 is being dialled.
    fn dialling() -> Self {
        let mut bench = Self {
            lanes: Lanes::new(&Policy::default(), 2, Moment::ZERO, 1),
            now: Moment::ZERO,
            gaps: Vec::new(),
        };
        bench.connect();
        assert_eq!(bench.dial(), 1);
        bench
    }

    fn both_open() -> Self {
        let mut bench = Self::dialling();
        bench.open(1);
        bench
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
        let mut bench = Bench::both_open();
        assert!(bench.delivers(1, frame));
        assert_eq!(bench.count(&[1, 0, 0], frame), 0);
        bench.cut(0);
        bench.connect();
        assert!(!bench.delivers(0, frame));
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
            assert_eq!(Bench::both_open().count(&order, frame), 3);
        }
    }
}

#[test]
fn an_inherited_id_neither_joins_nor_parts_frames() {
    let mut bench = Bench::both_open();
    assert_eq!(bench.count(&[0, 0], RECEIPT.with_inherited_id("1")), 2);
    assert_eq!(bench.count(&[1, 1], RECEIPT.with_inherited_id("2")), 0);
}

#[test]
fn frames_that_differ_in_id_name_or_data_are_all_delivered() {
    let mut bench = Bench::both_open();
    for frame in [
        RECEIPT.with_id("1"),
        RECEIPT.with_id("2"),
        RECEIPT.with_id("1").with_name("other"),
        SUCCEEDED.with_id("1"),
        AMBIGUOUS.with_id("1"),
    ] {
        assert_eq!(bench.count(&[0, 1], frame), 1);
    }
}

#[test]
fn a_twin_of_a_frame_from_before_the_lane_was_dialled_is_no_copy() {
    let mut bench = Bench::both_open();
    bench.cut(1);
    assert!(bench.delivers(0, RECEIPT));
    bench.connect();
    assert_eq!(bench.count(&[1, 0], RECEIPT), 1);
    assert!(bench.delivers(1, RECEIPT));
}

#[test]
fn a_frame_from_while_the_lane_was_dialled_is_a_copy_only_straight_after_it_opens() {
    for (wait, delivered) in [(millis(10), false), (secs(5), true)] {
        let mut bench = Bench::dialling();
        assert!(bench.delivers(0, RECEIPT));
        bench.open(1);
        bench.now += wait;
        assert_eq!(bench.delivers(1, RECEIPT), delivered);
    }
}

#[test]
fn once_the_other_lane_is_gone_a_recurring_text_is_delivered_and_a_unique_one_is_not() {
    let mut bench = Bench::both_open();
    let unique = Event::new("{}").with_name("other");
    assert_eq!(
        bench.count(&[0, 1, 0], RECEIPT) + bench.count(&[0], unique),
        3
    );
    bench.cut(0);
    assert!(bench.delivers(1, RECEIPT));
    assert!(!bench.delivers(1, unique));
}

#[test]
fn a_slow_lane_does_not_bring_back_an_older_frame() {
    let mut bench = Bench::both_open();
    assert!(bench.delivers(0, AMBIGUOUS) && bench.delivers(0, SUCCEEDED));
    assert!(!bench.delivers(1, AMBIGUOUS) && !bench.delivers(1, SUCCEEDED));

    // The young lane never saw the first frame, and the slow one has yet to bring it.
    let mut bench = Bench::both_open();
    assert!(bench.delivers(1, SUCCEEDED));
    assert!(!bench.delivers(0, AMBIGUOUS) && !bench.delivers(0, SUCCEEDED));
}

#[test]
fn a_lane_that_has_caught_up_delivers_a_changed_frame_at_once() {
    let mut bench = Bench::both_open();
    assert_eq!(bench.count(&[1, 0], AMBIGUOUS), 1);
    assert!(bench.delivers(0, SUCCEEDED));
}

#[test]
fn a_flood_on_one_lane_takes_bounded_memory() {
    let mut bench = Bench::both_open();
    for number in 0..700_000 {
        assert!(
            bench
                .lanes
                .handle_frame(bench.now, 0, Event::new(&number.to_string()))
        );
    }
    assert!(bench.lanes.footprint() < 700_000);
}

#[test]
fn a_gap_runs_from_the_last_byte_to_the_next_opening() {
    let mut bench = Bench::both_open();
    bench.hear(secs(10), 0);
    let last_byte = bench.hear(secs(1), 1);
    bench.now += secs(20);
    bench.cut(0);
    bench.cut(1);
    bench.connect();
    let reopened = bench.now;
    assert_eq!(bench.gaps(), [last_byte..reopened]);
}

#[test]
fn a_drop_that_the_other_lane_covered_is_no_gap() {
    let mut bench = Bench::both_open();
    for lane in [0, 1, 0, 1] {
        bench.hear(secs(10), lane);
        bench.cut(lane);
        bench.connect();
    }
    assert_eq!(bench.gaps(), []);
}

#[test]
fn a_reconnect_beside_a_lane_that_had_died_in_silence_is_a_gap() {
    let mut bench = Bench::both_open();
    let last_byte = bench.hear(secs(10), 0);
    bench.cut(0);
    bench.connect();
    let reopened = bench.now;
    assert!(matches!(bench.next_action(), LaneAction::Close(1, _)));
    assert_eq!(bench.gaps(), [last_byte..reopened]);
}

#[test]
fn bytes_that_waited_through_a_pause_do_not_shorten_a_gap() {
    let mut bench = Bench::both_open();
    let paused = bench.hear(secs(10), 0);
    bench.now += secs(20);
    bench.lanes.handle_pause(bench.now, secs(20));
    for lane in [0, 1] {
        bench.hear(secs(3), lane);
        bench.lanes.handle_ended(bench.now, lane);
    }
    bench.connect();
    assert_eq!(bench.gaps()[0].start, paused);
}

#[test]
fn an_orderly_end_covers_a_quiet_spell_but_not_events_that_passed_the_lane_by() {
    for (is_stalled, gaps) in [(false, 0), (true, 1)] {
        let mut bench = Bench::both_open();
        bench.hear(secs(10), 0);
        bench.lanes.handle_ended(bench.now, 0);
        bench.connect();
        if is_stalled {
            assert!(bench.delivers(0, SUCCEEDED));
        }
        bench.now += secs(3);
        bench.lanes.handle_ended(bench.now, 1);
        assert_eq!(bench.gaps().len(), gaps);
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
        let mut bench = Bench::dialling();
        let mut delivered = bench.count(&[0; 30], RECEIPT);
        bench.open(1);
        if carries_the_early_ones {
            delivered += bench.count(&[1; 30], RECEIPT);
        }
        for _ in 0..200 {
            bench.now += millis(10);
            delivered += bench.count(&order, RECEIPT);
        }
        // Lane 0 has ended, and that has yet to be noticed.
        assert_eq!(delivered + bench.count(&[1; 3], RECEIPT), 233);
    }
}

#[test]
fn a_match_by_counting_does_not_let_an_older_frame_back() {
    let mut bench = Bench::both_open();
    assert!(bench.delivers(1, SUCCEEDED) && bench.delivers(1, RECEIPT));
    assert!(!bench.delivers(0, RECEIPT) && !bench.delivers(0, AMBIGUOUS));
}

#[test]
fn a_spare_that_hangs_does_not_hold_up_the_last_lanes_replacement() {
    let mut bench = Bench::dialling();
    bench.now += secs(7);
    let dropped = bench.now;
    bench.cut(0);
    assert!(matches!(bench.next_action(), LaneAction::Close(1, _)));
    assert_eq!((bench.dial(), bench.now), (0, dropped));
}

#[test]
fn a_lane_that_events_pass_by_is_replaced_long_before_its_idle_timeout() {
    let mut bench = Bench::both_open();
    bench.now += secs(3);
    assert!(bench.delivers(0, SUCCEEDED));
    let missed = bench.now;
    assert!(matches!(bench.next_action(), LaneAction::Close(1, _)));
    assert_eq!((bench.dial(), bench.now), (1, missed + secs(10)));
}

#[test]
fn an_event_that_may_predate_a_lane_does_not_count_against_it() {
    let mut bench = Bench::both_open();
    let opened = bench.now;
    bench.now += secs(1);
    assert!(bench.delivers(0, SUCCEEDED));
    assert!(bench.lanes.poll_timeout() >= Some(opened + secs(60)));
}

#[test]
fn a_connection_that_was_being_dialled_during_a_pause_is_behind_too() {
    let mut bench = Bench::dialling();
    bench.now += secs(10);
    bench.lanes.handle_pause(bench.now, secs(10));
    bench.open(1);
    let opened = bench.now;
    bench.hear(secs(5), 1);
    bench.cut(0);
    bench.cut(1);
    bench.connect();
    assert_eq!(bench.gaps().last().unwrap().start, opened);
}

#[test]
fn a_shared_frame_shows_that_even_a_brief_overlap_was_no_gap() {
    let mut bench = Bench::dialling();
    assert!(bench.delivers(0, SUCCEEDED));
    bench.open(1);
    assert!(!bench.delivers(1, SUCCEEDED));
    bench.hear(millis(100), 0);
    bench.cut(0);
    assert_eq!(bench.gaps(), []);
}

#[test]
fn catching_up_with_one_connection_does_not_let_a_frame_pass_a_later_ones() {
    let failed = Event::new(r#"{"commandId":"c","status":"failed"}"#).with_name("command");
    let mut bench = Bench::both_open();
    assert!(bench.delivers(1, AMBIGUOUS));
    bench.cut(1);
    bench.connect();
    assert!(bench.delivers(1, SUCCEEDED));
    assert!(!bench.delivers(0, AMBIGUOUS) && !bench.delivers(0, failed));
}
