//! Drops the copies among the lanes' frames, as a rule without decoding them.

use std::hash::BuildHasher;

use foldhash::HashMap;
use mapier_types::Frame;
use sse_wire::Event;

use super::ConnectionId;
use super::expected_copies::ExpectedCopies;
use super::recent::{Fingerprint, RecentFrames};
use crate::Moment;

/// The most commands for which one connection is known to be behind another.
const MAX_OVERTAKEN: usize = 100_000;

#[derive(Debug)]
pub(super) struct Merge {
    /// Randomly keyed, so that nobody who writes to the account can craft a collision.
    hasher: foldhash::quality::RandomState,
    recent: RecentFrames,
    /// The connections that are open or being dialled.
    connections: Vec<Connection>,
}

#[derive(Debug)]
struct Connection {
    lane: usize,
    id: ConnectionId,
    expected_copies: ExpectedCopies,
    /// The youngest connection with which it has shared a frame.
    caught_up_with: ConnectionId,
    /// Maps a command to the youngest connection that has delivered a frame for it and that this
    /// connection has not caught up with. A different frame that this one brings for the command is
    /// then an older one.
    overtaken: HashMap<u64, ConnectionId>,
}

pub(super) enum Admission {
    New,
    Copy,
    /// A copy, and the first frame that these two connections have both carried.
    FirstShared {
        older: ConnectionId,
        younger: ConnectionId,
    },
}

impl Merge {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            hasher: foldhash::quality::RandomState::default(),
            recent: RecentFrames::new(now),
            connections: Vec::new(),
        }
    }

    pub(super) fn handle_dialled(&mut self, now: Moment, lane: usize, connection_id: ConnectionId) {
        let (expected_copies, overtaken) = (ExpectedCopies::new(now), HashMap::default());
        self.connections.push(Connection {
            lane,
            id: connection_id,
            expected_copies,
            caught_up_with: connection_id,
            overtaken,
        });
    }

    pub(super) fn handle_opened(&mut self, now: Moment, lane: usize) {
        if let Some(index) = self.position(lane) {
            self.connections[index].expected_copies.handle_opened(now);
        }
    }

    pub(super) fn handle_closed(&mut self, lane: usize) {
        self.connections
            .retain(|connection| connection.lane != lane);
        // If another lane now takes a new event for a copy, the closed lane can no longer deliver
        // it instead.
        for connection in &mut self.connections {
            connection.expected_copies.clear_recurring();
        }
    }

    #[inline]
    pub(super) fn admit(&mut self, now: Moment, lane: usize, frame: Event<'_>) -> Admission {
        let Some(index) = self.position(lane) else {
            return Admission::New;
        };
        let connection_id = self.connections[index].id;
        let id = frame.own_id().unwrap_or_default();
        let fingerprint = self.hasher.hash_one((frame.name(), id, frame.data()));

        let earlier = self.recent.find_or_insert(now, fingerprint, connection_id);
        if let Some(first) = earlier {
            let (older, younger) = (first.min(connection_id), first.max(connection_id));
            let was_expected = id.is_empty()
                && self.connections[index]
                    .expected_copies
                    .consume(now, fingerprint);
            // A match by counting does not prove that one connection has caught up with another.
            // Only a frame with an identity does.
            let is_worth_decoding = !was_expected || self.behind(older, younger).is_some();
            if !id.is_empty() || (is_worth_decoding && has_identity(frame)) {
                return self.note_copy(older, younger);
            } else if was_expected {
                return Admission::Copy;
            }
        } else if frame.name() == "command" && self.is_outdated(index, frame) {
            // If it is a newer frame after all, the younger connection will deliver it.
            self.recent.remove(fingerprint);
            return Admission::Copy;
        }
        if id.is_empty() {
            self.expect_on_others(now, lane, fingerprint, earlier.is_some());
        }
        Admission::New
    }

    pub(super) fn footprint(&self) -> usize {
        let connections = self
            .connections
            .iter()
            .map(|connection| connection.expected_copies.len() + connection.overtaken.len());
        self.recent.len() + connections.sum::<usize>()
    }

    fn position(&self, lane: usize) -> Option<usize> {
        self.connections
            .iter()
            .position(|connection| connection.lane == lane)
    }

    fn expect_on_others(&mut self, now: Moment, lane: usize, frame: Fingerprint, recurs: bool) {
        for other in self
            .connections
            .iter_mut()
            .filter(|other| other.lane != lane)
        {
            other.expected_copies.add(now, frame, recurs);
        }
    }

    /// The older connection, if it has yet to share a frame with the younger.
    fn behind(&mut self, older: ConnectionId, younger: ConnectionId) -> Option<&mut Connection> {
        self.connections
            .iter_mut()
            .find(|connection| connection.id == older && connection.caught_up_with < younger)
    }

    fn note_copy(&mut self, older: ConnectionId, younger: ConnectionId) -> Admission {
        let Some(connection) = self.behind(older, younger) else {
            return Admission::Copy;
        };
        connection.caught_up_with = younger;
        connection.overtaken.retain(|_, by| *by > younger);
        connection.overtaken.shrink_to_fit();
        Admission::FirstShared { older, younger }
    }

    /// Whether a later frame for this command has been delivered. If not, notes that this one is.
    fn is_outdated(&mut self, index: usize, frame: Event<'_>) -> bool {
        let connection_id = self.connections[index].id;
        let is_behind = |other: &Connection| {
            other.caught_up_with < connection_id && other.overtaken.len() < MAX_OVERTAKEN
        };
        if self.connections[index].overtaken.is_empty() && !self.connections.iter().any(is_behind) {
            return false;
        }
        let Ok(Frame::Command(settlement)) = Frame::decode(frame.name(), frame.data()) else {
            return false;
        };
        let command = self.hasher.hash_one(settlement.command_id());
        if self.connections[index].overtaken.contains_key(&command) {
            return true;
        }
        for other in self.connections.iter_mut().filter(|other| is_behind(other)) {
            let by = other.overtaken.entry(command).or_default();
            *by = connection_id.max(*by);
        }
        false
    }
}

/// Whether the data holds an id for its event, so that the same text can only be the same event.
fn has_identity(frame: Event<'_>) -> bool {
    match Frame::decode(frame.name(), frame.data()) {
        Ok(Frame::Command(_)) => true,
        Ok(Frame::Message(message)) => message.external_id().is_some(),
        _ => false,
    }
}
