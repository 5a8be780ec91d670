//! The stand-in for Mapier.

mod account;
mod api;
mod budget;
mod control;
mod control_routes;
mod dispatch;
mod millis;
mod plan;
mod records;
mod settings;

use std::io;
use std::ops::Deref;

use axum::Router;
use tokio::task::JoinHandle;

pub use control::Control;
pub use plan::{Plan, Refusal};
pub use records::{Command, Request, Stats};
pub use settings::{Ids, Line, Settings};

use crate::{Dialer, Listen, Server};

/// The API key that a [`Sandbox`] accepts by default.
pub const API_KEY: &str = "sandbox-key";

/// The conversation of the inbound messages that name no other. Commands may name any.
pub const CONVERSATION: &str = "a0000000-0000-4000-8000-000000000001";

/// A stateful Mapier on loopback. It stops when dropped.
///
/// It dereferences to its [`Control`], which injects faults and reports what really happened.
///
/// ```
/// # use mapier_sandbox::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sandbox = Sandbox::start().await?;
/// // Give these to the code under test.
/// let (base_url, api_key) = (sandbox.url(), API_KEY);
/// assert!(base_url.starts_with("http://127.0.0.1:"));
/// assert_eq!(sandbox.stats().posts, 0);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Sandbox {
    server: Server,
    control: Control,
    line: JoinHandle<()>,
}

impl Sandbox {
    /// Starts a Mapier on a free port, where every command succeeds.
    ///
    /// # Errors
    /// Fails if no port can be bound.
    pub async fn start() -> io::Result<Self> {
        Self::start_with(Listen::default(), Settings::default()).await
    }

    /// Starts a Mapier with TLS, a given port, or faults from the first request on.
    ///
    /// # Errors
    /// Fails if the port cannot be bound.
    pub async fn start_with(listen: Listen, settings: Settings) -> io::Result<Self> {
        let control = Control::new(settings);
        let server = Server::start(router(&control), listen).await?;
        Ok(Self::new(server, control))
    }

    /// Starts a Mapier with no port, which only its [`dialer`](Self::dialer) reaches. It runs on
    /// Tokio's clock alone, so a test may pause that.
    ///
    /// # Panics
    /// Panics outside a Tokio runtime.
    pub fn in_memory(settings: Settings) -> Self {
        let control = Control::new(settings);
        Self::new(Server::in_memory(router(&control)), control)
    }

    fn new(server: Server, control: Control) -> Self {
        Self {
            server,
            line: tokio::spawn(control.clone().run_line()),
            control,
        }
    }

    /// A way to connect without a socket.
    pub fn dialer(&self) -> Dialer {
        self.server.dialer()
    }

    /// The base URL, as `MAPIER_BASE_URL` takes it.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The server beneath: its certificates and its TCP connections.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// A handle that other tasks can keep.
    pub fn control(&self) -> Control {
        self.control.clone()
    }
}

fn router(control: &Control) -> Router {
    api::routes()
        .nest("/sandbox", control_routes::routes())
        .with_state(control.clone())
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.line.abort();
    }
}

impl Deref for Sandbox {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}
