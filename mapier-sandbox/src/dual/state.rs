//! All that the dual-mode server holds: its resources, its faults and its counters.

use std::collections::HashMap;

use super::resource::{Change, Faults, Resource, Streams};

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) faults: Faults,
    pub(super) polls: u64,
    pub(super) connects: u64,
    /// The resource at `/resource`.
    pub(super) single: Resource,
    /// The streams at `/resources`, which announce the changes of every resource that has a key.
    pub(super) shared_streams: Streams,
    by_key: HashMap<String, Resource>,
    /// When the server started, in milliseconds. It tells versions apart from those before a restart.
    epoch: i64,
}

impl State {
    pub(super) fn new() -> Self {
        Self {
            epoch: jiff::Timestamp::now().as_millisecond(),
            ..Self::default()
        }
    }

    /// The resource with this key, which exists from its first use, or else the one at `/resource`.
    pub(super) fn resource(&mut self, key: Option<&str>) -> &mut Resource {
        let Some(key) = key else {
            return &mut self.single;
        };
        let entry = self.by_key.entry(key.to_owned());
        entry.or_insert_with(|| Resource::with_key(key, self.epoch))
    }

    pub(super) fn change(&mut self, key: Option<&str>, change: Change) -> &Resource {
        let omit_ids = self.faults.omit_ids;
        let frames = self.resource(key).change(change, omit_ids);
        if key.is_some() {
            self.shared_streams.send(&frames);
        }
        self.resource(key)
    }

    pub(super) fn count_open_streams(&mut self) -> usize {
        let resources = self.by_key.values_mut().chain([&mut self.single]);
        let streams = resources.map(|resource| &mut resource.streams);
        let streams = streams.chain([&mut self.shared_streams]);
        streams.map(|streams| streams.open().len()).sum()
    }
}
