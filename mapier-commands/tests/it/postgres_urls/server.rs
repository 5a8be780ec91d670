//! A PostgreSQL server of a test's own, for what the shared one cannot do: TLS and passwords.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Its role `mapier` owns everything. Dropping it stops the server.
pub(super) struct Server {
    home: TempDir,
    pub(super) port: u16,
}

impl Server {
    /// Makes the data directory, and starts nothing.
    pub(super) fn new() -> Self {
        let server = Self {
            home: TempDir::new().unwrap(),
            port: 0,
        };
        server.write("password", "SECRET");
        server.hand_over();
        let mut initdb = server.program("initdb");
        initdb.args(["--username=mapier", "--pwfile=password", "--auth=trust"]);
        run(initdb.args(["--encoding=UTF8", "--no-locale", "--no-sync"]));
        server
    }

    /// Starts afresh, with this `pg_hba.conf` and these settings. It fails if the port was taken.
    pub(super) fn restart(&mut self, access: &str, settings: &str) {
        self.stop();
        self.port = (TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap())
        .port();
        let settings = format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{}'\n\
             fsync = off\nshared_buffers = 8MB\n{settings}",
            self.port,
            self.home().display()
        );
        self.write("data/postgresql.conf", settings);
        self.write("data/pg_hba.conf", access);
        self.hand_over();
        run(self
            .program("pg_ctl")
            .args(["start", "--wait", "--log=log"]));
    }

    /// The same, with TLS on the files `NAME.crt` and `NAME.key`.
    pub(super) fn restart_with_tls(&mut self, name: &str, access: &str, settings: &str) {
        let files = format!("ssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'");
        self.restart(access, &format!("ssl = on\n{files}\n{settings}"));
    }

    pub(super) fn home(&self) -> &Path {
        self.home.path()
    }

    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.home().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// A URL that connects to this server but calls it `host`. `~` stands for its directory.
    pub(super) fn url(&self, host: &str, query: &str) -> String {
        let query = query.replace('~', self.home().to_str().unwrap());
        format!(
            "postgres://mapier@{host}:{}/postgres?hostaddr=127.0.0.1&{query}",
            self.port
        )
    }

    /// PostgreSQL refuses to run as root.
    fn is_root() -> bool {
        tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
    }

    fn hand_over(&self) {
        if Self::is_root() {
            run(Command::new("chown")
                .args(["-R", "nobody"])
                .arg(self.home()));
        }
    }

    fn program(&self, name: &str) -> Command {
        let program = binaries().join(name);
        let mut command = Command::new(&program);
        if Self::is_root() {
            command = Command::new("runuser");
            command.args(["-u", "nobody", "--"]).arg(program);
        }
        command.current_dir(self.home()).args(["-D", "data"]);
        command
    }

    fn stop(&self) {
        // Fails if it is not running.
        let stop = ["stop", "--wait", "--mode=fast"];
        self.program("pg_ctl").args(stop).output().ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Looks on `PATH`, then where Debian keeps each version's server programs.
fn binaries() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    std::env::split_paths(&path)
        .chain(debian.flatten().map(|version| version.path().join("bin")))
        .find(|directory| directory.join("initdb").is_file())
        .expect("install the `postgresql` package")
}

#[track_caller]
pub(super) fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}
