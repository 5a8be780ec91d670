use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use mapier_commands::{Client, Entry, Error};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;

use crate::feed::Feed;
use crate::limits::CONNECTIONS;
use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::watches::Watches;
use crate::{Settings, router, server};

/// How long a gateway whose client has stopped looks for the last verdicts.
const LAST_LOOK: Duration = Duration::from_secs(1);

/// A [`Client`] over HTTP. Clones and routers share one gateway, which lives as long as any of them.
///
/// To stop it, stop the client: new messages are refused at once, and waits and streams go on until
/// what is under way has its verdict.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

/// The state of every route.
pub(crate) struct Shared {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    pub(crate) feed: Arc<Feed>,
    pub(crate) watches: Arc<Watches>,
    pub(crate) metrics: Arc<Metrics>,
    stream_places: Arc<Semaphore>,
    closed: watch::Sender<bool>,
    /// Dropping it ends the task that follows the ledger.
    _task: JoinSet<()>,
}

/// The right to keep one response open.
pub(crate) struct StreamPlace {
    _permit: OwnedSemaphorePermit,
    closed: watch::Receiver<bool>,
}

impl Gateway {
    /// Opens the event log and starts to follow it. Give it a client that [`Settings::prepare`] has
    /// set up: another may not send the messages that the gateway takes.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn start(client: Client, settings: Settings) -> Result<Self, Error> {
        let feed = Arc::new(Feed::new(client.event_log(settings.retain).await?).await?);
        let (watches, metrics) = (Arc::default(), Arc::new(Metrics::new()));
        let closed = watch::Sender::new(false);
        let mut task = JoinSet::new();
        task.spawn(follow_ledger(
            client.clone(),
            Arc::clone(&feed),
            Arc::clone(&watches),
            Arc::clone(&metrics),
            closed.clone(),
        ));
        Ok(Self(Arc::new(Shared {
            stream_places: Arc::new(Semaphore::new(settings.max_streams)),
            client,
            settings,
            feed,
            watches,
            metrics,
            closed,
            _task: task,
        })))
    }

    /// The routes, with the token check, for an application to mount.
    pub fn router(&self) -> Router {
        router::router(&self.0)
    }

    /// Serves HTTP/1.1 until the client has stopped or [`close`](Self::close) is called.
    pub async fn serve(&self, listener: TcpListener) {
        server::serve(
            listener,
            self.router(),
            || CONNECTIONS + self.0.open_streams(),
            self.0.closed.subscribe(),
        )
        .await;
    }

    /// Ends every stream, answers every wait with the message as it is, and lets
    /// [`serve`](Self::serve) return. The client goes on.
    pub fn close(&self) {
        self.0.closed.send_replace(true);
    }
}

/// Runs until the client has stopped, and then closes the gateway.
async fn follow_ledger(
    client: Client,
    feed: Arc<Feed>,
    watches: Arc<Watches>,
    metrics: Arc<Metrics>,
    closed: watch::Sender<bool>,
) {
    let mut events = client.lane_events();
    let client_stops = async {
        while events.next().await.is_some() {}
        _ = tokio::time::timeout(LAST_LOOK, watches.poll(&client)).await;
    };
    tokio::select! {
        () = feed.run(&watches, &metrics) => {}
        () = watches.run(&client) => {}
        () = client_stops => {}
    }
    closed.send_replace(true);
}

impl Shared {
    pub(crate) async fn entry(&self, key: &str) -> Result<Entry, Problem> {
        self.client
            .entry(key)
            .await?
            .ok_or_else(|| Problem::no_such_key(key))
    }

    pub(crate) fn stream_place(&self) -> Result<StreamPlace, Problem> {
        let limit = self.settings.max_streams;
        let permit = Arc::clone(&self.stream_places).try_acquire_owned().map_err(|_| {
            let detail = format_args!("this gateway has {limit} streams and waits open; follow many messages on one stream of /v1/events");
            Problem::unavailable("too_many_streams", detail)
        })?;
        Ok(StreamPlace {
            _permit: permit,
            closed: self.closed.subscribe(),
        })
    }

    pub(crate) fn open_streams(&self) -> usize {
        self.settings.max_streams - self.stream_places.available_permits()
    }
}

impl StreamPlace {
    /// Completes when the gateway closes.
    pub(crate) async fn closed(&mut self) {
        _ = self.closed.wait_for(|is| *is).await;
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("client", &self.0.client)
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
