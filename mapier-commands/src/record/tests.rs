use proptest::prelude::*;

use super::*;

const WINDOW: Duration = Duration::from_secs(600);
const FIRST: WorkerId = 1;
const SECOND: WorkerId = 2;

fn recorded() -> Record {
    Record {
        owner: Some(FIRST),
        body: Some("{}".into()),
        ..Record::default()
    }
}

fn verdict(entry: &Record) -> Option<Verdict> {
    entry.answer().verdict()
}

fn at(seconds: i64) -> Stamp {
    Stamp(seconds * 1_000_000)
}

#[test]
fn a_paused_owner_may_not_post_after_it_was_taken_over_or_closed() {
    let mut entry = Record {
        owner: Some(SECOND),
        ..recorded()
    };
    assert!(!entry.begin_attempt(FIRST, 1, WINDOW, at(0)));
    entry.give_up(Reason::Stale, at(0));
    assert_eq!(verdict(&entry), Some(Verdict::NotDone));
    assert!(!entry.begin_attempt(SECOND, 2, WINDOW, at(0)));
}

#[test]
fn nothing_is_resent_outside_the_window_whichever_way_the_clock_has_moved() {
    for now in [at(1600), at(400)] {
        let mut entry = recorded();
        assert!(entry.begin_attempt(FIRST, 1, WINDOW, at(1000)));
        assert!(!entry.begin_attempt(FIRST, 2, WINDOW, now));
        assert_eq!(verdict(&entry), Some(Verdict::Unknown));
    }
}

#[test]
fn an_attempt_that_provably_queued_nothing_raises_no_doubt_and_starts_no_window() {
    let mut entry = recorded();
    assert!(entry.begin_attempt(FIRST, 1, WINDOW, at(0)));
    entry.handle_reply(
        0,
        1,
        &Reply::Deferred {
            cause: String::new(),
        },
        at(0),
    );
    assert_eq!(entry.stage(), Stage::Recorded);
    assert!(entry.begin_attempt(FIRST, 2, WINDOW, at(9000)));
    entry.handle_reply(0, 2, &Reply::Refused(Reason::Unauthenticated), at(9000));
    assert_eq!(verdict(&entry), Some(Verdict::NotDone));
}

#[test]
fn a_key_is_done_if_any_try_is_else_unknown_if_any_is_else_as_the_latest() {
    use Verdict::{Done, NotDone, Unknown};
    let with = |verdict: Option<Verdict>| Try {
        closed: verdict.map(|verdict| Closed {
            verdict,
            advice: RetryAdvice::Never,
            at: at(0),
            reason: None,
        }),
        ..Try::default()
    };
    for (earlier, latest, answer) in [
        ([NotDone, NotDone], None, None),
        ([NotDone, NotDone], Some(Done), Some(Done)),
        ([Unknown, NotDone], Some(NotDone), Some(Unknown)),
        ([Done, Unknown], Some(NotDone), Some(Done)),
        ([NotDone, Done], None, Some(Done)),
    ] {
        let entry = Record {
            earlier: earlier.map(|it| with(Some(it))).into(),
            latest: with(latest),
            ..recorded()
        };
        assert_eq!(verdict(&entry), answer);
    }
}

#[derive(Clone, Debug)]
enum Move {
    Begin(WorkerId),
    TakeOver(WorkerId),
    /// The POST that is waiting at this index meets its fate.
    Land(prop::sample::Index, Fate),
    GiveUp,
    Pass(i64),
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Accepted,
    QueuedUnheard,
    Lost,
    Refused,
    NotTaken,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let owner = || prop::sample::select(vec![FIRST, SECOND]);
    let fate = prop::sample::select(vec![
        Fate::Accepted,
        Fate::QueuedUnheard,
        Fate::Lost,
        Fate::Refused,
        Fate::NotTaken,
    ]);
    let one = prop_oneof![
        4 => owner().prop_map(Move::Begin),
        2 => owner().prop_map(Move::TakeOver),
        4 => (any::<prop::sample::Index>(), fate).prop_map(|(index, fate)| Move::Land(index, fate)),
        1 => Just(Move::GiveUp),
        1 => (-400_000..400_000_i64).prop_map(Move::Pass),
    ];
    prop::collection::vec(one, 0..24)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4096, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn not_done_is_said_only_when_nothing_was_or_can_still_be_queued(moves in moves()) {
        let (mut entry, mut now, mut under_way, mut is_queued) = (recorded(), Stamp(0), Vec::new(), false);
        for (number, step) in (0..).zip(moves) {
            match step {
                Move::Begin(owner) => {
                    under_way.extend(entry.begin_attempt(owner, number, WINDOW, now).then_some(number));
                }
                Move::TakeOver(heir) => entry.owner = entry.owner.and(Some(heir)),
                Move::Land(_, _) if under_way.is_empty() => {}
                Move::Land(index, fate) => {
                    is_queued |= matches!(fate, Fate::Accepted | Fate::QueuedUnheard);
                    let reply = match fate {
                        Fate::Accepted => Reply::Queued { command_id: "c".into(), adopted: false },
                        Fate::QueuedUnheard | Fate::Lost => Reply::Doubtful { cause: String::new() },
                        Fate::Refused => Reply::Refused(Reason::Unauthenticated),
                        Fate::NotTaken => Reply::Deferred { cause: String::new() },
                    };
                    entry.handle_reply(0, under_way.remove(index.index(under_way.len())), &reply, now);
                }
                Move::GiveUp => entry.give_up(Reason::Stale, now),
                Move::Pass(millis) => now.0 += millis * 1000,
            }
            prop_assert!(entry.may_have_arrived() || (!is_queued && under_way.is_empty()));
            prop_assert!(verdict(&entry) != Some(Verdict::NotDone) || !entry.may_have_arrived());
            prop_assert_eq!(entry.body.is_some(), entry.stage() <= Stage::Attempted);
        }
    }
}
