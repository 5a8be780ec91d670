//! The caller's hooks. A panic in one does not end the task.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;

use crate::runtime::{BoxFuture, Callback};
use crate::{Channel, Diagnostic, MaybeSend};

type Renew = Arc<dyn Callback<(u16, Channel), BoxFuture<'static, bool>>>;

pub(super) trait Report: FnMut(Option<&str>, Diagnostic) + MaybeSend {}
impl<F: FnMut(Option<&str>, Diagnostic) + MaybeSend> Report for F {}

#[derive(Default)]
pub(super) struct Hooks {
    pub(super) renew: Option<Renew>,
    pub(super) report: Option<Box<dyn Report>>,
    pub(super) stop: Option<BoxFuture<'static, ()>>,
}

impl Hooks {
    /// Resolves to whether the credentials were renewed, which is `false` if there is no hook or it
    /// panics.
    pub(super) fn renewal(&self, status: u16, channel: Channel) -> BoxFuture<'static, bool> {
        let renew = self.renew.clone();
        let renewal = AssertUnwindSafe(async move { Some(renew?((status, channel)).await) });
        let renewed = renewal.catch_unwind().map(|r| matches!(r, Ok(Some(true))));
        Box::pin(renewed)
    }

    pub(super) fn report(&mut self, key: Option<&str>, diagnostic: Diagnostic) {
        let Some(report) = &mut self.report else {
            return trace(key, &diagnostic);
        };
        // The panic hook has already printed the panic.
        drop(catch_unwind(AssertUnwindSafe(|| report(key, diagnostic))));
    }
}

fn trace(key: Option<&str>, diagnostic: &Diagnostic) {
    let key = key.filter(|key| !key.is_empty());
    let cause = std::error::Error::source(diagnostic);
    if diagnostic.is_routine() {
        tracing::debug!(key, cause, "{diagnostic}");
    } else {
        tracing::warn!(key, cause, "{diagnostic}");
    }
}
