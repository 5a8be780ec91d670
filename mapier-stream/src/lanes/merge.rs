//! Drops the copies among the lanes' frames, as a rule without decoding them.

use std::hash::BuildHasher;

use foldhash::HashMap;
use mapier_types::Frame;
use sse_wire::Event;

use super::Serial;
use super::debts::Debts;
use super::recent::{Fingerprint, Recent};
use crate::Moment;

const MAX_OVERTAKEN: usize = 100_000;

#[derive(Debug)]
pub(super) struct Merge {
    /// Randomly keyed, so that nobody who writes to the account can craft a collision.
    hasher: foldhash::quality::RandomState,
    recent: Recent,
    /// The connections that are open or being dialled.
    readers: Vec<Reader>,
}

#[derive(Debug)]
struct Reader {
    lane: usize,
    serial: Serial,
    debts: Debts,
    /// The youngest connection with which it has shared a frame.
    caught_up_with: Serial,
    /// For each command, the youngest connection that has delivered a frame for it and has yet to be
    /// caught up with. Any other frame that this one brings for that command is therefore older.
    overtaken: HashMap<u64, Serial>,
}

pub(super) enum Admission {
    New,
    Copy,
    /// A copy, and the first frame that these two connections have both carried.
    FirstShared {
        older: Serial,
        younger: Serial,
    },
}

impl Merge {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            hasher: foldhash::quality::RandomState::default(),
            recent: Recent::new(now),
            readers: Vec::new(),
        }
    }

    pub(super) fn handle_dialled(&mut self, now: Moment, lane: usize, serial: Serial) {
        let (debts, overtaken) = (Debts::new(now), HashMap::default());
        self.readers.push(Reader {
            lane,
            serial,
            debts,
            caught_up_with: serial,
            overtaken,
        });
    }

    pub(super) fn handle_opened(&mut self, now: Moment, lane: usize) {
        if let Some(reader) = self.position(lane) {
            self.readers[reader].debts.handle_opened(now);
        }
    }

    pub(super) fn handle_closed(&mut self, lane: usize) {
        self.readers.retain(|reader| reader.lane != lane);
        // It can no longer deliver an event that another lane takes for a copy by mistake.
        self.readers
            .iter_mut()
            .for_each(|reader| reader.debts.forgive_recurring());
    }

    #[inline]
    pub(super) fn admit(&mut self, now: Moment, lane: usize, frame: Event<'_>) -> Admission {
        let Some(reader) = self.position(lane) else {
            return Admission::New;
        };
        let serial = self.readers[reader].serial;
        let id = frame.own_id().unwrap_or_default();
        let fingerprint = self.hasher.hash_one((frame.name(), id, frame.data()));

        let earlier = self.recent.find_or_insert(now, fingerprint, serial);
        if let Some(first) = earlier {
            let (older, younger) = (first.min(serial), first.max(serial));
            let was_owed = id.is_empty() && self.readers[reader].debts.pay(now, fingerprint);
            // A match by counting does not show how far a lane has come; only an identity does.
            let is_worth_decoding = !was_owed || self.behind(older, younger).is_some();
            if !id.is_empty() || (is_worth_decoding && has_identity(frame)) {
                return self.note_copy(older, younger);
            } else if was_owed {
                return Admission::Copy;
            }
        } else if frame.name() == "command" && self.is_outdated(reader, frame) {
            // If it is a newer frame after all, the younger connection will deliver it.
            self.recent.remove(fingerprint);
            return Admission::Copy;
        }
        if id.is_empty() {
            self.charge_others(now, lane, fingerprint, earlier.is_some());
        }
        Admission::New
    }

    pub(super) fn footprint(&self) -> usize {
        let readers = self
            .readers
            .iter()
            .map(|reader| reader.debts.len() + reader.overtaken.len());
        self.recent.len() + readers.sum::<usize>()
    }

    fn position(&self, lane: usize) -> Option<usize> {
        self.readers.iter().position(|reader| reader.lane == lane)
    }

    fn charge_others(&mut self, now: Moment, lane: usize, frame: Fingerprint, recurs: bool) {
        for other in self.readers.iter_mut().filter(|other| other.lane != lane) {
            other.debts.add(now, frame, recurs);
        }
    }

    /// The older connection, if it has yet to share a frame with the younger.
    fn behind(&mut self, older: Serial, younger: Serial) -> Option<&mut Reader> {
        self.readers
            .iter_mut()
            .find(|reader| reader.serial == older && reader.caught_up_with < younger)
    }

    fn note_copy(&mut self, older: Serial, younger: Serial) -> Admission {
        let Some(reader) = self.behind(older, younger) else {
            return Admission::Copy;
        };
        reader.caught_up_with = younger;
        reader.overtaken.retain(|_, by| *by > younger);
        reader.overtaken.shrink_to_fit();
        Admission::FirstShared { older, younger }
    }

    /// Whether a later frame for this command has been delivered. If not, notes that this one is.
    fn is_outdated(&mut self, reader: usize, frame: Event<'_>) -> bool {
        let serial = self.readers[reader].serial;
        let is_behind =
            |other: &Reader| other.caught_up_with < serial && other.overtaken.len() < MAX_OVERTAKEN;
        if self.readers[reader].overtaken.is_empty() && !self.readers.iter().any(is_behind) {
            return false;
        }
        let Ok(Frame::Command(settlement)) = Frame::decode(frame.name(), frame.data()) else {
            return false;
        };
        let command = self.hasher.hash_one(settlement.command_id());
        if self.readers[reader].overtaken.contains_key(&command) {
            return true;
        }
        for other in self.readers.iter_mut().filter(|other| is_behind(other)) {
            let by = other.overtaken.entry(command).or_default();
            *by = serial.max(*by);
        }
        false
    }
}

/// Whether the frame names its event, so that the same text can only be the same event.
fn has_identity(frame: Event<'_>) -> bool {
    match Frame::decode(frame.name(), frame.data()) {
        Ok(Frame::Command(_)) => true,
        Ok(Frame::Message(message)) => message.external_id().is_some(),
        _ => false,
    }
}
