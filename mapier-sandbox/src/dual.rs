//! A dual-mode route: one versioned resource, served as JSON or as an event stream by `Accept`.
//!
//! | Request | Answer |
//! |---|---|
//! | `GET /resource` | The resource: a JSON object whose `version` rises by one with each change. |
//! | The same, accepting `text/event-stream` | An `update` event for each later change, with the whole resource as its data and the version as its id. Nothing is replayed. |
//! | `PATCH /resource?delivery=lost` | Sets the fields in the JSON body. `delivery` is a [`Delivery`], and `event` renames the event; both are optional. |
//! | `GET` or `PATCH /resources/KEY` | The same for any number of resources, which exist from their first use. Each has the field `key`, and a version of the form `EPOCH-COUNTER`, so that a restart can be told. |
//! | `GET /resources` | One event stream for all of those. |
//! | `GET /stats` | The numbers of `polls` and `connects` so far, and of open `streams`. |
//! | `PUT /faults` | Replaces the [`Faults`] with those in the JSON body. |
//!
//! CORS allows pages that are served from loopback, with any header and with cookies.
//!
//! ```
//! use mapier_sandbox::Listen;
//! use mapier_sandbox::dual::{Delivery, DualSandbox};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let sandbox = DualSandbox::start(Listen::default()).await?;
//! assert_eq!(sandbox.change("status", "running", Delivery::Prompt), 1);
//! // Only a poll of `sandbox.url()` can find this one.
//! assert_eq!(sandbox.change("status", "done", Delivery::Lost), 2);
//! # Ok(()) }
//! ```

mod resource;
mod routes;
mod state;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use self::resource::Change;
pub use self::resource::{Delivery, Faults};
use self::state::State;
use crate::{Listen, Server, SseStream, lock};

/// A running dual-mode route. Dropping it stops the server.
#[derive(Debug)]
pub struct DualSandbox {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl DualSandbox {
    /// Serves a resource that is at version 0 and has no other field.
    ///
    /// # Errors
    /// Fails if the port cannot be bound.
    pub async fn start(listen: Listen) -> io::Result<Self> {
        let state = Arc::new(Mutex::new(State::new()));
        let server = Server::start(routes::router(Arc::clone(&state)), listen).await?;
        Ok(Self { server, state })
    }

    /// The URL of the route.
    pub fn url(&self) -> String {
        format!("{}/resource", self.server.url())
    }

    /// The server beneath, for its certificate and its sockets.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Sets a field, announces the change as `delivery` says, and returns the new version.
    pub fn change(&self, field: &str, value: impl Into<Value>, delivery: Delivery) -> u64 {
        let change = Change::of_field(field, value.into(), delivery);
        lock(&self.state).change(None, change).counter
    }

    /// Changes the field `tick` at every `interval`, going through each kind of [`Delivery`], until
    /// the sandbox is dropped.
    pub fn keep_changing(&self, interval: Duration) {
        use Delivery::{Late, Lost, Prompt, Repeated};

        let state = Arc::downgrade(&self.state);
        let deliveries = [Prompt, Prompt, Repeated, Prompt, Late, Prompt, Lost];
        tokio::spawn(async move {
            for (tick, delivery) in (1_u64..).zip(deliveries.into_iter().cycle()) {
                tokio::time::sleep(interval).await;
                let Some(state) = state.upgrade() else {
                    return;
                };
                lock(&state).change(None, Change::of_field("tick", tick.into(), delivery));
            }
        });
    }

    /// Sends the event that was sent last once more.
    pub fn repeat_last_event(&self) {
        lock(&self.state).single.repeat_last_event();
    }

    /// The open streams, on which to send a heartbeat or raw bytes, or to order a stall or a cut.
    pub fn streams(&self) -> Vec<SseStream> {
        lock(&self.state).single.streams.open().clone()
    }

    /// Changes the faults that apply to requests from now on.
    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut lock(&self.state).faults);
    }

    /// How many requests for JSON have arrived, refused ones included.
    pub fn polls(&self) -> u64 {
        lock(&self.state).polls
    }

    /// How many requests for a stream have arrived, refused ones included.
    pub fn connects(&self) -> u64 {
        lock(&self.state).connects
    }
}
