//! A stand-in for a Metasys site: logins, the event stream with its replay buffer, and
//! subscriptions to values, alarms and audits.
//!
//! Every object and attribute exists and starts at 0, unless a test [refuses](Metasys::refuse) it.
//!
//! ```
//! use mapier_sandbox::metasys::{Metasys, Version};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let site = Metasys::builder(Version::V6).start().await?;
//! assert!(site.url().ends_with("/api/v6"));
//! // Log in as `Metasys::USERNAME` and subscribe, then:
//! site.set_value("zone-1", "presentValue", 21.5);
//! site.drop_connections(); // The client can resume.
//! site.forget_streams(); // It gets a 204, and must subscribe again.
//! # Ok(()) }
//! ```

mod activities;
mod faults;
mod filter;
mod options;
mod routes;
mod site;
mod streams;
mod tokens;
mod values;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{Server, lock};
pub use faults::{Fault, Quirk};
pub use options::{Builder, Version};
pub use routes::{Request, Route};
use site::Site;

/// How often tokens, buffers and heartbeats are checked against the clock.
const TICK: Duration = Duration::from_millis(50);

/// A running Metasys stand-in. Dropping it stops the server.
#[derive(Debug)]
pub struct Metasys {
    server: Server,
    site: Arc<Mutex<Site>>,
    ticker: JoinHandle<()>,
}

impl Metasys {
    /// The one account's name.
    pub const USERNAME: &str = "sandbox";
    /// The one account's password.
    pub const PASSWORD: &str = "sandbox-password";

    /// Describes a site that speaks this version of the API.
    pub fn builder(version: Version) -> Builder {
        Builder::new(version)
    }

    async fn start(options: Builder) -> io::Result<Self> {
        let listen = options.listen;
        let site = Arc::new(Mutex::new(Site::new(options)));
        let server = Server::start(routes::router(Arc::clone(&site)), listen).await?;
        lock(&site).origin = server.url();
        let ticking_site = Arc::clone(&site);
        let ticker = tokio::spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                lock(&ticking_site).handle_tick();
            }
        });
        Ok(Self {
            server,
            site,
            ticker,
        })
    }

    /// The base URL, which ends in `/api/vN`.
    pub fn url(&self) -> String {
        self.site().base_url()
    }

    /// The server, for its certificates and sockets.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Changes an attribute, and tells its subscribers.
    pub fn set_value(&self, object: &str, attribute: &str, value: impl Into<Value>) {
        self.site().set_value(object, attribute, value.into(), true);
    }

    /// Changes an attribute, and tells its subscribers only that it changed.
    pub fn notify(&self, object: &str, attribute: &str, value: impl Into<Value>) {
        self.site()
            .set_value(object, attribute, value.into(), false);
    }

    /// Adds one to every subscribed number. Call it on a timer for a site that looks alive.
    pub fn tick(&self) {
        self.site().step_values();
    }

    /// Records an alarm, tells its subscribers, and returns its id.
    pub fn raise_alarm(&self) -> String {
        self.site().add_activity("alarm")
    }

    /// Records an audit, tells its subscribers, and returns its id.
    pub fn record_audit(&self) -> String {
        self.site().add_activity("audit")
    }

    /// Acknowledges an alarm.
    pub fn acknowledge(&self, id: &str) {
        self.site().change_activity(id, "ack");
    }

    /// Discards an alarm or an audit. Lists still have it, unless they set `includeDiscarded=false`.
    pub fn discard(&self, id: &str) {
        self.site().change_activity(id, "discard");
    }

    /// Sends the heartbeats of every subscription now.
    pub fn heartbeat(&self) {
        let mut site = self.site();
        site.send_value_heartbeats();
        site.send_activity_heartbeats();
    }

    /// Sends any event on every stream. An empty name sends none.
    pub fn send(&self, name: &str, data: &str) {
        for stream in &mut self.site().streams {
            stream.send(name, data);
        }
    }

    /// Breaks every stream's connection. Events are buffered for a client that resumes.
    pub fn drop_connections(&self) {
        for stream in &mut self.site().streams {
            stream.disconnect();
        }
    }

    /// Leaves every stream's connection open and silent. Events are buffered all the same.
    pub fn stall_connections(&self) {
        for stream in &self.site().streams {
            stream.stall();
        }
    }

    /// Breaks every connection and forgets the streams with their subscriptions, as a restart
    /// does. A client that resumes gets a 204.
    pub fn forget_streams(&self) {
        self.site().forget_streams();
    }

    /// Forgets every subscription without telling the client. The streams stay open.
    pub fn forget_subscriptions(&self) {
        for stream in &mut self.site().streams {
            stream.subscriptions.clear();
        }
    }

    /// Makes every token invalid. Open connections last until their token's expiry.
    pub fn revoke_tokens(&self) {
        self.site().tokens.revoke_all();
    }

    /// Answers requests for this object with `status`, or serves it again for `None`.
    pub fn refuse(&self, object: &str, status: impl Into<Option<u16>>) {
        let refused = &mut self.site().refused_objects;
        match status.into() {
            Some(status) => refused.insert(object.to_owned(), status),
            None => refused.remove(object),
        };
    }

    /// Applies these faults, one each, to the next requests of a route. They replace any that
    /// are left for that route.
    ///
    /// ```
    /// # use mapier_sandbox::metasys::*;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let site = Metasys::builder(Version::V6).start().await?;
    /// // The first batch works, the second is throttled, and the reply to the third is lost.
    /// site.script(Route::Batch, [Fault::Pass, Fault::Status(403), Fault::LoseReply]);
    /// # Ok(()) }
    /// ```
    pub fn script(&self, route: Route, faults: impl IntoIterator<Item = Fault>) {
        let faults = faults.into_iter().collect();
        self.site().faults.insert(route, faults);
    }

    /// The latest 10,000 requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.site().requests.iter().cloned().collect()
    }

    /// How many of the [requests](Self::requests) went to this route.
    pub fn count(&self, route: Route) -> usize {
        let site = self.site();
        site.requests.iter().filter(|r| r.route == route).count()
    }

    /// How many subscriptions the streams hold. A batch is one.
    pub fn subscriptions(&self) -> usize {
        let site = self.site();
        site.streams.iter().map(|s| s.subscriptions.len()).sum()
    }

    fn site(&self) -> MutexGuard<'_, Site> {
        lock(&self.site)
    }
}

impl Drop for Metasys {
    fn drop(&mut self) {
        self.ticker.abort();
    }
}
