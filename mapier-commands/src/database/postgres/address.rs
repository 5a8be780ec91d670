//! A `postgres://` URL, read as libpq reads it: where to connect, as whom, and how securely.

mod options;
mod password_file;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio_postgres::Config;

use super::parameters::{Parameters, invalid};
use super::server::Server;
use super::tls::Tls;
use crate::LedgerError;

const DEFAULT_PORT: u16 = 5432;

/// libpq would wait for ever, and so never try the next host.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where Debian's and upstream's builds of PostgreSQL put their sockets.
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Everything needed to connect. It has no `Debug`, because it may hold a password.
pub(crate) struct Address {
    /// Never empty.
    pub(super) servers: Vec<Server>,
    /// The index of the server that last accepted a connection.
    pub(super) in_use: AtomicUsize,
    pub(super) tls: Tls,
    /// For each IP address of each server, and for all steps of connecting together.
    pub(super) connect_timeout: Duration,
    pub(super) target: Target,
    /// The settings that all servers share.
    config: Config,
    password_file: Option<PathBuf>,
    search_path: Option<String>,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Address {
    /// Fills the URL's gaps from the service file and then from libpq's variables. No error quotes
    /// a value from the URL, which could be part of a password.
    pub(crate) fn parse(url: &str) -> Result<Self, LedgerError> {
        Self::new(&Parameters::read(url, &|name| std::env::var(name).ok())?)
    }

    fn new(parameters: &Parameters) -> Result<Self, LedgerError> {
        let mut config = parameters.driver_config()?;
        let user = match parameters.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username()
                .map_err(|_| invalid("it names no user; add one to the URL, or set PGUSER"))?,
        };
        config.dbname(parameters.get("dbname").unwrap_or(&user));
        config.user(user);
        if let Some(password) = parameters.get("password") {
            config.password(password);
        }
        let name = parameters.get("application_name");
        if let Some(name) = name.or(parameters.get("fallback_application_name")) {
            config.application_name(name);
        }
        let (search_path, options) =
            options::take_search_path(parameters.get("options").unwrap_or_default());
        if !options.is_empty() {
            config.options(options);
        }
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let target = parameters.choice("target_session_attrs", &targets)?;
        let connect_timeout = config.get_connect_timeout().copied();
        Ok(Self {
            servers: servers(parameters)?,
            in_use: AtomicUsize::new(0),
            tls: Tls::new(parameters)?,
            connect_timeout: connect_timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            target: target.unwrap_or(Target::Any),
            config,
            password_file: parameters.file("passfile", ".pgpass", "pgpass.conf"),
            search_path,
        })
    }

    /// The `search_path` that `options` sets, as `set_config` takes it. Connecting does not apply
    /// it, because a pooler refuses `options`.
    pub(crate) fn search_path(&self) -> Option<&str> {
        self.search_path.as_deref()
    }

    pub(super) fn is_load_balanced(&self) -> bool {
        self.config.get_load_balance_hosts() == tokio_postgres::config::LoadBalanceHosts::Random
    }

    /// The driver's settings for one server. The password file is read each time, as it may change.
    pub(super) fn config_for(&self, server: &Server) -> Config {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        if let (None, Some(file)) = (config.get_password(), &self.password_file) {
            let is_default_socket = SOCKET_DIRECTORIES.contains(&server.host.as_str());
            let wanted = [
                if is_default_socket {
                    "localhost"
                } else {
                    &server.host
                },
                &server.port.to_string(),
                self.config.get_dbname().unwrap_or_default(),
                self.config.get_user().unwrap_or_default(),
            ];
            if let Some(password) = password_file::find(file, wanted) {
                config.password(password);
            }
        }
        config
    }
}

/// The host in use, its port and the database, and nothing else of the URL.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = &self.servers[self.in_use.load(Ordering::Relaxed)];
        let database = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{server}/{database}")
    }
}

/// Pairs up the lists `host`, `hostaddr` and `port`, where an empty item means the default.
fn servers(parameters: &Parameters) -> Result<Vec<Server>, LedgerError> {
    let [hosts, ips, ports]: [Vec<&str>; 3] = ["host", "hostaddr", "port"].map(|name| {
        let items = parameters.get(name).map(|list| list.split(',').collect());
        items.unwrap_or_default()
    });
    let count = hosts.len().max(ips.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !(fits(&hosts) && fits(&ips) && (fits(&ports) || ports.len() == 1)) {
        return Err(invalid(
            "its lists of `host`, `hostaddr` and `port` differ in length",
        ));
    }
    let server = |index: usize| {
        let [host, ip, port] = [&hosts, &ips, &ports].map(|list| {
            let item = list.get(index).or(list.first());
            item.map(|item| item.trim()).filter(|item| !item.is_empty())
        });
        let port = port.map_or(Ok(DEFAULT_PORT), str::parse);
        let port = port.map_err(|_| parameters.invalid_value("port"))?;
        Ok(Server {
            host: host.or(ip).unwrap_or_else(|| default_host(port)).to_owned(),
            ip: (ip.map(str::parse).transpose())
                .map_err(|_| parameters.invalid_value("hostaddr"))?,
            port,
        })
    };
    (0..count).map(server).collect()
}

fn default_host(port: u16) -> &'static str {
    let socket = format!(".s.PGSQL.{port}");
    SOCKET_DIRECTORIES
        .into_iter()
        .find(|directory| cfg!(unix) && Path::new(directory).join(&socket).exists())
        .unwrap_or("localhost")
}

#[cfg(test)]
mod tests;
