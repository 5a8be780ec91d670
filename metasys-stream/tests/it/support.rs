//! A site, a client, and ways to wait for them.

use std::collections::HashSet;
use std::time::Duration;

use mapier_sandbox::metasys::{self, Metasys, Route, Version};
use metasys_stream::{Builder, Event, MetasysStream, Point, Subscription, Timeouts, Value};

/// No test should come near this.
pub(crate) const PATIENCE: Duration = Duration::from_secs(50);

pub(crate) fn v6() -> metasys::Builder {
    Metasys::builder(Version::V6)
}

pub(crate) fn builder(site: &Metasys) -> Builder {
    MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD)
}

pub(crate) fn point(number: usize) -> Point {
    format!("p{number}").parse().unwrap()
}

/// The default timeouts, but for a short wait for first values.
pub(crate) fn impatient() -> Timeouts {
    let mut timeouts = Timeouts::default();
    timeouts.first_value = Duration::from_secs(1);
    timeouts
}

/// Waits for a condition without reading any stream.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap();
}

pub(crate) struct Rig {
    pub(crate) site: Metasys,
    pub(crate) stream: MetasysStream,
    pub(crate) handles: Vec<Subscription>,
    /// Every event that was read.
    pub(crate) events: Vec<Event>,
    last_value: i64,
}

impl Rig {
    /// A client that has asked for nothing yet.
    pub(crate) async fn new(site: metasys::Builder, timeouts: Timeouts) -> Self {
        let site = site.start().await.unwrap();
        let stream = builder(&site).timeouts(timeouts).connect().await.unwrap();
        Self {
            site,
            stream,
            handles: Vec::new(),
            events: Vec::new(),
            last_value: 0,
        }
    }

    /// A client whose points `p0`, `p1`... are live.
    pub(crate) async fn live(site: metasys::Builder, points: usize) -> Self {
        let mut rig = Self::new(site, Timeouts::default()).await;
        rig.subscribe(points);
        rig.until_live().await;
        rig
    }

    pub(crate) fn subscribe(&mut self, points: usize) {
        self.handles = (0..points)
            .map(|n| self.stream.subscribe(point(n)))
            .collect();
    }

    /// Reads until the condition holds. It cancels `next` freely, which must lose nothing.
    pub(crate) async fn until(&mut self, mut condition: impl FnMut(&Self) -> bool) {
        let reading = async {
            while !condition(self) {
                let next = tokio::time::timeout(Duration::from_millis(5), self.stream.next());
                self.events.extend(next.await.ok().map(Result::unwrap));
            }
        };
        let finished = tokio::time::timeout(PATIENCE, reading).await.is_ok();
        let latest = &self.events[self.events.len().saturating_sub(20)..];
        assert!(finished, "still waiting after {latest:#?}");
    }

    /// Reads until an event gives something.
    pub(crate) async fn find<T>(&mut self, mut pick: impl FnMut(&Event) -> Option<T>) -> T {
        let (from, mut found) = (self.events.len(), None);
        self.until(|rig| {
            found = rig.events[from..].last().and_then(&mut pick);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub(crate) async fn until_event(&mut self, test: fn(&Event) -> bool) {
        self.find(|event| test(event).then_some(())).await;
    }

    pub(crate) async fn until_live(&mut self) {
        self.until(|rig| rig.handles.iter().rev().all(|h| rig.stream.is_live(*h)))
            .await;
    }

    /// Changes every point, and reads until each handle has had that change.
    pub(crate) async fn assert_flowing(&mut self) {
        self.last_value += 1;
        let value = self.last_value;
        for number in 0..self.handles.len() {
            self.site
                .set_value(&format!("p{number}"), "presentValue", value);
        }
        let mut owed: HashSet<_> = self.handles.iter().copied().collect();
        self.find(|event| {
            for (handle, _) in readings(event).filter(|reading| reading.1 == value) {
                owed.remove(&handle);
            }
            owed.is_empty().then_some(())
        })
        .await;
    }

    /// Every value that a handle has had.
    pub(crate) fn values(&self, handle: Subscription) -> Vec<i64> {
        let all = self.events.iter().flat_map(readings);
        all.filter(|r| r.0 == handle).map(|r| r.1).collect()
    }

    pub(crate) fn gaps(&self) -> usize {
        self.events.iter().filter(|event| is_gap(event)).count()
    }

    pub(crate) fn subscription_calls(&self) -> usize {
        self.site.count(Route::Batch) + self.site.count(Route::Attribute)
    }

    /// Ends the client, and starts another from its stored checkpoint.
    pub(crate) async fn restart(&mut self) {
        let stored = serde_json::to_string(&self.stream.checkpoint()).unwrap();
        let builder = builder(&self.site).resume(serde_json::from_str(&stored).unwrap());
        self.stream = builder.connect().await.unwrap();
    }
}

pub(crate) fn is_gap(event: &Event) -> bool {
    matches!(event, Event::Gap(_))
}

fn readings(event: &Event) -> impl Iterator<Item = (Subscription, i64)> {
    let update = match event {
        Event::Update(update) => Some(update),
        _ => None,
    };
    let readings = update
        .into_iter()
        .flat_map(metasys_stream::Update::readings);
    readings.map(|reading| match reading.value {
        Value::Integer(value) => (reading.subscription.unwrap(), value),
        other => panic!("{other:?}"),
    })
}
