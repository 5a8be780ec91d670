//! Standard output: one result a line, as JSON or as text for a terminal.
//!
//! Lines are collected in a buffer, which goes to a writing thread whenever the command waits for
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

/// A command waits for the writer once the buffer holds this much.
const BUFFER_LIMIT: usize = 256 << 10;
/// How long the reader may take nothing before the user is told.
const STALL_WARNING_AFTER: Duration = Duration::from_secs(3);
/// How long the last lines may take once a stop was requested.
const FINAL_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// A result that can be written as JSON or as text.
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
    /// The lines that wait for the next write.
    buffer: Vec<u8>,
    /// The emptied buffer of the last write, for reuse.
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
        if self.append(line) >= BUFFER_LIMIT {
            self.wait_for_room().await;
        }
    }

    /// Writes the header of CSV output, for a command that prints CSV instead of lines.
    pub(crate) async fn start_csv(&self, header: &[&str]) {
        if !self.is_terminal() {
            self.raw(csv::BYTE_ORDER_MARK.as_bytes());
        }
        self.emit_csv(header).await;
    }

    /// Writes a record of CSV, as [`emit`](Self::emit) writes a line.
    pub(crate) async fn emit_csv(&self, cells: &[impl AsRef<str>]) {
        let size = {
            let buffer = &mut self.writer.borrow_mut().buffer;
            // Writing to memory cannot fail.
            _ = if self.is_terminal() {
                let cells = cells.iter().map(|cell| text::escaped(cell.as_ref()));
                csv::write_record(buffer, ",", cells)
            } else {
                csv::write_record(buffer, ",", cells)
            };
            buffer.len()
        };
        if size >= BUFFER_LIMIT {
            self.wait_for_room().await;
        }
    }

    async fn wait_for_room(&self) {
        self.wait_for(|writer| writer.buffer.is_empty()).await;
        // Lets a stop request be noticed even if the command never has to wait for input.
        tokio::task::yield_now().await;
    }

    fn is_terminal(&self) -> bool {
        !matches!(self.format, Format::Json { terminal: false })
    }

    /// Adds a line to the buffer, and returns the buffer's length.
    fn append(&self, line: &impl Line) -> usize {
        let buffer = &mut self.writer.borrow_mut().buffer;
        let start = buffer.len();
        match self.format {
            Format::Json { terminal } => {
                json::write(buffer, |object| line.json(object));
                if terminal {
                    json::escape_for_terminal(buffer, start);
                }
            }
            Format::Text { colour } => line.text(&mut Text::new(buffer, colour)),
        }
        buffer.push(b'\n');
        buffer.len()
    }

    /// Writes bytes as they are, such as a completion script.
    pub(crate) fn raw(&self, bytes: &[u8]) {
        self.writer.borrow_mut().buffer.extend_from_slice(bytes);
    }

    /// Waits until every line is written, so that a note on standard error comes after them.
    pub(crate) async fn flush(&self) {
        self.wait_for(|writer| writer.writing.is_none()).await;
    }

    /// Whether lines have been dropped, because a write failed or a stop could not wait for it.
    pub(crate) fn has_failed(&self) -> bool {
        self.writer.borrow().failure.is_some()
    }

    /// Runs a command while writing its lines, and flushes them when it ends.
    pub(crate) async fn drive(
        &self,
        command: impl Future<Output = anyhow::Result<Exit>>,
    ) -> anyhow::Result<Exit> {
        let mut command = pin!(command);
        let result = poll_fn(|cx| {
            let polled = command.as_mut().poll(cx);
            let before = self.writer.borrow().finished_writes;
            self.write_buffer(cx);
            // The command may be waiting for the write that just finished, so poll it again.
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

    /// Writes until `condition` holds. It warns of a stalled reader, and gives up soon after a stop request.
    async fn wait_for(&self, condition: fn(&Writer) -> bool) {
        let mut condition_met = pin!(poll_fn(|cx| {
            self.write_buffer(cx);
            if condition(&self.writer.borrow()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        }));
        let wait_and_warn = async {
            if timeout(STALL_WARNING_AFTER, &mut condition_met)
                .await
                .is_err()
            {
                note::warning("standard output is not being read; pausing until it is");
                condition_met.await;
            }
        };
        let timeout_after_stop = async {
            self.stop.requested().await;
            sleep(FINAL_WRITE_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            () = wait_and_warn => {}
            () = timeout_after_stop => *self.writer.borrow_mut() = Writer {
                failure: Some(io::ErrorKind::BrokenPipe.into()),
                ..Writer::default()
            },
        }
    }

    fn write_buffer(&self, cx: &mut Context<'_>) {
        let mut writer = self.writer.borrow_mut();
        if let Poll::Ready(Err(error)) = writer.poll_write(cx, self.is_terminal()) {
            writer.buffer.clear();
            writer.failure = Some(error);
            self.stop.request();
        }
    }
}

impl Writer {
    fn poll_write(&mut self, cx: &mut Context<'_>, is_terminal: bool) -> Poll<io::Result<()>> {
        if self.failure.is_some() {
            self.buffer.clear();
        }
        loop {
            if let Some(writing) = &mut self.writing {
                let written = ready!(Pin::new(writing).poll(cx));
                self.writing = None;
                self.finished_writes += 1;
                self.spare = written??;
            }
            if self.buffer.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let mut bytes = std::mem::replace(&mut self.buffer, std::mem::take(&mut self.spare));
            self.writing = Some(tokio::task::spawn_blocking(move || {
                let write = || io::stdout().write_all(&bytes);
                if is_terminal {
                    note::above_progress(write)?;
                } else {
                    write()?;
                }
                bytes.clear();
                // One huge event must not keep its memory.
                bytes.shrink_to(4 * BUFFER_LIMIT);
                Ok(bytes)
            }));
        }
    }
}
