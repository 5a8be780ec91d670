use super::share::part_of;
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const START: Stamp = Stamp(1_800_000_000_000_000);
const BACKLOG: Ready = Ready {
    resends: 0,
    singles: 0,
    batch_rows: 64,
    has_doubts: false,
};

fn settlement(status: &str) -> String {
    format!(r#"{{"commandId":"c","status":"{status}"}}"#)
}

/// Starts a command, and has Mapier queue it at once.
fn queue(pacer: &mut Pacer, now: Stamp) -> Slot {
    let mut slot = Slot::default();
    pacer.start(now, &mut slot, false);
    pacer.handle_reply(
        now,
        &mut slot,
        &Reply::Queued {
            command_id: "c".into(),
            adopted: false,
        },
    );
    slot
}

fn settle(pacer: &mut Pacer, now: Stamp, slot: &mut Slot, status: &str) {
    pacer.handle_settled(
        now,
        slot,
        &Settlement::decode(&settlement(status)).unwrap(),
        now,
    );
}

fn room(pacer: &mut Pacer, now: Stamp) -> usize {
    pacer.handle_timeout(now);
    pacer.allowance(now, BACKLOG, &[]).first_attempts
}

#[test]
fn probes_are_spaced_from_1_s_to_30_s_and_sending_then_starts_slowly() {
    let (mut pacer, mut now, mut waits) = (Pacer::new(1, 1024, None), START, Vec::new());
    for _ in 0..8 {
        let mut slot = queue(&mut pacer, now);
        assert!(
            waits.is_empty() || room(&mut pacer, now) == 0,
            "one probe at a time"
        );
        settle(&mut pacer, now, &mut slot, "expired");
        waits.push(pacer.poll_timeout(now).unwrap().as_secs());
        assert_eq!(room(&mut pacer, now), 0);
        now = now + pacer.poll_timeout(now).unwrap();
        assert_eq!(room(&mut pacer, now), 1);
    }
    assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30, 30]);
    let mut slot = queue(&mut pacer, now);
    assert!(
        pacer.pause_cause().is_some(),
        "a 202 says nothing about the line"
    );
    settle(&mut pacer, now + SECOND, &mut slot, "succeeded");
    assert_eq!(
        (room(&mut pacer, now + SECOND), pacer.pause_cause()),
        (4, None)
    );
}

#[test]
fn a_failure_that_settles_at_once_does_not_widen_the_window() {
    let mut pacer = Pacer::new(1, 1024, None);
    let mut slots: Vec<_> = (0..4).map(|_| queue(&mut pacer, START)).collect();
    settle(&mut pacer, START, &mut slots[3], "failed");
    assert_eq!(room(&mut pacer, START), 1);
}

#[test]
fn a_command_stops_counting_after_a_gap_after_later_ones_or_after_35_s() {
    let full = || {
        let mut pacer = Pacer::new(1, 2, None);
        let slots = [queue(&mut pacer, START), queue(&mut pacer, START)];
        assert_eq!(room(&mut pacer, START + SECOND), 0);
        (pacer, slots)
    };
    let (mut pacer, _) = full();
    pacer.handle_gap(START + SECOND, START + SECOND);
    assert_eq!(pacer.under_way(), 0);

    let (mut pacer, [_, mut later]) = full();
    settle(&mut pacer, START + SECOND, &mut later, "succeeded");
    assert_eq!(
        [3, 4].map(|seconds| room(&mut pacer, START + seconds * SECOND)),
        [1, 2]
    );

    let (mut pacer, _) = full();
    pacer.handle_timeout(START + SETTLEMENT_LIMIT);
    assert_eq!(pacer.under_way(), 0);
}

#[test]
fn a_pause_from_before_the_clock_was_set_back_does_not_hold_for_long() {
    let mut pacer = Pacer::new(1, 1024, None);
    let mut slot = queue(&mut pacer, START);
    settle(&mut pacer, START, &mut slot, "expired");
    assert!(room(&mut pacer, START - 3600 * SECOND) > 0);
}

#[test]
fn single_messages_come_first_and_the_longest_wait_gets_the_remainder() {
    let demand = |worker, singles, batch_rows| Demand {
        worker,
        under_way: 0,
        singles,
        batch_rows,
        waiting_since: Stamp(worker),
    };
    let workers = [demand(1, 0, 64), demand(2, 0, 64), demand(3, 1, 0)];
    let parts = |room| {
        [0, 1, 2].map(|me| {
            let peers: Vec<_> = workers
                .into_iter()
                .filter(|it| *it != workers[me])
                .collect();
            part_of(room, &workers[me], &peers)
        })
    };
    assert_eq!(
        [parts(1), parts(2), parts(10)],
        [[0, 0, 1], [1, 0, 1], [5, 4, 1]]
    );
}

#[test]
fn an_attempt_is_held_back_if_other_workers_have_taken_its_room_meanwhile() {
    for (elsewhere, may_leave) in [(0, true), (5, true), (6, false)] {
        let (mut pacer, mut slot) = (Pacer::new(1, 1024, None), Slot::default());
        pacer.start(START, &mut slot, false);
        let peer = Demand {
            worker: 2,
            under_way: elsewhere,
            ..Demand::default()
        };
        pacer.handle_shared(START, &Pace::default(), &[peer]);
        assert_eq!(pacer.confirm(START, &slot), may_leave, "{elsewhere}");
    }
}

#[test]
fn refusals_of_the_account_pause_sending_and_those_of_a_command_do_not() {
    let refusals = [
        (403, "", true),
        (308, "", true),
        (404, "no_connector", true),
        (404, "", false),
        (400, "", false),
    ];
    for (status, body, pauses) in refusals {
        let mut pacer = Pacer::new(1, 1024, None);
        let reply = Reply::Refused(crate::Reason::Refused {
            status,
            body: body.to_owned(),
        });
        for _ in 0..3 {
            let mut slot = Slot::default();
            pacer.start(START, &mut slot, false);
            pacer.handle_reply(START, &mut slot, &reply);
        }
        assert_eq!(pacer.pause_cause().is_some(), pauses, "{status} {body}");
    }
}
