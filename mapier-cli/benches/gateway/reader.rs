//! A client of an event stream.

use anyhow::{Context, Result};
use sse_wire::{Event, Framer};

use crate::mapier::TOKEN;

pub(crate) struct Reader {
    response: reqwest::Response,
    framer: Framer,
}

pub(crate) fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

impl Reader {
    pub(crate) async fn open(client: &reqwest::Client, url: &str) -> Result<Self> {
        let request = client.get(url).bearer_auth(TOKEN);
        let response = request.header("accept", "text/event-stream").send().await?;
        Ok(Self {
            response: response.error_for_status()?,
            framer: Framer::new(),
        })
    }

    /// Reads until at least `count` messages have come, and gives each to `check`.
    pub(crate) async fn read(
        &mut self,
        count: usize,
        mut check: impl FnMut(Event<'_>),
    ) -> Result<()> {
        let mut seen = 0;
        while seen < count {
            let chunk = self.response.chunk().await?;
            let chunk = chunk.context("the stream has ended")?;
            let mut events = self.framer.feed(&chunk);
            while let Some(event) = events.next_event()? {
                if event.name() == "message" {
                    check(event);
                    seen += 1;
                }
            }
        }
        Ok(())
    }
}
