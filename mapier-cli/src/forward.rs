//! `--forward-to`, which `listen` and `serve` share.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use mapier_gateway::{WebhookReport, WebhookSecret, Webhooks};
use mapier_stream::Request;

use crate::duration;
use crate::exit::Usage;
use crate::output::note;
use crate::request::{Headers, Security};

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
    /// Also trust the certificates in this PEM file, for the receiver alone [default: --cacert]
    #[arg(long, value_name = "FILE", requires = "forward_to")]
    forward_cacert: Option<PathBuf>,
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
    pub(crate) fn target(self, security: &Security) -> anyhow::Result<Option<Target>> {
        let headers = self.headers.parse()?;
        let Some(target) = self.forward_to else {
            let stray = Usage("--header is for webhooks, so it needs --forward-to".to_owned());
            ensure!(headers.is_empty(), stray);
            return Ok(None);
        };
        let refuse = |cause: &dyn std::fmt::Display| Usage(format!("--forward-to: {cause}"));
        let url = expand_url(&target).map_err(|cause| refuse(&cause))?;
        let request = Request::post(&url).map_err(|cause| refuse(&cause))?;
        let connector = security.receiver_connector(self.forward_cacert.as_deref())?;
        Ok(Some(Target {
            shown_url: request.shown_url(),
            webhooks: Webhooks::new(request.headers(headers), secret()?, &connector)?,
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
        WebhookReport::LedgerFailed(error) => note::warning(format_args!("{error:#}")),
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

/// Makes a URL of `PORT/PATH` or `HOST:PORT/PATH`.
///
/// An unset shell variable leaves an empty host or port. A URL parser accepts both, and would take
/// the path for the host, or port 80.
fn expand_url(target: &str) -> Result<String, &'static str> {
    let after_scheme = (target.split_once("://"))
        .filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))
        .map(|(_, rest)| rest);
    let authority = after_scheme.unwrap_or(target).split(['/', '?', '#']).next();
    let authority = authority.unwrap_or_default().trim();
    let port = authority.strip_prefix(':').unwrap_or(authority);
    if authority.is_empty() {
        Err("the host is empty; write a URL, HOST:PORT/PATH or PORT, such as localhost:3000/hook")
    } else if authority.ends_with(':') {
        Err("the port after the colon is empty; write one, such as localhost:3000/hook")
    } else if after_scheme.is_some() {
        Ok(target.to_owned())
    } else if !port.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(format!("http://{target}"))
    } else if port.parse::<NonZeroU16>().is_ok() {
        Ok(format!(
            "http://localhost:{}",
            target.trim_start_matches(':')
        ))
    } else {
        Err("a port is a number from 1 to 65535")
    }
}

#[cfg(test)]
mod tests;
