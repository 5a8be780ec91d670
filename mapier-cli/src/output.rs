//! Standard output: one result a line, as JSON or as text for a terminal.
//!
//! Lines gather in a buffer, which goes to a writing thread whenever the command waits for
//! something. So a line is written as it happens, a flood is written in large pieces, and a pipe
//! that nobody reads blocks neither the connections nor a signal.

pub(crate) mod csv;
mod escape;
mod event;
mod json;
pub(crate) mod note;
pub(crate) mod text;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IsTerminal, Write};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::Context as _;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub(crate) use event::EventLine;
pub(crate) use json::Object;
pub(crate) use text::Text;

use crate::exit::Exit;
use crate::stop::Stop;

/// A command waits for the writer once this much has gathered.
const FULL: usize = 256 << 10;
/// How long the reader may take nothing before the user is told.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long the last lines may take once a stop was requested.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// A result, in both of its forms.
pub(crate) trait Line {
    fn json(&self, object: &mut Object<'_>);
    fn text(&self, text: &mut Text<'_>);
}

#[derive(Debug)]
pub(crate) struct Output {
    format: Format,
    writer: RefCell<Writer>,
    stop: Stop,
}

#[derive(Debug, Clone, Copy)]
enum Format {
    Json { terminal: bool },
    Text { colour: bool },
}

#[derive(Debug, Default)]
struct Writer {
    gathered: Vec<u8>,
    spare: Vec<u8>,
    writing: Option<JoinHandle<io::Result<Vec<u8>>>>,
    finished_writes: u64,
    failure: Option<io::Error>,
}

impl Output {
    pub(crate) fn new(json: bool, stop: Stop) -> Self {
        let terminal = io::stdout().is_terminal();
        let format = if json || !terminal {
            Format::Json { terminal }
        } else {
            let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
            Format::Text { colour }
        };
        Self {
            format,
            writer: RefCell::default(),
            stop,
        }
    }

    /// Writes a line, and waits while the reader is far behind. If standard output is gone, the
    /// line is dropped and a stop is requested.
    pub(crate) async fn emit(&self, line: &impl Line) {
        if self.gather(line) >= FULL {
            self.wait_for_room().await;
        }
    }

    /// Starts CSV, which takes the place of lines.
    pub(crate) async fn start_csv(&self, header: &[&str]) {
        if !self.is_terminal() {
            self.raw(csv::BYTE_ORDER_MARK.as_bytes());
        }
        self.emit_csv(header).await;
    }

    /// Writes a record of CSV, as [`emit`](Self::emit) writes a line.
    pub(crate) async fn emit_csv(&self, cells: &[impl AsRef<str>]) {
        let size = {
            let gathered = &mut self.writer.borrow_mut().gathered;
            // Writing to memory cannot fail.
            _ = if self.is_terminal() {
                let cells = cells.iter().map(|cell| text::escaped(cell.as_ref()));
                csv::write_record(gathered, ",", cells)
            } else {
                csv::write_record(gathered, ",", cells)
            };
            gathered.len()
        };
        if size >= FULL {
            self.wait_for_room().await;
        }
    }

    async fn wait_for_room(&self) {
        self.wait_for(|writer| writer.gathered.is_empty()).await;
        // Lets a stop be seen even where the source of the lines is always ready.
        tokio::task::yield_now().await;
    }

    fn is_terminal(&self) -> bool {
        !matches!(self.format, Format::Json { terminal: false })
    }

    fn gather(&self, line: &impl Line) -> usize {
        let gathered = &mut self.writer.borrow_mut().gathered;
        let start = gathered.len();
        match self.format {
            Format::Json { terminal } => {
                json::write(gathered, |object| line.json(object));
                if terminal {
                    json::escape_for_terminal(gathered, start);
                }
            }
            Format::Text { colour } => line.text(&mut Text::new(gathered, colour)),
        }
        gathered.push(b'\n');
        gathered.len()
    }

    /// Writes bytes that are no result line.
    pub(crate) fn raw(&self, bytes: &[u8]) {
        self.writer.borrow_mut().gathered.extend_from_slice(bytes);
    }

    /// Waits until every line is written, so that a note on standard error comes after them.
    pub(crate) async fn flush(&self) {
        self.wait_for(|writer| writer.writing.is_none()).await;
    }

    /// Whether lines have been dropped, because a write failed or a stop could not wait for it.
    pub(crate) fn has_failed(&self) -> bool {
        self.writer.borrow().failure.is_some()
    }

    /// Runs a command, writes its lines meanwhile, and then the last of them.
    pub(crate) async fn drive(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> anyhow::Result<Exit> {
        let mut command = pin!(command);
        let result = poll_fn(|cx| {
            let polled = command.as_mut().poll(cx);
            let before = self.writer.borrow().finished_writes;
            self.write_gathered(cx);
            // The command may be waiting for the write whose end this has just taken.
            if self.writer.borrow().finished_writes != before {
                cx.waker().wake_by_ref();
            }
            polled
        })
        .await;
        self.flush().await;
        match self.writer.take().failure {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                result.and(Err(error).context("cannot write to standard output"))
            }
            _ => result,
        }
    }

    async fn wait_for(&self, condition: fn(&Writer) -> bool) {
        let mut met = pin!(poll_fn(|cx| {
            self.write_gathered(cx);
            if condition(&self.writer.borrow()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        }));
        let patiently = async {
            if timeout(PATIENCE, &mut met).await.is_err() {
                note::warning("standard output is not being read; pausing until it is");
                met.await;
            }
        };
        let abandoned = async {
            self.stop.requested().await;
            sleep(LAST_WRITE).await;
        };
        tokio::select! {
            biased;
            () = patiently => {}
            () = abandoned => *self.writer.borrow_mut() = Writer {
                failure: Some(io::ErrorKind::BrokenPipe.into()),
                ..Writer::default()
            },
        }
    }

    fn write_gathered(&self, cx: &mut Context<'_>) {
        let mut writer = self.writer.borrow_mut();
        if let Poll::Ready(Err(error)) = writer.poll_write(cx, self.is_terminal()) {
            writer.gathered.clear();
            writer.failure = Some(error);
            self.stop.request();
        }
    }
}

impl Writer {
    fn poll_write(&mut self, cx: &mut Context<'_>, on_screen: bool) -> Poll<io::Result<()>> {
        if self.failure.is_some() {
            self.gathered.clear();
        }
        loop {
            if let Some(writing) = &mut self.writing {
                let written = ready!(Pin::new(writing).poll(cx));
                self.writing = None;
                self.finished_writes += 1;
                self.spare = written??;
            }
            if self.gathered.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let mut bytes = std::mem::replace(&mut self.gathered, std::mem::take(&mut self.spare));
            self.writing = Some(tokio::task::spawn_blocking(move || {
                let write = || io::stdout().write_all(&bytes);
                if on_screen {
                    note::above_progress(write)?;
                } else {
                    write()?;
                }
                bytes.clear();
                // One huge event must not keep its memory.
                bytes.shrink_to(4 * FULL);
                Ok(bytes)
            }));
        }
    }
}
