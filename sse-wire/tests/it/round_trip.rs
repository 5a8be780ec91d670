//! The check that encoded frames read back unchanged. A property test and a fuzz target share this file.

use sse_wire::{Event, Frame, Framer, Item, encode_comment};

/// A comment and a frame must read back as themselves and nothing else, or the frame be refused for
/// a stated reason.
pub(crate) fn check(name: &str, id: Option<&str>, data: &str, comment: &str) {
    let event = |data| {
        let event = Event::new(data).with_name(name);
        id.map_or(event, |id| event.with_id(id))
    };
    let is_encodable =
        !name.contains(['\r', '\n']) && !id.is_some_and(|id| id.contains(['\r', '\n', '\0']));
    let mut wire = Vec::new();
    encode_comment(comment, &mut wire);
    assert_eq!(
        Frame::from(event(data)).encode(&mut wire).is_ok(),
        is_encodable
    );

    let [data, comment] =
        [data, comment].map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    let mut framer = Framer::new();
    let mut items = framer.feed(&wire);
    for line in comment.split('\n') {
        assert_eq!(items.next_item(), Ok(Some(Item::Comment(line))));
    }
    assert_eq!(
        items.next_item(),
        Ok(is_encodable.then(|| Item::Event(event(&data))))
    );
    assert_eq!(items.next_item(), Ok(None));
    drop(items);
    assert_eq!((framer.take_retry(), framer.is_mid_frame()), (None, false));
}
