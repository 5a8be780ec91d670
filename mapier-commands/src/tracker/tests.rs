use super::*;
use crate::Verdict;

const ME: Owner = Owner(1, 0);
const MINUTE: Duration = Duration::from_secs(60);

/// One command on a clock that jumps to each wake-up.
struct Run {
    tracker: Tracker,
    entry: EntryRecord,
    conditions: Conditions,
    now: Moment,
    /// The ledger's clock at [`Moment::ZERO`].
    epoch: Stamp,
    posts: Vec<Duration>,
}

impl Run {
    fn new(limits: Limits) -> Self {
        let epoch = Stamp(1_800_000_000_000);
        let entry = EntryRecord {
            owner: Some(ME),
            recorded_at: epoch,
            ..EntryRecord::default()
        };
        Self {
            tracker: Tracker::new(ME, &entry, limits),
            entry,
            conditions: Conditions::default(),
            now: Moment::ZERO,
            epoch,
            posts: Vec::new(),
        }
    }

    fn stamp(&self) -> Stamp {
        self.epoch + self.now.since_origin()
    }

    fn step(&mut self) -> Step {
        let situation = Situation {
            now: self.now,
            ledger_now: self.stamp(),
            conditions: &self.conditions,
            owner_is_live: true,
            has_turn: true,
            has_slot: true,
        };
        self.tracker.next_step(&self.entry, &situation)
    }

    fn post(&mut self, reply: &Reply) {
        let attempt = self.tracker.next_attempt();
        if let Some(left) =
            self.entry
                .begin_attempt(attempt, self.tracker.limits.resend_window, self.stamp())
        {
            self.posts.extend(
                self.tracker
                    .handle_granted(self.now, self.now + left, &self.conditions)
                    .map(|_| self.now.since_origin()),
            );
            self.tracker.handle_reply(self.now, reply, 0.0);
            self.entry.handle_reply(attempt, reply, self.stamp());
        }
    }

    /// Answers every POST with `reply`, and returns the verdict and when it came.
    fn finish(&mut self, reply: &Reply) -> (Verdict, Duration) {
        loop {
            match self.step() {
                Step::Attempt => self.post(reply),
                Step::Wait { until } => self.now = until,
                Step::GiveUp(reason) => self.entry.give_up(reason, self.stamp()),
                Step::Finish => {
                    return (
                        self.entry.closed.as_ref().unwrap().verdict,
                        self.now.since_origin(),
                    );
                }
                step => panic!("{step:?}"),
            }
        }
    }
}

fn queued() -> Reply {
    Reply::Queued {
        command_id: "c".to_owned(),
        adopted: false,
    }
}

fn lost() -> Reply {
    Reply::Doubtful {
        cause: String::new(),
    }
}

fn with_timeout(timeout: Duration) -> Run {
    Run::new(Limits {
        timeout: Some(timeout),
        ..Limits::default()
    })
}

#[test]
fn a_settlement_is_awaited_for_six_minutes_or_for_the_timeout() {
    assert_eq!(
        Run::new(Limits::default()).finish(&queued()),
        (Verdict::Unknown, 6 * MINUTE)
    );
    for timeout in [MINUTE, 60 * MINUTE] {
        assert_eq!(
            with_timeout(timeout).finish(&queued()),
            (Verdict::Unknown, timeout)
        );
    }
}

#[test]
fn resends_fill_the_window_politely_and_end_inside_it() {
    for (reply, verdict) in [
        (lost(), Verdict::Unknown),
        (
            Reply::NotTaken {
                cause: String::new(),
            },
            Verdict::NotDone,
        ),
    ] {
        let mut run = with_timeout(60 * MINUTE);
        assert_eq!(run.finish(&reply).0, verdict);
        assert!(
            (9 * MINUTE..10 * MINUTE).contains(run.posts.last().unwrap()) && run.posts.len() < 50,
            "{:?}",
            run.posts
        );
    }
}

#[test]
fn setting_the_clock_back_stretches_no_deadline() {
    let mut run = Run::new(Limits::default());
    run.step();
    run.post(&lost());
    run.epoch = run.epoch - 9 * MINUTE;
    assert_eq!(run.finish(&lost()).0, Verdict::Unknown);
    assert!(*run.posts.last().unwrap() < 10 * MINUTE);
}

#[test]
fn a_worker_that_was_paused_past_the_window_withholds_its_post() {
    let mut run = Run::new(Limits::default());
    let window_ends = Moment::ZERO + 10 * MINUTE;
    assert_eq!(
        run.tracker
            .handle_granted(window_ends, window_ends, &Conditions::default()),
        None
    );
    let almost = window_ends - Duration::from_secs(2);
    assert_eq!(
        run.tracker
            .handle_granted(almost, window_ends, &Conditions::default()),
        Some(Duration::from_secs(2))
    );
}

#[test]
fn without_a_lane_a_first_attempt_is_given_up_but_a_resend_goes_out() {
    let mut run = with_timeout(Duration::from_secs(2));
    run.conditions.outage = Some(Outage::default());
    assert_eq!(
        (run.finish(&queued()), run.posts.len()),
        ((Verdict::NotDone, MINUTE / 2), 0)
    );

    let mut run = Run::new(Limits::default());
    run.step();
    run.post(&lost());
    run.conditions.outage = Some(Outage::default());
    assert_eq!(run.finish(&queued()).0, Verdict::Unknown);
    assert_eq!(run.posts, [Duration::ZERO, MINUTE / 2]);
}

#[test]
fn a_pause_is_kept_and_one_longer_than_the_window_ends_the_wait_at_once() {
    let mut run = Run::new(Limits::default());
    run.conditions.hold_until = Moment::ZERO + MINUTE;
    assert_eq!(run.finish(&queued()).0, Verdict::Unknown);
    assert_eq!(run.posts, [MINUTE]);

    let mut run = Run::new(Limits::default());
    run.conditions.hold_until = Moment::ZERO + 24 * 60 * MINUTE;
    assert_eq!(run.finish(&queued()), (Verdict::NotDone, Duration::ZERO));
}

#[test]
fn a_follower_ends_its_own_wait_and_leaves_the_entry_to_its_owner() {
    let mut run = with_timeout(MINUTE);
    run.entry.owner = Some(Owner(2, 0));
    run.entry.first_attempt_at = Some(run.epoch);
    assert_eq!(
        run.step(),
        Step::Wait {
            until: Moment::ZERO + MINUTE
        }
    );
    run.now += MINUTE;
    assert!(matches!(run.step(), Step::Leave(_)));
}
