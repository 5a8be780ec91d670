//! What `mapier metasys watch` says on standard error.

use std::collections::HashMap;

use metasys_stream::{Event, Gap, Subject, Subscription, Timestamp};

use crate::duration;
use crate::output::note;

/// What is being watched.
pub(super) type Subjects = HashMap<Subscription, Subject>;

/// Reports an event that is no result.
pub(super) fn report(event: &Event, subjects: &Subjects) {
    match event {
        Event::Subscribed(some) => note::info(format_args!(
            "watching {} from {:.3}",
            name(some, subjects),
            Timestamp::now()
        )),
        Event::Disconnected {
            cause, retry_in, ..
        } => {
            note::info(format_args!(
                "{cause}; resuming in {}",
                duration::show(*retry_in)
            ));
        }
        Event::Gap(Gap { from, .. }) => note::warning(format_args!(
            "gap: the server lost the stream, and with it the changes from {from:.3} \
             until each point is watched again"
        )),
        Event::Silent(some) => note::warning(format_args!(
            "nothing came for {}, so changes may be lost; subscribing again",
            name(some, subjects)
        )),
        Event::Delayed {
            subscriptions,
            cause,
            retry_in,
            ..
        } => note::warning(format_args!(
            "cannot watch {} yet: {cause}; trying again in {}",
            name(subscriptions, subjects),
            duration::show(*retry_in)
        )),
        Event::Incomplete { since, cause, .. } => note::warning(format_args!(
            "some alarms raised since {since:.0} cannot be fetched: {cause}"
        )),
        Event::Refused { subject, cause, .. } => {
            note::warning(format_args!("{subject} is not watched: {cause}"));
        }
        Event::Unknown(unknown) => {
            if let Some(problem) = &unknown.problem {
                note::warning(format_args!(
                    "an event cannot be read, and is skipped: {problem}"
                ));
            }
        }
        _ => {}
    }
}

/// The one subject, or how many there are. Only points share a request.
fn name(some: &[Subscription], subjects: &Subjects) -> String {
    match some {
        [only] if subjects.contains_key(only) => subjects[only].to_string(),
        _ => format!("{} points", some.len()),
    }
}
