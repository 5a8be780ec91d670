//! However the lanes lag, break and reconnect, the merge drops copies and nothing else.
//!
//! Each byte of an input is one step of a server that gives every event to every open connection.

#![no_main]

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mapier_stream::lanes::{LaneAction, Lanes};
use mapier_stream::{Ending, Moment, Policy};
use sse_wire::Event;

const LANES: usize = 3;
/// The merge remembers a frame for at least ten minutes.
const MEMORY: Duration = Duration::from_secs(590);
const OPENING_SLACK: Duration = Duration::from_millis(500);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&count, steps)) = input.split_first() else {
        return;
    };
    let mut world = World::new(1 + usize::from(count) % LANES);
    for &step in steps {
        let choice = usize::from(step % 16);
        let lane = choice % LANES;
        match step / 16 {
            0..=3 => world.emit(choice),
            4..=8 => world.read(lane),
            9 => world.beat(lane),
            10 | 11 => world.open(lane),
            12 => world.close(lane, choice >= 8),
            _ => world.wait(Duration::from_millis(1 << choice)),
        }
        world.settle();
    }
    world.check();
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Frame {
    /// No other event has this text.
    Unique { number: usize, has_id: bool },
    /// One of many events with no id and the same text.
    Twin,
    /// The latest word on a command, which replaces those before it.
    Settlement {
        command: usize,
        number: usize,
        has_id: bool,
    },
}

#[derive(Default)]
struct Connection {
    is_open: bool,
    dialled: Moment,
    /// Until then the merge cannot know where it joined a run of twins, and delivers when in doubt.
    young_until: Moment,
    in_flight: VecDeque<Frame>,
    twins_read: usize,
}

struct World {
    machine: Lanes,
    now: Moment,
    connections: BTreeMap<usize, Connection>,
    emitted: usize,
    /// Every frame that a lane has read, and how often it was delivered.
    deliveries: BTreeMap<Frame, usize>,
    /// The number of each command's last delivered frame.
    latest: BTreeMap<usize, usize>,
    most_twins_read: usize,
    has_emitted_twins: bool,
    /// Once connections differ in the twins that they were given, counting cannot be exact.
    can_count_twins: bool,
}

impl World {
    fn new(lanes: usize) -> Self {
        let mut world = Self {
            machine: Lanes::new(&Policy::default(), lanes, Moment::ZERO, 1)
                .with_fitted_idle_timeout(),
            now: Moment::ZERO,
            connections: BTreeMap::new(),
            emitted: 0,
            deliveries: BTreeMap::new(),
            latest: BTreeMap::new(),
            most_twins_read: 0,
            has_emitted_twins: false,
            can_count_twins: true,
        };
        world.settle();
        world
    }

    fn emit(&mut self, choice: usize) {
        self.emitted += 1;
        let (number, has_id) = (self.emitted, choice.is_multiple_of(2));
        let frame = match choice / 2 {
            0..=2 => Frame::Unique { number, has_id },
            3 | 4 => Frame::Twin,
            command => Frame::Settlement {
                command,
                number,
                has_id,
            },
        };
        self.has_emitted_twins |= frame == Frame::Twin;
        for connection in self
            .connections
            .values_mut()
            .filter(|connection| connection.is_open)
        {
            connection.in_flight.push_back(frame);
            self.can_count_twins &= frame != Frame::Twin || self.now > connection.young_until;
        }
    }

    fn read(&mut self, lane: usize) {
        let Some(connection) = self.connections.get_mut(&lane) else {
            return;
        };
        let Some(frame) = connection.in_flight.pop_front() else {
            return;
        };
        connection.twins_read += usize::from(frame == Frame::Twin);
        self.most_twins_read = self.most_twins_read.max(connection.twins_read);

        let (name, id, data) = match frame {
            Frame::Twin => ("receipt", None, "{}".into()),
            Frame::Unique { number, has_id } => (
                "receipt",
                has_id.then_some(number),
                format!(r#"{{"n":{number}}}"#),
            ),
            Frame::Settlement {
                command,
                number,
                has_id,
            } => (
                "command",
                has_id.then_some(number),
                format!(r#"{{"commandId":"{command}","status":"s{number}"}}"#),
            ),
        };
        let (event, id) = (
            Event::new(&data).with_name(name),
            id.map(|id| id.to_string()),
        );
        self.machine.handle_bytes(self.now, lane);
        let is_delivered = self.machine.handle_frame(
            self.now,
            lane,
            id.as_deref().map_or(event, |id| event.with_id(id)),
        );
        *self.deliveries.entry(frame).or_default() += usize::from(is_delivered);
        if is_delivered
            && let Frame::Settlement {
                command, number, ..
            } = frame
        {
            assert!(
                self.latest.insert(command, number) < Some(number),
                "{frame:?} came back"
            );
        }
    }

    fn beat(&mut self, lane: usize) {
        if self
            .connections
            .get(&lane)
            .is_some_and(|connection| connection.is_open)
        {
            self.machine.handle_comment(self.now, lane);
            self.machine.handle_bytes(self.now, lane);
        }
    }

    fn open(&mut self, lane: usize) {
        if let Some(connection) = self
            .connections
            .get_mut(&lane)
            .filter(|connection| !connection.is_open)
        {
            connection.is_open = true;
            connection.young_until = self.now + (self.now - connection.dialled) + OPENING_SLACK;
            self.can_count_twins &= !self.has_emitted_twins;
            self.machine.handle_opened(self.now, lane);
        }
    }

    fn close(&mut self, lane: usize, is_gentle: bool) {
        match self.remove(lane) {
            Some(connection)
                if is_gentle && connection.is_open && connection.in_flight.is_empty() =>
            {
                self.machine.handle_ended(self.now, lane);
            }
            Some(_) => self.machine.handle_closed(self.now, lane, Ending::Dropped),
            None => {}
        }
    }

    fn remove(&mut self, lane: usize) -> Option<Connection> {
        let connection = self.connections.remove(&lane)?;
        self.can_count_twins &= !self.has_emitted_twins;
        Some(connection)
    }

    fn wait(&mut self, time: Duration) {
        self.now = (self.now + time).min(Moment::ZERO + MEMORY);
    }

    fn settle(&mut self) {
        self.machine.handle_timeout(self.now);
        while let Some(action) = self.machine.poll_action() {
            match action {
                LaneAction::Connect(lane) => {
                    let connection = Connection {
                        dialled: self.now,
                        ..Connection::default()
                    };
                    assert!(self.connections.insert(lane, connection).is_none());
                }
                LaneAction::Close(lane, _) => assert!(self.remove(lane).is_some()),
                LaneAction::Gap(gap) => assert!(gap.start <= gap.end && gap.end <= self.now),
            }
        }
    }

    fn check(&mut self) {
        while let Some((&lane, _)) = self
            .connections
            .iter()
            .find(|(_, connection)| !connection.in_flight.is_empty())
        {
            self.read(lane);
        }
        for (&frame, &count) in &self.deliveries {
            match frame {
                Frame::Unique { .. } => assert_eq!(count, 1, "{frame:?}"),
                Frame::Twin if self.can_count_twins => assert_eq!(count, self.most_twins_read),
                Frame::Twin => assert!(count >= self.most_twins_read, "a twin was lost"),
                Frame::Settlement {
                    command, number, ..
                } => {
                    assert!(
                        self.latest.get(&command) >= Some(&number),
                        "{frame:?} was lost"
                    );
                }
            }
        }
    }
}
