use super::*;
use crate::Verdict;
use crate::record::Request;

const ME: WorkerId = 1;
const MINUTE: Duration = Duration::from_secs(60);

/// One command on a clock that jumps to each wake-up.
struct Run {
    tracker: Tracker,
    entry: Record,
    conditions: Conditions,
    batch_role: Option<BatchRole>,
    now: Moment,
    /// The ledger's clock at [`Moment::ZERO`].
    epoch: Stamp,
    posts: Vec<Duration>,
}

impl Run {
    fn new(limits: Limits) -> Self {
        let epoch = Stamp(1_800_000_000_000_000);
        let entry = Record {
            owner: Some(ME),
            request: Arc::new(Request {
                due_at: epoch,
                ..Request::default()
            }),
            ..Record::default()
        };
        Self {
            tracker: Tracker::new(ME, &entry, limits),
            entry,
            conditions: Conditions::default(),
            batch_role: None,
            now: Moment::ZERO,
            epoch,
            posts: Vec::new(),
        }
    }

    fn stamp(&self) -> Stamp {
        self.epoch + self.now.since_origin()
    }

    fn step(&mut self) -> Step {
        let context = Context {
            now: self.now,
            ledger_now: self.stamp(),
            conditions: &self.conditions,
            owner_is_live: true,
            is_cancelled: false,
            line_sent_at: Stamp::default(),
            batch_role: self.batch_role,
        };
        self.tracker.next_step(&self.entry, &context)
    }

    fn post(&mut self, reply: &Reply) {
        let (window, stamp) = (self.tracker.limits.resend_window, self.stamp());
        if self.entry.begin_attempt(ME, 1, window, stamp) {
            let left = self
                .entry
                .latest
                .first_attempt_at
                .unwrap()
                .left_of(window, stamp);
            let granted =
                self.tracker
                    .handle_committed(self.now, self.now + left, &self.conditions);
            self.posts.extend(granted.map(|_| self.now.since_origin()));
            self.tracker.handle_reply(self.now, reply, 0.0);
            self.entry.handle_reply(0, 1, reply, stamp);
        }
    }

    /// Answers every POST with `reply`, and returns the verdict and when it came.
    fn finish(&mut self, reply: &Reply) -> (Verdict, Duration) {
        loop {
            match self.step() {
                Step::Ready { .. } if self.conditions.outage.is_none() => {
                    self.now = self.now.max(self.conditions.hold_until);
                    self.post(reply);
                }
                Step::Ready { until } | Step::Wait { until } => self.now = until.unwrap(),
                Step::GiveUp(reason) => self.entry.give_up(reason, self.stamp()),
                Step::Finish | Step::Leave(_) => {
                    let verdict = self.entry.answer().verdict().unwrap_or(Verdict::Unknown);
                    return (verdict, self.now.since_origin());
                }
                step => panic!("{step:?}"),
            }
        }
    }
}

fn queued() -> Reply {
    Reply::Queued {
        command_id: "c".into(),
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
    let mut run = with_timeout(60 * MINUTE);
    assert_eq!(run.finish(&lost()).0, Verdict::Unknown);
    assert!(
        (9 * MINUTE..10 * MINUTE).contains(run.posts.last().unwrap()) && run.posts.len() < 50,
        "{:?}",
        run.posts
    );
}

#[test]
fn a_command_that_cannot_have_arrived_outlasts_the_resend_window_until_it_is_stale() {
    let mut run = Run::new(Limits::default());
    let deferred = Reply::Deferred {
        cause: String::new(),
    };
    assert_eq!(run.finish(&deferred), (Verdict::NotDone, 60 * MINUTE));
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
            .handle_committed(window_ends, window_ends, &Conditions::default()),
        None
    );
    let almost = window_ends - Duration::from_secs(2);
    assert_eq!(
        run.tracker
            .handle_committed(almost, window_ends, &Conditions::default()),
        Some(Duration::from_secs(2))
    );
}

fn impatient() -> Run {
    Run::new(Limits {
        stream_wait: Some(MINUTE / 2),
        ..Limits::default()
    })
}

#[test]
fn without_a_lane_only_a_client_that_asked_for_it_gives_up() {
    for (mut run, after) in [
        (impatient(), MINUTE / 2),
        (Run::new(Limits::default()), 60 * MINUTE),
    ] {
        run.conditions.outage = Some(Outage::default());
        assert_eq!(
            (run.finish(&queued()), run.posts.len()),
            ((Verdict::NotDone, after), 0)
        );
    }

    let mut run = impatient();
    run.step();
    run.post(&lost());
    run.conditions.outage = Some(Outage::default());
    assert_eq!(run.finish(&queued()), (Verdict::Unknown, MINUTE / 2));
    assert!(run.entry.is_open(), "a later run may still resend it");
}

#[test]
fn a_row_of_a_batch_has_no_deadline_but_its_send_by_time() {
    let mut run = with_timeout(MINUTE);
    run.conditions.outage = Some(Outage {
        since: None,
        cause: Some(String::new()),
    });
    Arc::make_mut(&mut run.entry.request).origin = Origin::Batch;
    assert_eq!(run.step(), Step::Ready { until: None });
    Arc::make_mut(&mut run.entry.request).send_by = Some(run.epoch + 600 * MINUTE);
    assert_eq!(run.finish(&queued()), (Verdict::NotDone, 600 * MINUTE));
}

#[test]
fn a_pause_is_kept_and_one_longer_than_the_window_ends_an_impatient_wait_at_once() {
    let mut run = Run::new(Limits::default());
    run.conditions.hold_until = Moment::ZERO + 15 * MINUTE;
    assert_eq!(run.finish(&queued()).0, Verdict::Unknown);
    assert_eq!(run.posts, [15 * MINUTE]);

    let mut run = impatient();
    run.conditions.hold_until = Moment::ZERO + 15 * MINUTE;
    assert_eq!(run.finish(&queued()), (Verdict::NotDone, Duration::ZERO));
}

#[test]
fn a_follower_ends_its_own_wait_and_leaves_the_entry_to_its_owner() {
    let mut run = with_timeout(MINUTE);
    run.entry.owner = Some(2);
    run.entry.latest.first_attempt_at = Some(run.epoch);
    run.entry.latest.in_doubt = true;
    assert_eq!(
        run.step(),
        Step::Wait {
            until: Some(Moment::ZERO + MINUTE)
        }
    );
    run.now += MINUTE;
    assert!(matches!(run.step(), Step::Leave(_)));
}

#[test]
fn a_stalled_row_is_taken_only_by_a_sender_of_its_batch_with_a_lower_id() {
    for (batch_role, owner, is_taken) in [
        (Some(BatchRole::Sender), ME + 1, true),
        (Some(BatchRole::Sender), ME - 1, false),
        (Some(BatchRole::Follower), ME + 1, false),
        (None, ME + 1, false),
    ] {
        let mut run = Run::new(Limits::default());
        Arc::make_mut(&mut run.entry.request).origin = Origin::Batch;
        (run.batch_role, run.entry.owner) = (batch_role, Some(owner));
        assert!(matches!(run.step(), Step::Wait { .. }));
        run.now += STALL;
        assert_eq!(run.step() == Step::TakeOver, is_taken);
    }
}
