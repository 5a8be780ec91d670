//! `mapier tail`: the events of any SSE endpoint or recording.

mod head;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use mapier_stream::http::header::ACCEPT;
use mapier_stream::http::{HeaderMap, HeaderValue, Method, StatusCode};
use mapier_stream::sse_wire::{self, DEFAULT_MAX_EVENT_SIZE, EventTooLarge, Framer, Item};
use mapier_stream::{Cause, Error, Event, EventSource, Request};

use self::head::Head;
use crate::duration;
use crate::exit::{Exit, Usage};
use crate::output::text::{DIM, NAME};
use crate::output::{Line, Object, Output, Text, note};
use crate::request::{self, Connection, Headers};

const EXAMPLES: &str = "\
Examples:
  mapier tail https://example.com/events
  mapier tail https://example.com/v1/chat -H @headers.txt -d @request.json
  mapier tail -i --unix-socket /run/app.sock http://localhost/events
  mapier tail recording.sse | jq -r .data";

const READ_SIZE: usize = 256 << 10;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An http(s) URL, a file, or - for standard input
    source: String,
    /// End when the first connection closes, instead of reconnecting
    #[arg(long)]
    once: bool,
    /// Also print each response's status and headers, with their secrets blanked
    #[arg(short, long, visible_alias = "show-headers")]
    include: bool,
    /// Also print comments, which servers send as heartbeats
    #[arg(long)]
    comments: bool,
    #[command(flatten)]
    headers: Headers,
    /// POST this body. A POST is never repeated, so it implies --once
    #[arg(short, long, value_name = "BODY|@FILE")]
    data: Option<String>,
    /// The request's method [default: GET, or POST with a body]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<Method>,
    /// Give up a connection that is silent this long [default: 60s; longer for a POST]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    idle_timeout: Option<Duration>,
    /// Resume after the event with this id
    #[arg(long, value_name = "ID")]
    last_event_id: Option<String>,
    /// Stop at an event that is larger than this
    #[arg(long, value_name = "BYTES", default_value_t = DEFAULT_MAX_EVENT_SIZE)]
    max_event_size: usize,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    if args.source.contains("://") {
        follow(&args, output).await?;
    } else if args.data.is_some() || args.method.is_some() || args.include {
        let needs_url = "a request needs a URL that starts with http:// or https://";
        return Err(Usage(needs_url.to_owned()).into());
    } else {
        replay(&args, output).await?;
    }
    Ok(Exit::Done)
}

impl Args {
    fn request(&self) -> anyhow::Result<Request> {
        let (mut headers, data) = (self.headers.parse()?, self.data.as_deref());
        // A server may answer a POST with one JSON value instead of a stream, as an MCP server does.
        if self
            .method
            .as_ref()
            .map_or(data.is_some(), |method| method != Method::GET)
        {
            let both = HeaderValue::from_static("text/event-stream, application/json");
            headers.entry(ACCEPT).or_insert(both);
        }
        request::build(&self.source, self.method.clone(), headers, data)
    }

    fn event_source(&self, request: Request) -> anyhow::Result<EventSource> {
        let mut builder = EventSource::builder(request)
            .connector(self.connection.connector()?)
            .max_event_size(self.max_event_size);
        if self.once {
            builder = builder.one_shot(true);
        }
        if self.idle_timeout.is_some() {
            builder = builder.idle_timeout(self.idle_timeout);
        }
        if let Some(id) = &self.last_event_id {
            builder = builder.last_event_id(id);
        }
        let mut source = builder.build()?;
        if let Some(timeout) = self.connection.connect_timeout {
            source.policy_mut().connect_timeout = Some(timeout);
        }
        Ok(source)
    }
}

async fn follow(args: &Args, output: &Output) -> anyhow::Result<()> {
    let request = args.request()?;
    let mut source = args.event_source(request.clone())?;
    let show_head = async |status, headers: &HeaderMap| {
        if args.include {
            output.emit(&Head::new(&request, status, headers)).await;
        }
    };
    // Stray text comes in a response that was open, so its head has been shown.
    let show_rejected_head = async |cause: &Cause| {
        if let Cause::Refused(reply) | Cause::NotAnEventStream { reply, .. } = cause {
            show_head(reply.status(), reply.headers()).await;
        }
    };
    let (mut is_empty, mut open_status) = (true, None);
    loop {
        match source.next().await {
            Ok(Some(Event::Message(event))) => {
                is_empty = false;
                output.emit(&event).await;
            }
            Ok(Some(Event::Heartbeat)) if args.comments => {
                output
                    .emit(&Comment(source.comment().unwrap_or_default()))
                    .await;
            }
            Ok(Some(Event::Opened { headers })) => {
                open_status = source.status_line().map(|(_, status)| status);
                if let Some(status) = open_status {
                    show_head(status, &headers).await;
                }
            }
            Ok(Some(Event::Disconnected { cause, retry_in })) => {
                open_status = None;
                show_rejected_head(&cause).await;
                output.flush().await;
                let (cause, wait) = (anyhow!(cause), duration::show(retry_in));
                note::info(format_args!("{cause:#}; reconnecting in {wait}"));
            }
            Ok(Some(_)) => {}
            Ok(None) => break,
            Err(Error::HalfFrame) => warn_of_half_frame(output).await,
            Err(Error::EventTooLarge(error)) => return Err(too_large(error)),
            Err(Error::Failed(cause)) => {
                show_rejected_head(&cause).await;
                return Err(Error::Failed(cause).into());
            }
            Err(error) => return Err(error.into()),
        }
    }
    if is_empty {
        output.flush().await;
        // Only a 204 ends a source that is not open.
        let status = open_status.unwrap_or(StatusCode::NO_CONTENT);
        note::info(format_args!(
            "the server answered HTTP {status}, with no event"
        ));
    }
    Ok(())
}

async fn replay(args: &Args, output: &Output) -> anyhow::Result<()> {
    let path = Path::new(&args.source);
    let mut file = request::open(path).context("the source is no http(s) URL and no file")?;
    let mut framer = Framer::new().with_max_event_size(args.max_event_size);
    let mut chunk = vec![0; READ_SIZE];
    let mut is_empty = true;
    loop {
        // Read on another thread, so that an idle pipe blocks neither the output nor a signal.
        let read;
        (read, file, chunk) =
            tokio::task::spawn_blocking(move || (file.read(&mut chunk), file, chunk)).await?;
        let length = read.with_context(|| request::cannot_read(path))?;
        if length == 0 {
            break;
        }
        let mut events = framer.feed(&chunk[..length]);
        while let Some(item) = events.next_item().map_err(too_large)? {
            match item {
                Item::Event(event) => {
                    is_empty = false;
                    output.emit(&event).await;
                }
                Item::Comment(text) if args.comments => output.emit(&Comment(text)).await,
                Item::Comment(_) => {}
            }
        }
    }
    if framer.is_mid_frame() {
        warn_of_half_frame(output).await;
    }
    if is_empty {
        note::warning("it holds no event: each needs a `data:` line in UTF-8, then an empty line");
    }
    Ok(())
}

async fn warn_of_half_frame(output: &Output) {
    output.flush().await;
    note::warning(Error::HalfFrame);
}

fn too_large(error: EventTooLarge) -> anyhow::Error {
    anyhow!("{error} (--max-event-size)")
}

struct Comment<'a>(&'a str);

impl Line for Comment<'_> {
    fn json(&self, object: &mut Object<'_>) {
        object.string("comment", self.0);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(DIM, format_args!(": {}", self.0));
    }
}

impl Line for sse_wire::Event<'_> {
    #[inline]
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("event", self.name())
            .string("data", self.data())
            .string("id", self.id());
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(NAME, self.name()).plain(" ").lines(self.data());
        if let Some(id) = self.own_id() {
            text.styled(DIM, "  id ").styled(DIM, id);
        }
    }
}
