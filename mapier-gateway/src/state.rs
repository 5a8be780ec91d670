//! What all the requests of one gateway share.

use std::sync::Arc;
use std::time::Duration;

use mapier_commands::{Client, Entry, Error};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;

use crate::Settings;
use crate::feed::Feed;
use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::watchers::MessageWatchers;

/// Once the client has stopped, the watched messages are read one last time, within this limit.
const FINAL_POLL_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct GatewayState {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    pub(crate) feed: Arc<Feed>,
    pub(crate) watchers: Arc<MessageWatchers>,
    pub(crate) metrics: Arc<Metrics>,
    stream_permits: Arc<Semaphore>,
    pub(crate) closed: watch::Sender<bool>,
    /// Dropping it ends the task that follows the ledger.
    _task: JoinSet<()>,
}

/// Counts one open stream or wait against the limit, until it is dropped.
pub(crate) struct StreamPermit {
    _permit: OwnedSemaphorePermit,
    closed: watch::Receiver<bool>,
}

impl GatewayState {
    pub(crate) async fn start(client: Client, settings: Settings) -> Result<Self, Error> {
        let feed = Arc::new(Feed::new(client.event_log(settings.retain).await?).await?);
        let (watchers, metrics) = (Arc::default(), Arc::new(Metrics::new()));
        let closed = watch::Sender::new(false);
        let mut task = JoinSet::new();
        task.spawn(follow_ledger(
            client.clone(),
            Arc::clone(&feed),
            Arc::clone(&watchers),
            Arc::clone(&metrics),
            closed.clone(),
        ));
        Ok(Self {
            stream_permits: Arc::new(Semaphore::new(settings.max_streams)),
            client,
            settings,
            feed,
            watchers,
            metrics,
            closed,
            _task: task,
        })
    }

    pub(crate) async fn entry(&self, key: &str) -> Result<Entry, Problem> {
        self.client
            .entry(key)
            .await?
            .ok_or_else(|| Problem::no_such_key(key))
    }

    pub(crate) fn stream_permit(&self) -> Result<StreamPermit, Problem> {
        let limit = self.settings.max_streams;
        let permit = Arc::clone(&self.stream_permits).try_acquire_owned().map_err(|_| {
            let detail = format_args!("this gateway has {limit} streams and waits open; follow many messages on one stream of /v1/events");
            Problem::unavailable("too_many_streams", detail)
        })?;
        Ok(StreamPermit {
            _permit: permit,
            closed: self.closed.subscribe(),
        })
    }

    pub(crate) fn open_streams(&self) -> usize {
        self.settings.max_streams - self.stream_permits.available_permits()
    }
}

impl StreamPermit {
    /// Completes when the gateway closes.
    pub(crate) async fn closed(&mut self) {
        _ = self.closed.wait_for(|is_closed| *is_closed).await;
    }
}

/// Runs until the client has stopped, and then closes the gateway.
async fn follow_ledger(
    client: Client,
    feed: Arc<Feed>,
    watchers: Arc<MessageWatchers>,
    metrics: Arc<Metrics>,
    closed: watch::Sender<bool>,
) {
    let mut events = client.lane_events();
    let client_stops = async {
        while events.next().await.is_some() {}
        _ = tokio::time::timeout(FINAL_POLL_TIMEOUT, watchers.poll(&client)).await;
    };
    tokio::select! {
        () = feed.run(&watchers, &metrics) => {}
        () = watchers.run(&client) => {}
        () = client_stops => {}
    }
    closed.send_replace(true);
}
