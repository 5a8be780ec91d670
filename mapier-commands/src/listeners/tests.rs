use super::*;

const NOW: Stamp = Stamp(1_000_000_000);

fn settled(worker: WorkerId) -> Listener {
    Listener {
        worker,
        since: NOW - MIN_LISTENER_AGE,
        heard_until: NOW - HEARTBEAT,
        has_lane: true,
        is_leaving: false,
    }
}

#[test]
fn a_listener_is_relied_on_only_while_it_is_settled_hearing_and_staying() {
    let can_rely = |holder| Listeners::new(1, vec![holder]).can_rely(NOW);
    assert!(can_rely(settled(2)));
    for unfit in [
        settled(1),
        Listener {
            since: NOW - HEARTBEAT,
            ..settled(2)
        },
        Listener {
            heard_until: NOW - LEASE,
            ..settled(2)
        },
        Listener {
            has_lane: false,
            ..settled(2)
        },
        Listener {
            is_leaving: true,
            ..settled(2)
        },
    ] {
        assert!(!can_rely(unfit), "{unfit:?}");
    }
}

#[test]
fn a_place_is_taken_if_it_is_free_lapsed_or_being_left_but_never_a_second_one() {
    let may_take =
        |holders: &[Listener]| Listeners::new(1, holders.to_vec()).has_place_to_take(NOW);
    assert!(may_take(&[settled(2)]));
    assert!(may_take(&[
        settled(2),
        Listener {
            heard_until: NOW - LEASE,
            ..settled(3)
        }
    ]));
    assert!(may_take(&[
        settled(2),
        Listener {
            is_leaving: true,
            ..settled(3)
        }
    ]));
    assert!(!may_take(&[settled(2), settled(3)]));
    assert!(!may_take(&[settled(1)]));
}
