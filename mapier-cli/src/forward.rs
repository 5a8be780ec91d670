//! `--forward-to`, which `listen` and `serve` share.

use anyhow::{Context, ensure};
use mapier_gateway::{WebhookReport, WebhookSecret, Webhooks};
use mapier_stream::{Connector, Request};

use crate::duration;
use crate::exit::Usage;
use crate::output::note;
use crate::request::Headers;

const SECRET_VARIABLE: &str = "MAPIER_WEBHOOK_SECRET";

#[derive(Debug, clap::Args)]
#[group(id = "forwarding")]
pub(crate) struct Args {
    /// Also POST each event here as a signed webhook: a URL, HOST:PORT/PATH or PORT
    #[arg(long, value_name = "URL")]
    forward_to: Option<String>,
    /// The name under which unsent webhooks wait in the ledger [default: the URL]
    #[arg(long, value_name = "NAME", requires = "forward_to")]
    queue: Option<String>,
    #[command(flatten)]
    headers: Headers,
}

/// Where webhooks go.
pub(crate) struct Target {
    pub(crate) webhooks: Webhooks,
    /// The name under which they wait in the ledger.
    pub(crate) queue: String,
    shown_url: String,
}

impl Args {
    pub(crate) fn target(self, connector: &Connector) -> anyhow::Result<Option<Target>> {
        let headers = self.headers.parse()?;
        let Some(target) = self.forward_to else {
            let stray = Usage("--header is for webhooks, so it needs --forward-to".to_owned());
            ensure!(headers.is_empty(), stray);
            return Ok(None);
        };
        let url = whole_url(&target);
        let request = Request::post(&url).map_err(|e| Usage(format!("--forward-to: {e}")))?;
        Ok(Some(Target {
            shown_url: request.shown_url(),
            webhooks: Webhooks::new(request.headers(headers), secret()?, connector)?,
            queue: self.queue.unwrap_or(url),
        }))
    }
}

impl Target {
    pub(crate) fn announce(&self) {
        note::info(format_args!("Forwarding to {}", self.shown_url));
    }
}

pub(crate) fn report(report: WebhookReport) {
    match report {
        WebhookReport::Accepted { label, status, .. } => {
            note::activity(format_args!("{label}: {status}"));
        }
        WebhookReport::Failed {
            label,
            cause,
            retry_in,
            ..
        } => {
            let wait = duration::show(retry_in);
            note::warning(format_args!("{label}: {cause}; trying again in {wait}"));
        }
        WebhookReport::LedgerFailed(error) => note::warning(error),
        _ => {}
    }
}

fn secret() -> anyhow::Result<WebhookSecret> {
    let secret = std::env::var(SECRET_VARIABLE).unwrap_or_default();
    WebhookSecret::new(&secret).ok().with_context(|| {
        format!(
            "{SECRET_VARIABLE} must be `whsec_` and the base64 of 24 to 64 random bytes. Make one, \
             and give it to the receiver too:\n\
             export {SECRET_VARIABLE}=whsec_$(openssl rand -base64 32)"
        )
    })
}

fn whole_url(target: &str) -> String {
    let port_first = target.trim_start_matches(':');
    let authority = port_first.split('/').next().unwrap_or_default();
    if authority.parse::<u16>().is_ok() {
        format!("http://localhost:{port_first}")
    } else if target.contains("://") {
        target.to_owned()
    } else {
        format!("http://{target}")
    }
}

#[cfg(test)]
mod tests;
