use proptest::prelude::*;

use super::*;

const WINDOW: Duration = Duration::from_secs(600);
const FIRST: Owner = Owner(1, 0);
const SECOND: Owner = Owner(2, 0);

fn recorded() -> EntryRecord {
    EntryRecord {
        owner: Some(FIRST),
        body: Some("{}".to_owned()),
        ..EntryRecord::default()
    }
}

fn verdict(entry: &EntryRecord) -> Option<Verdict> {
    entry.closed.as_ref().map(|closed| closed.verdict)
}

#[test]
fn a_paused_owner_may_not_post_after_it_was_taken_over_or_closed() {
    let mut entry = EntryRecord {
        owner: Some(SECOND),
        ..recorded()
    };
    assert_eq!(
        entry.begin_attempt(Attempt(FIRST, 1), WINDOW, Stamp(0)),
        None
    );
    entry.give_up(Reason::Stale, Stamp(0));
    assert_eq!(verdict(&entry), Some(Verdict::NotDone));
    assert_eq!(
        entry.begin_attempt(Attempt(SECOND, 1), WINDOW, Stamp(0)),
        None
    );
}

#[test]
fn nothing_is_resent_outside_the_window_whichever_way_the_clock_has_moved() {
    for now in [Stamp(1_600_000), Stamp(400_000)] {
        let mut entry = recorded();
        assert_eq!(
            entry.begin_attempt(Attempt(FIRST, 1), WINDOW, Stamp(1_000_000)),
            Some(WINDOW)
        );
        assert_eq!(entry.begin_attempt(Attempt(FIRST, 2), WINDOW, now), None);
        assert_eq!(verdict(&entry), Some(Verdict::Unknown));
    }
}

#[test]
fn writing_one_attempt_twice_raises_no_doubt() {
    let mut entry = recorded();
    for _ in 0..2 {
        assert!(
            entry
                .begin_attempt(Attempt(FIRST, 1), WINDOW, Stamp(0))
                .is_some()
        );
    }
    entry.handle_reply(
        Attempt(FIRST, 1),
        &Reply::Refused(Reason::Unauthenticated),
        Stamp(0),
    );
    assert_eq!(verdict(&entry), Some(Verdict::NotDone));
}

#[derive(Clone, Debug)]
enum Move {
    Begin(Owner),
    TakeOver(Owner),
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
                    let attempt = Attempt(owner, number);
                    under_way.extend(entry.begin_attempt(attempt, WINDOW, now).map(|_| attempt));
                }
                Move::TakeOver(heir) => entry.owner = entry.owner.and(Some(heir)),
                Move::Land(_, _) if under_way.is_empty() => {}
                Move::Land(index, fate) => {
                    is_queued |= matches!(fate, Fate::Accepted | Fate::QueuedUnheard);
                    let reply = match fate {
                        Fate::Accepted => Reply::Queued { command_id: "c".to_owned(), adopted: false },
                        Fate::QueuedUnheard | Fate::Lost => Reply::Doubtful { cause: String::new() },
                        Fate::Refused => Reply::Refused(Reason::Unauthenticated),
                        Fate::NotTaken => Reply::NotTaken { cause: String::new() },
                    };
                    entry.handle_reply(under_way.remove(index.index(under_way.len())), &reply, now);
                }
                Move::GiveUp => entry.give_up(Reason::Stale, now),
                Move::Pass(millis) => now.0 += millis,
            }
            prop_assert!(entry.may_have_arrived() || (!is_queued && under_way.is_empty()));
            prop_assert!(verdict(&entry) != Some(Verdict::NotDone) || !entry.may_have_arrived());
            prop_assert_eq!(entry.body.is_some(), entry.stage() <= Stage::Attempted);
        }
    }
}
