//! The options that shape a request: its headers, its connection and its TLS settings.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use mapier_stream::http::header::CONTENT_TYPE;
use mapier_stream::http::{HeaderMap, HeaderName, HeaderValue, Method};
use mapier_stream::{ConfigError, Connector, ConnectorBuilder, Request};
use serde::de::IgnoredAny;

use crate::duration;
use crate::exit::Usage;

/// The most that a file of headers, a body or a certificate may hold.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The request that curl would make of a URL, `-X`, `-H` and `-d`, except that JSON is sent as JSON.
pub(crate) fn build(
    url: &str,
    method: Option<Method>,
    mut headers: HeaderMap,
    data: Option<&str>,
) -> anyhow::Result<Request> {
    let method = method.unwrap_or(data.map_or(Method::GET, |_| Method::POST));
    let mut request = Request::new(method, url).map_err(|e| Usage(e.to_string()))?;
    if let Some(data) = data {
        let body = bytes_or_file(data)?;
        let content_type = match serde_json::from_slice::<IgnoredAny>(&body) {
            Ok(_) => "application/json",
            Err(_) => "application/x-www-form-urlencoded",
        };
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(content_type));
        request = request.body(body);
    }
    Ok(request.headers(headers))
}

#[derive(Debug, clap::Args)]
pub(crate) struct Headers {
    /// A request header, or a file with one on each line, which keeps secrets out of `ps`
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'|@FILE")]
    headers: Vec<String>,
}

impl Headers {
    /// Errors never quote a header, which may be a secret.
    pub(crate) fn parse(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for argument in &self.headers {
            let text = text_or_file(argument)?;
            if !argument.starts_with('@') && text.contains('\n') {
                return Err(Usage("a header cannot hold a line break".to_owned()).into());
            }
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                let number = headers.len() + 1;
                let (name, value) = parse_header(line).ok_or_else(|| {
                    Usage(format!(
                        "header {number} is not valid; write it as 'Name: value'"
                    ))
                })?;
                headers.try_append(name, value)?;
            }
        }
        Ok(headers)
    }
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

#[derive(Debug, clap::Args)]
pub(crate) struct Security {
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "Trust", global = true)]
    cacert: Option<PathBuf>,
    /// Trust only a server that presents the certificate in this PEM file
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "cacert",
        help_heading = "Trust",
        global = true
    )]
    pin: Option<PathBuf>,
    /// Send credentials unencrypted to hosts other than loopback
    #[arg(
        long,
        env = "MAPIER_ALLOW_PLAIN_HTTP",
        hide_env_values = true,
        value_parser = BoolishValueParser::new(),
        help_heading = "Trust",
        global = true
    )]
    allow_plain_http: bool,
}

impl Security {
    pub(crate) fn connector(&self) -> anyhow::Result<Connector> {
        Ok(self.connector_builder()?.build())
    }

    /// For a webhook's receiver. `--pin` names Mapier's own certificate, so it does not apply.
    pub(crate) fn receiver_connector(&self, cacert: Option<&Path>) -> anyhow::Result<Connector> {
        let mut builder = Connector::builder().allow_plain_http(self.allow_plain_http);
        if let Some(path) = cacert.or(self.cacert.as_deref()) {
            let name = || path.display().to_string();
            builder = builder.extra_ca_pem(&read(path)?).with_context(name)?;
        }
        Ok(builder.build())
    }

    fn connector_builder(&self) -> anyhow::Result<ConnectorBuilder> {
        let mut builder = Connector::builder().allow_plain_http(self.allow_plain_http);
        if let Some(path) = &self.cacert {
            builder = builder.extra_ca_pem(&read(path)?).context("--cacert")?;
        }
        if let Some(path) = &self.pin {
            builder = builder
                .pinned_certificate_pem(&read(path)?)
                .context("--pin")?;
        }
        Ok(builder)
    }
}

/// How to reach a URL that the user names. The options have curl's names.
#[derive(Debug, clap::Args)]
pub(crate) struct Connection {
    /// Connect to this Unix socket, instead of the URL's host and port
    #[cfg(unix)]
    #[arg(long, value_name = "PATH")]
    unix_socket: Option<PathBuf>,
    /// Give up an attempt that has not connected by then; a plain number is seconds [default: 15s; 30s for a POST]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_seconds)]
    pub(crate) connect_timeout: Option<Duration>,
    /// Present the client certificate in this PEM file
    #[arg(short = 'E', long, value_name = "FILE", help_heading = "Trust")]
    cert: Option<PathBuf>,
    /// The PEM file with the client certificate's private key [default: the file of --cert]
    #[arg(long, value_name = "FILE", requires = "cert", help_heading = "Trust")]
    key: Option<PathBuf>,
    #[command(flatten)]
    security: Security,
}

impl Connection {
    pub(crate) fn connector(&self) -> anyhow::Result<Connector> {
        let mut builder = self.security.connector_builder()?;
        if let Some(path) = &self.cert {
            let chain = read(path)?;
            let key = self.key.as_deref().map(read).transpose()?;
            builder = builder
                .client_certificate_pem(&chain, key.as_ref().unwrap_or(&chain))
                .context("--cert and --key")?;
        }
        #[cfg(unix)]
        if let Some(path) = &self.unix_socket {
            // Nothing crosses a network, whatever host the URL names.
            builder = builder.proxy(None)?.allow_plain_http(true);
            let path = path.clone();
            builder = builder.dialer(move |_, _| connect_to_socket(path.clone()));
        }
        Ok(builder.build())
    }
}

/// The error names the socket, because the library's message names only the URL.
#[cfg(unix)]
async fn connect_to_socket(path: PathBuf) -> std::io::Result<tokio::net::UnixStream> {
    let connected = tokio::net::UnixStream::connect(&path).await;
    connected
        .map_err(|error| std::io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// The option to append to an error, for errors in which a library cannot name it.
pub(crate) fn remedy(error: &anyhow::Error) -> &'static str {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref());
    if causes.any(|cause| matches!(cause, ConfigError::PlainHttp { .. })) {
        " (--allow-plain-http)"
    } else {
        ""
    }
}

/// The argument itself or, as in curl, what `@FILE` or `@-` holds.
pub(crate) fn bytes_or_file(argument: &str) -> anyhow::Result<Vec<u8>> {
    match argument.strip_prefix('@') {
        Some(path) => read(path.as_ref()),
        None => Ok(argument.into()),
    }
}

/// The same as text: UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
pub(crate) fn text_or_file(argument: &str) -> anyhow::Result<String> {
    let bytes = bytes_or_file(argument)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "{argument} is not valid text; save it as UTF-8"
    );
    Ok(text.into_owned())
}

/// Opens a file, or standard input for `-`.
pub(crate) fn open(path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    let file = std::fs::File::open(path).with_context(|| cannot_read(path))?;
    Ok(Box::new(file))
}

pub(crate) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let size = read.with_context(|| cannot_read(path))?;
    ensure!(
        size as u64 <= MAX_FILE_BYTES,
        "{} is larger than the limit of 64 MiB",
        path.display()
    );
    Ok(bytes)
}
