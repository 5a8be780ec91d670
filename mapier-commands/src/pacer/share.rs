//! Divides the room in an account's window among its workers.
//!
//! Each worker writes its demand to the ledger before it reads the others', and all apply this one
//! rule. So they need no lock. A worker that went by stale counts finds out after the commit of its
//! attempts, and holds them back.

use crate::record::WorkerId;
use crate::stamp::Stamp;

/// How much of the window one worker uses and wants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Demand {
    pub(crate) worker: WorkerId,
    pub(crate) under_way: usize,
    /// The single messages that it could start now.
    pub(crate) singles: usize,
    pub(crate) batch_rows: usize,
    pub(crate) waiting_since: Stamp,
}

impl Demand {
    pub(crate) fn wants_room(&self) -> bool {
        self.singles + self.batch_rows > 0
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.under_way == 0 && !self.wants_room()
    }
}

/// This worker's part of `room`. Single messages are served before batch rows. Each kind is divided
/// evenly, and the worker that has waited longest gets the remainder.
pub(super) fn part_of(mut room: usize, mine: &Demand, peers: &[Demand]) -> usize {
    let mut workers: Vec<_> = peers.iter().chain([mine]).collect();
    workers.sort_unstable_by_key(|demand| (demand.waiting_since, demand.worker));
    let mut part = 0;
    let kinds: [fn(&Demand) -> usize; 2] = [|it| it.singles, |it| it.batch_rows];
    for wanted in kinds {
        let mut left = workers.iter().filter(|demand| wanted(demand) > 0).count();
        for demand in workers.iter().filter(|demand| wanted(demand) > 0) {
            let given = room.div_ceil(left).min(wanted(demand));
            (room, left) = (room - given, left - 1);
            if demand.worker == mine.worker {
                part += given;
            }
        }
    }
    part
}
