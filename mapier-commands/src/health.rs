//! A client's current state.

/// The state of a client: its lanes, its window, and whether it is sending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// How many lanes of its own are up. One that relies on a listener has none.
    pub lanes_up: usize,
    /// Whether a settlement would be heard now, by this client or by a listener on its ledger.
    pub is_heard: bool,
    /// Whether it holds one of the account's two listener places.
    pub is_listener: bool,
    /// Why it is not sending, if it is not: no lane, a failing line or API, or a failing ledger.
    pub paused: Option<String>,
    /// How many commands the account may have under way.
    pub window: usize,
    /// How many of this client's commands count against that window.
    pub under_way: usize,
    /// Why it takes no rows from the outbox, if it was asked to and cannot.
    pub outbox_problem: Option<String>,
}
