//! One line of `watch`: a pushed event or a polled snapshot.

use mapier_fallback::{Event, Origin};

use super::document::Document;
use crate::output::text::{DIM, NAME};
use crate::output::{Line, Object, Text};

pub(super) struct Change(pub(super) Event<Document>);

impl Change {
    /// Whether it is a repair with the data of the earlier line, as when events carry the whole resource.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        self.0.origin() == Origin::Repair && self.0.data().is_equivalent_to(earlier.0.data())
    }

    fn via(&self) -> &'static str {
        match self.0.origin() {
            Origin::Stream => "stream",
            Origin::Poll | Origin::Repair => "poll",
        }
    }
}

impl Line for Change {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("event", self.0.name())
            .json("data", self.0.data().text())
            .string("via", self.via());
        if self.0.origin() == Origin::Repair {
            object.value("repair", &true);
        }
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(NAME, self.0.name())
            .plain(" ")
            .lines(self.0.data().text())
            .styled(DIM, format_args!("  via {}", self.via()));
        if self.0.origin() == Origin::Repair {
            text.styled(DIM, ", as a repair");
        }
    }
}
