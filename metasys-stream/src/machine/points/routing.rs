//! Matches updates to the points that were subscribed to.

use super::Points;
use crate::decode::values::subscription_ids;
use crate::{Point, Update};

impl Points {
    /// Adds the handles to an update's readings, and removes the unwanted ones. Returns whether any
    /// is left.
    pub(in crate::machine) fn route(&mut self, update: &mut Update) -> bool {
        self.has_any_value = true;
        self.heartbeat_monitor.handle_value();
        let mut index = 0;
        while index < update.slots.len() {
            if self.route_reading(update, index) {
                index += 1;
            } else {
                update.slots.remove(index);
            }
        }
        index > 0
    }

    #[inline]
    fn route_reading(&mut self, update: &mut Update, index: usize) -> bool {
        let slot = &update.slots[index];
        let (object_id, attribute) = (update.object_id(), update.piece(&slot.attribute));
        let handle = match self.find(object_id, attribute) {
            Some(handle) => handle,
            // Retry with the id in lower case. A point that was never subscribed to is delivered
            // with no handle.
            None => match Point::new(object_id, attribute) {
                Ok(point) => match self.find(point.object_id(), point.attribute()) {
                    Some(handle) => handle,
                    None => return self.stale.count(&point).is_none(),
                },
                Err(_) => return true,
            },
        };
        let Some(entry) = self.entries.get_mut(&handle) else {
            return true;
        };
        entry.has_value = true;
        entry.failures.handle_success();
        entry.silences = 0;
        (entry.source_ids).get_or_insert_with(|| subscription_ids(update));
        if let Some(stale) = self.stale.count(&entry.point) {
            let copy_filter = entry.copy_filter.get_or_insert_default();
            if copy_filter.is_copy(update.reading(slot), &subscription_ids(update), stale) {
                return false;
            }
        }
        update.slots[index].subscription = Some(handle);
        true
    }
}
