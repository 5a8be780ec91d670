//! Runs the binary where it can reach nothing of the user's: no live service, ledger or proxy.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use mapier_sandbox::Sandbox;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::{Instant, sleep, timeout};

/// Generous, because the machine may be loaded. A test that passes never waits this long.
pub(crate) const LIMIT: Duration = Duration::from_secs(90);

/// The token of every `mapier serve` that a [`User`] starts.
pub(crate) const TOKEN: &str = "the-token-of-the-tests";

/// A user with a home directory of their own, and one server as `MAPIER_BASE_URL`.
pub(crate) struct User {
    home: TempDir,
    base_url: String,
}

impl User {
    pub(crate) fn of(base_url: impl Into<String>) -> Self {
        Self {
            home: TempDir::new().unwrap(),
            base_url: base_url.into(),
        }
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file in the home directory, where commands run.
    pub(crate) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Any program, in this user's environment.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.home())
            .env("XDG_DATA_HOME", self.home().join("data"))
            .env("MAPIER_BASE_URL", &self.base_url)
            .env("MAPIER_API_KEY", mapier_sandbox::API_KEY)
            .env("MAPIER_SERVE_TOKEN", TOKEN)
            .env("MAPIER_SERVE_LISTEN", "127.0.0.1:0")
            .current_dir(self.home())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// The `mapier` command, for a test that changes it before [`Running::start`].
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_mapier"));
        command.args(args);
        command
    }

    pub(crate) fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Finished {
        self.start(args).finish().await
    }

    /// Runs a command until its lines meet `condition`.
    pub(crate) async fn until(&self, args: &[&str], condition: impl Fn(&[Value]) -> bool) {
        let started = Instant::now();
        loop {
            let lines = self.run(args).await.exits(0);
            if condition(&lines) {
                return;
            }
            assert!(started.elapsed() < LIMIT, "{args:?} still gives {lines:?}");
            sleep(Duration::from_millis(100)).await;
        }
    }
}

/// A process, which is killed when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
    notes: String,
}

/// The result of a process: the lines that were not read before, and all of standard error.
#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self {
            stdout: child.stdout.take().map(BufReader::new),
            stderr: BufReader::new(child.stderr.take().unwrap()),
            notes: String::new(),
            child,
        }
    }

    /// The next line of standard output.
    pub(crate) async fn line(&mut self) -> Value {
        let Some(line) = read_line(self.stdout.as_mut().unwrap()).await else {
            _ = timeout(
                Duration::from_secs(1),
                self.stderr.read_to_string(&mut self.notes),
            )
            .await;
            panic!("no line came; standard error: {}", self.notes);
        };
        serde_json::from_str(&line).unwrap()
    }

    /// Reads standard error up to a line that holds `words`, and returns that line.
    pub(crate) async fn note(&mut self, words: &str) -> String {
        while let Some(line) = read_line(&mut self.stderr).await {
            self.notes += &line;
            if line.contains(words) {
                return line;
            }
        }
        panic!("{words:?} was not said; standard error: {}", self.notes);
    }

    pub(crate) fn close_stdout(&mut self) {
        self.stdout = None;
    }

    /// Sends a signal, such as `INT`.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        let status = std::process::Command::new("sh")
            .args(["-c", &kill])
            .status();
        assert!(status.unwrap().success());
    }

    pub(crate) async fn finish(mut self) -> Finished {
        let mut stdout = String::new();
        let results = async {
            if let Some(pipe) = &mut self.stdout {
                pipe.read_to_string(&mut stdout).await.unwrap();
            }
        };
        let notes = self.stderr.read_to_string(&mut self.notes);
        let ended = timeout(LIMIT, async {
            tokio::join!(results, notes, self.child.wait())
        })
        .await;
        let (.., status) = ended.unwrap_or_else(|_| panic!("it did not end: {}", self.notes));
        Finished {
            status: status.unwrap().code(),
            stdout,
            stderr: self.notes,
        }
    }
}

impl Finished {
    /// Checks the exit status, and returns the lines of standard output.
    #[track_caller]
    pub(crate) fn exits(&self, status: i32) -> Vec<Value> {
        assert_eq!(self.status, Some(status), "{self:#?}");
        let parse = |line| serde_json::from_str(line).unwrap();
        self.stdout.lines().map(parse).collect()
    }

    /// Checks that standard error holds `words`.
    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "no {words:?} in {self:#?}");
        self
    }
}

async fn read_line(pipe: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = String::new();
    let read = timeout(LIMIT, pipe.read_line(&mut line)).await.ok()?;
    (read.unwrap() > 0).then_some(line)
}

/// A sandbox, and a user whose `MAPIER_BASE_URL` it is.
pub(crate) async fn sandbox() -> (Sandbox, User) {
    let sandbox = Sandbox::start().await.unwrap();
    let user = User::of(sandbox.url());
    (sandbox, user)
}

/// A port on loopback that refuses connections, and that no other program can take meanwhile.
pub(crate) fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
