//! The `mapier` binary as users run it. It needs `curl`, and Linux for the memory figures.
//!
//! **`tail --once` against curl.** A thread serves up to 1 GB of JSON events over loopback, in HTTP
//! chunks of 16 KiB: settlements, and then a language model's tokens, which have more quotes. Each contender writes into a pipe that this process empties. curl copies the
//! bytes, with and without `--no-buffer`; `tail` frames them and writes a JSON line for each, and
//! the lines are counted. The contenders take turns, and each one's rate is the stream's bytes over
//! its median time from start to exit.
//!
//! **`tail` under a flood.** The server sends 300 events of 1 MiB as fast as it can. The reader of
//! the pipe is fast, or slow, or reads nothing for the first 4 s. The events hold quotes, which
//! JSON doubles, or control characters, which it makes six times as long.
//!
//! **`send --batch`, 100,000 rows against 10,000.** Each run has a new sandbox in this process and a
//! new SQLite ledger, and default settings. The rows go to 5,000 conversations. The sizes take turns,
//! and medians are compared.
//!
//! Memory is the process's peak resident set (`VmHWM`), read every 10 ms until it exits.

use std::error::Error;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mapier_sandbox::{API_KEY, Sandbox};
use procfs_core::FromRead;
use procfs_core::process::Status;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const FRAMES: usize = 10_000;
const REPEATS: usize = 220;
const CHUNK: usize = 16 << 10;
const TAIL_ROUNDS: usize = 5;
const SLOW_FOR: Duration = Duration::from_secs(4);
const BATCH_ROUNDS: usize = 3;

fn main() -> Result<()> {
    let is_wanted = |name: &str| {
        let mut names = std::env::args().skip(1).filter(|arg| !arg.starts_with('-'));
        names.next().is_none_or(|wanted| wanted == name)
    };
    if is_wanted("tail") {
        tail("settlements", &settlements())?;
        tail("tokens", &tokens())?;
    }
    if is_wanted("flood") {
        flood()?;
    }
    if is_wanted("batch") {
        batch()?;
    }
    Ok(())
}

#[expect(clippy::cast_precision_loss, reason = "a rate needs three digits")]
fn tail(name: &str, corpus: &str) -> Result<()> {
    let quotes = corpus.matches('"').count();
    println!(
        "{name}: {} B and {} quotes an event",
        corpus.len() / FRAMES,
        quotes / FRAMES
    );
    let gigabytes = (corpus.len() * REPEATS) as f64 / 1e9;
    let url = serve(corpus.as_bytes(), REPEATS)?;
    let curl = |options: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--noproxy", "*", &url]);
        run(curl.args(options), corpus.lines().count() * REPEATS)
    };
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..TAIL_ROUNDS {
        runs[0].push(curl(&[])?);
        runs[1].push(curl(&["--no-buffer"])?);
        runs[2].push(run(
            mapier(&url).args(["tail", "--once", &url]),
            FRAMES * REPEATS,
        )?);
    }

    let [curl, unbuffered, tail] = runs.map(|runs| Run::median(&runs));
    for (name, run) in [
        ("curl", curl),
        ("curl --no-buffer", unbuffered),
        ("mapier tail --once", tail),
    ] {
        let (rate, memory) = (gigabytes / run.seconds, run.peak_mib);
        println!("{name:26}{rate:8.2} GB/s{memory:8.1} MiB");
    }
    println!(
        "tail has {:.2} of the faster curl's rate (goal: 0.7), in {:.1} MiB (goal: under 32)\n",
        curl.seconds.min(unbuffered.seconds) / tail.seconds,
        tail.peak_mib
    );
    Ok(())
}

fn flood() -> Result<()> {
    const EVENTS: usize = 300;
    for (kind, character) in [("quotes", "\""), ("control characters", "\x01")] {
        let event = format!("data: {}\n\n", character.repeat(1 << 20));
        let url = serve(event.as_bytes(), EVENTS)?;
        for reader in [Reader::Fast, Reader::Slow, Reader::Blocked] {
            let mut tail = mapier(&url);
            let run = run_with(tail.args(["tail", "--once", &url]), EVENTS, reader)?;
            let memory = run.peak_mib;
            println!(
                "tail, 1 MiB events of {kind}, {reader:?} reader: {memory:.1} MiB (goal: under 128)"
            );
        }
    }
    println!();
    Ok(())
}

fn batch() -> Result<()> {
    const SIZES: [u32; 2] = [10_000, 100_000];
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let mut runs = [const { Vec::new() }; 2];
    for _ in 0..BATCH_ROUNDS {
        for (rows, runs) in SIZES.into_iter().zip(&mut runs) {
            let directory = tempfile::tempdir()?;
            std::fs::write(directory.path().join("rows.csv"), reminders(rows))?;
            let sandbox = runtime.block_on(Sandbox::start())?;
            let mut send = mapier(&sandbox.url());
            send.args(["send", "--batch", "rows.csv", "--ledger", "ledger.sqlite"]);
            runs.push(run(send.current_dir(&directory), rows as usize)?);
            assert_eq!(sandbox.stats().sent, rows as usize);
        }
    }

    let [small, large] = runs.map(|runs| Run::median(&runs));
    for (rows, run) in SIZES.into_iter().zip([small, large]) {
        let (seconds, memory, rate) = (run.seconds, run.peak_mib, f64::from(rows) / run.seconds);
        println!("send --batch, {rows:6} rows{seconds:9.2} s{memory:11.1} MiB{rate:9.0} rows/s");
    }
    println!(
        "ten times the rows take {:.1} times the time (goal: 11) and {:.1} times the memory (goal: 3)",
        large.seconds / small.seconds,
        large.peak_mib / small.peak_mib
    );
    Ok(())
}

fn mapier(base_url: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mapier"));
    command
        .env_clear()
        .env("MAPIER_BASE_URL", base_url)
        .env("MAPIER_API_KEY", API_KEY)
        .stderr(Stdio::null());
    command
}

#[derive(Clone, Copy)]
struct Run {
    seconds: f64,
    peak_mib: f64,
}

impl Run {
    fn median(runs: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut figures: Vec<_> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        Self {
            seconds: median(|run| run.seconds),
            peak_mib: median(|run| run.peak_mib),
        }
    }
}

/// How a command's output is read.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Fast,
    /// Sleeps for a millisecond after each read, for the first `SLOW_FOR`.
    Slow,
    /// Reads nothing for the first `SLOW_FOR`.
    Blocked,
}

/// Runs a command to its end, and checks that it wrote this many lines.
fn run(command: &mut Command, lines: usize) -> Result<Run> {
    run_with(command, lines, Reader::Fast)
}

fn run_with(command: &mut Command, lines: usize, reader: Reader) -> Result<Run> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let status_file = format!("/proc/{}/status", child.id());
    let mut pipe = child.stdout.take().ok_or("no pipe")?;
    let watcher = std::thread::spawn(move || {
        let samples = std::iter::from_fn(|| {
            std::thread::sleep(Duration::from_millis(10));
            u32::try_from(Status::from_file(&status_file).ok()?.vmhwm?).ok()
        });
        samples.last().map_or(f64::NAN, f64::from) / 1024.0
    });

    let (mut buffer, mut seen) = (vec![0; 1 << 20], 0);
    if reader == Reader::Blocked {
        std::thread::sleep(SLOW_FOR);
    }
    while let length @ 1.. = pipe.read(&mut buffer)? {
        if reader == Reader::Slow && started.elapsed() < SLOW_FOR {
            std::thread::sleep(Duration::from_millis(1));
        }
        seen += memchr::memchr_iter(b'\n', &buffer[..length]).count();
    }
    let status = child.wait()?;
    let seconds = started.elapsed().as_secs_f64();
    assert!(
        status.success() && seen == lines,
        "{command:?}: {status}, {seen} lines"
    );
    let peak_mib = watcher.join().map_err(|_| "the memory watcher failed")?;
    Ok(Run { seconds, peak_mib })
}

/// Frames as Mapier's documentation shows them, with seeded ids.
fn settlements() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut corpus = String::new();
    for _ in 0..FRAMES {
        let [id, command, conversation, message, project] =
            [(); 5].map(|()| uuid::Uuid::from_u128(rng.u128(..)));
        let order = rng.u64(..) >> rng.u32(20..60);
        let (status, code) = match rng.u8(..20) {
            0 => ("failed", "\"invalid_target\""),
            _ => ("succeeded", "null"),
        };
        _ = write!(
            corpus,
            "id: {id}\nevent: command\ndata: {{\"commandId\":\"{command}\",\
             \"logicalActionId\":\"order-{order}\",\"status\":\"{status}\",\"errorCode\":{code},\
             \"conversationId\":\"{conversation}\",\"type\":\"message.send\",\
             \"messageId\":\"{message}\",\"externalId\":null,\"namePhoto\":null,\
             \"projectId\":\"{project}\",\"environment\":\"live\",\"failureClass\":null}}\n\n"
        );
    }
    corpus
}

/// Chunks of a chat completion, with one seeded word in each.
fn tokens() -> String {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut corpus = String::new();
    for _ in 0..FRAMES {
        let word: String = (0..rng.usize(1..12)).map(|_| rng.lowercase()).collect();
        let id = rng.u32(..);
        _ = writeln!(
            corpus,
            r#"data: {{"id":"c-{id}","object":"chunk","model":"small","tier":"default","tags":["a","b","c"],"choices":[{{"index":0,"delta":{{"role":"assistant","content":" {word}"}},"top":[{{"token":"{word}","p":0.9}},{{"token":"the","p":0.1}}],"finish":null}}]}}"#
        );
        corpus.push('\n');
    }
    corpus
}

fn reminders(rows: u32) -> String {
    let mut file = "key,conversation,text\n".to_owned();
    for row in 0..rows {
        let conversation = uuid::Uuid::from_u128((row % 5000).into());
        let text = format!(
            "Reminder {row}: your visit is tomorrow, at {}:30.",
            row % 24
        );
        _ = writeln!(file, "visit-{row},{conversation},\"{text}\"");
    }
    file
}

/// Answers every request with the corpus, over and over, at no more cost than the writes.
fn serve(corpus: &[u8], repeats: usize) -> io::Result<String> {
    let mut chunks = Vec::new();
    for chunk in corpus.chunks(CHUNK) {
        chunks.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    let answer = move |mut socket: TcpStream| {
        let request = BufReader::new(&socket).lines().map_while(io::Result::ok);
        request.take_while(|line| !line.is_empty()).for_each(drop);
        socket.write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        )?;
        (0..repeats).try_for_each(|_| socket.write_all(&chunks))?;
        socket.write_all(b"0\r\n\r\n")
    };
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    std::thread::spawn(move || listener.incoming().try_for_each(|socket| answer(socket?)));
    Ok(url)
}
