//! The line for an event whose data is JSON.

use super::text::{DIM, NAME};
use super::{Line, Object, Text};

/// `{"event","id","data"}`, as `listen` and `metasys watch` print it.
#[derive(Debug)]
pub(crate) struct EventLine<'a> {
    pub(crate) event: &'a str,
    pub(crate) id: &'a str,
    pub(crate) data: &'a str,
}

impl Line for EventLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("event", self.event)
            .string("id", self.id)
            .json("data", self.data);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(NAME, self.event).plain(" ").plain(self.data);
        if !self.id.is_empty() {
            text.styled(DIM, "  id ").styled(DIM, self.id);
        }
    }
}
