//! The browser's event loop, in a page or a worker.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
pub(crate) use futures_util::future::LocalBoxFuture as BoxFuture;
pub(crate) use futures_util::stream::LocalBoxStream as BoxStream;
use gloo_events::EventListener;
use gloo_timers::future::TimeoutFuture;
use tokio::sync::mpsc;
use wasm_bindgen::JsCast;
pub(crate) use wasm_bindgen_futures::spawn_local as spawn;
use web_sys::EventTarget;
use web_time::Instant;

use crate::machine::Moment;

/// `setTimeout` fires at once for any longer delay.
const MAX_TIMEOUT_MILLIS: u32 = i32::MAX.unsigned_abs();

/// [`Send`], except in a browser, where every type has it.
pub trait MaybeSend {}
impl<T: ?Sized> MaybeSend for T {}

/// [`Sync`], except in a browser, where every type has it.
pub trait MaybeSync {}
impl<T: ?Sized> MaybeSync for T {}

/// The standard library has no source of randomness here, so every tab would draw the same jitter.
pub(crate) fn random_seed() -> u64 {
    js_sys::Math::random().to_bits()
}

pub(crate) fn sleep(duration: Duration) -> TimeoutFuture {
    let millis = u32::try_from(duration.as_micros().div_ceil(1000)).unwrap_or(u32::MAX);
    TimeoutFuture::new(millis.min(MAX_TIMEOUT_MILLIS))
}

/// Lets the tasks that read events run.
pub(crate) async fn yield_if_busy() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// `performance.now()`, and one `setTimeout`.
pub(crate) struct Clock {
    origin: Instant,
    timer: Option<(Moment, TimeoutFuture)>,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self {
            origin: Instant::now(),
            timer: None,
        }
    }

    pub(crate) fn now(&self) -> Moment {
        Moment::new(self.origin.elapsed())
    }

    /// Is ready at `deadline`, or earlier: a timer is kept when the deadline moves later, as it does
    /// with every chunk.
    pub(crate) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Moment>,
    ) -> Poll<()> {
        let Some(deadline) = deadline else {
            return Poll::Pending;
        };
        let wait = deadline - self.now();
        self.timer.take_if(|(due, _)| deadline < *due);
        let (_, timer) = self.timer.get_or_insert_with(|| (deadline, sleep(wait)));
        ready!(timer.poll_unpin(cx));
        self.timer = None;
        Poll::Ready(())
    }
}

/// Signs that updates may have been missed: the tab is visible again, or the network is back.
pub(crate) struct Wakeups {
    received: mpsc::Receiver<()>,
    /// Dropping them removes them.
    _listeners: [Option<EventListener>; 2],
}

impl Wakeups {
    pub(crate) fn listen() -> Self {
        // Signs that come together merge into one.
        let (online, received) = mpsc::channel(1);
        let visible = online.clone();
        let on_online = js_sys::global()
            .dyn_ref::<EventTarget>()
            .map(|global| EventListener::new(global, "online", move |_| _ = online.try_send(())));
        // A worker has no document.
        let document = web_sys::window().and_then(|window| window.document());
        let on_visible = document.map(|document| {
            EventListener::new(&document.clone(), "visibilitychange", move |_| {
                if !document.hidden() {
                    _ = visible.try_send(());
                }
            })
        });
        Self {
            received,
            _listeners: [on_online, on_visible],
        }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.received.poll_recv(cx)).map_or(Poll::Pending, Poll::Ready)
    }
}
