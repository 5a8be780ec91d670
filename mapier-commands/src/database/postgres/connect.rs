//! Tries an address's servers in turn, with or without TLS, until one accepts.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::atomic::Ordering;

use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::TlsStream;
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage, Socket};

use super::address::{Address, Target};
use super::errors::classify;
use super::server::Server;
use super::tls::Mode;
use crate::{LedgerError, LedgerErrorKind};

/// One open connection. Dropping it closes the socket.
pub(crate) struct Connection {
    pub(crate) client: Client,
    /// Holds one message for any number of notifications.
    pub(crate) notifications: mpsc::Receiver<()>,
    _task: AbortOnDrop,
}

/// Otherwise a connection that waits for a silent server would stay open.
struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Why one try failed.
enum Failure {
    /// The server refused or could not be reached. Only `Unreachable` lets the next one be tried.
    Server(LedgerError),
    /// A file on this side cannot be used.
    Setup(LedgerError),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Server(classify(error))
    }
}

impl Failure {
    fn unreachable(detail: impl std::fmt::Display) -> Self {
        Self::Server(LedgerError::new(LedgerErrorKind::Unreachable, detail))
    }
}

impl Address {
    /// Connects, and spawns the connection's task on the current runtime. It runs SQL only to check
    /// `target_session_attrs`.
    pub(crate) async fn connect(&self) -> Result<Connection, LedgerError> {
        let mut order: Vec<usize> = (0..self.servers.len()).collect();
        if self.is_load_balanced() {
            fastrand::shuffle(&mut order);
        } else {
            // The server in use goes first, so that a hung one does not delay each new connection.
            order[..=self.in_use.load(Ordering::Relaxed)].rotate_right(1);
        }
        let targets = match self.target {
            Target::PreferStandby => vec![Target::Standby, Target::Any],
            target => vec![target],
        };
        let (mut kind, mut failures) = (LedgerErrorKind::Unreachable, Vec::new());
        'servers: for target in targets {
            for &index in &order {
                let server = &self.servers[index];
                match self.try_server(server, target).await {
                    Ok(connection) => {
                        self.in_use.store(index, Ordering::Relaxed);
                        return Ok(connection);
                    }
                    Err(Failure::Setup(error)) => return Err(error),
                    Err(Failure::Server(error)) => {
                        kind = error.kind();
                        failures.push((server, error));
                    }
                }
                // As in libpq, a server that refuses the login ends the search.
                if kind != LedgerErrorKind::Unreachable {
                    break 'servers;
                }
            }
        }
        if let [(_, error)] = &failures[..] {
            return Err(error.clone());
        }
        // An error has one source, so the causes of several are kept as text.
        let details: Vec<_> = (failures.iter())
            .map(|(server, error)| format!("{server}: {}", error.explanation()))
            .collect();
        Err(LedgerError::new(kind, details.join("; ")))
    }

    /// Tries each of the server's IP addresses. The driver's own timeout covers only TCP's handshake,
    /// which a hung server's kernel still completes.
    async fn try_server(&self, server: &Server, target: Target) -> Result<Connection, Failure> {
        let limit = self.connect_timeout;
        let silent = |_| Failure::unreachable(format!("no answer in {limit:?}"));
        let mut result = Err(Failure::unreachable("its name has no address"));
        for ip in timeout(limit, look_up(server)).await.map_err(silent)?? {
            let mut config = self.config_for(server);
            if let Some(ip) = ip {
                config.hostaddr(ip);
            }
            let attempt = async {
                let connection = self.negotiate(config, self.tls.mode_for(server)).await?;
                check_target(&connection.client, target).await?;
                Ok(connection)
            };
            result = timeout(limit, Box::pin(attempt))
                .await
                .map_err(silent)
                .flatten();
            if !matches!(
                &result,
                Err(Failure::Server(error)) if error.kind() == LedgerErrorKind::Unreachable
            ) {
                break;
            }
        }
        result
    }

    /// `allow` and `prefer` try the other way if the first is refused.
    async fn negotiate(&self, config: Config, mode: Mode) -> Result<Connection, Failure> {
        let (first, second) = match mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        match (self.log_in(config.clone(), first, mode).await, second) {
            (Err(Failure::Server(refusal)), Some(second))
                if refusal.kind() == LedgerErrorKind::Denied =>
            {
                let retried = self.log_in(config, second, mode).await;
                let Err(Failure::Server(error)) = retried else {
                    return retried;
                };
                let (first, second) = (refusal.explanation(), error.explanation());
                if second == first || second.contains("does not support TLS") {
                    return Err(Failure::Server(refusal));
                }
                let detail = format_args!("{first}; on a second try: {second}");
                Err(Failure::Server(LedgerError::new(error.kind(), detail)))
            }
            (result, _) => result,
        }
    }

    async fn log_in(
        &self,
        mut config: Config,
        encryption: SslMode,
        mode: Mode,
    ) -> Result<Connection, Failure> {
        config.ssl_mode(encryption);
        if encryption == SslMode::Disable {
            config.ssl_negotiation(SslNegotiation::Postgres);
            return Connection::start(config.connect(NoTls).await?);
        }
        let tls = self.tls.clone();
        let connector = tokio::task::spawn_blocking(move || tls.connector(mode))
            .await
            .map_err(|error| Failure::Server(LedgerError::new(LedgerErrorKind::Other, error)))?
            .map_err(Failure::Setup)?;
        Connection::start(config.connect(connector).await?)
    }
}

impl Connection {
    fn start<T>(
        (client, mut io): (Client, tokio_postgres::Connection<Socket, T>),
    ) -> Result<Self, Failure>
    where
        T: TlsStream + Unpin + Send + 'static,
    {
        // In another encoding, one emoji would fail the transaction of every command beside it.
        if let Some(encoding) = io.parameter("server_encoding")
            && !["UTF8", "SQL_ASCII"].contains(&encoding)
        {
            let detail = format!("its encoding is {encoding}; use a database in UTF8");
            return Err(Failure::Server(LedgerError::new(
                LedgerErrorKind::Other,
                detail,
            )));
        }
        let (notify, notifications) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| io.poll_message(cx)).await {
                if let AsyncMessage::Notification(_) = message {
                    notify.try_send(()).ok();
                }
            }
        });
        Ok(Self {
            client,
            notifications,
            _task: AbortOnDrop(task.abort_handle()),
        })
    }
}

/// The server's IP addresses, or one `None` for a Unix socket.
async fn look_up(server: &Server) -> Result<Vec<Option<IpAddr>>, Failure> {
    if server.is_socket() || server.ip.is_some() {
        return Ok(vec![server.ip]);
    }
    match tokio::net::lookup_host((server.host.as_str(), server.port)).await {
        Ok(found) => Ok(found.map(|address| Some(address.ip())).collect()),
        Err(error) => Err(Failure::Server(
            LedgerError::new(LedgerErrorKind::Unreachable, "").caused_by(error),
        )),
    }
}

async fn check_target(client: &Client, target: Target) -> Result<(), Failure> {
    let is_read_only = "SELECT current_setting('transaction_read_only')::boolean";
    let is_standby = "SELECT pg_catalog.pg_is_in_recovery()";
    let (sql, wanted, problem) = match target {
        Target::Any | Target::PreferStandby => return Ok(()),
        Target::ReadWrite => (is_read_only, "f", "is read-only"),
        Target::ReadOnly => (is_read_only, "t", "is not read-only"),
        Target::Primary => (is_standby, "f", "is a standby"),
        Target::Standby => (is_standby, "t", "is not a standby"),
    };
    let replies = client.simple_query(sql).await?;
    let is_wanted = |reply: &SimpleQueryMessage| match reply {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok().flatten() == Some(wanted),
        _ => false,
    };
    if replies.iter().any(is_wanted) {
        return Ok(());
    }
    Err(Failure::unreachable(format!(
        "it {problem}, which target_session_attrs rules out"
    )))
}

#[cfg(test)]
mod tests;
