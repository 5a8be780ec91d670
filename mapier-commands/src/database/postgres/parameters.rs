//! libpq's connection parameters: which exist, and where their values come from.

mod service_file;
mod url;

use std::collections::HashMap;
use std::path::PathBuf;

use tokio_postgres::Config;

use crate::{LedgerError, LedgerErrorKind};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How a parameter is handled.
#[derive(Clone, Copy)]
enum Use {
    /// Read by `Address` or `Tls`.
    Own,
    /// Passed to tokio-postgres's parser.
    Driver,
    /// Asks for something that is not implemented, unless it has one of these values.
    Only(&'static [&'static str]),
}

/// Each parameter's name, its variable if it has one, and its use.
const PARAMETERS: &[(&str, &str, Use)] = &[
    ("host", "PGHOST", Use::Own),
    ("hostaddr", "PGHOSTADDR", Use::Own),
    ("port", "PGPORT", Use::Own),
    ("dbname", "PGDATABASE", Use::Own),
    ("user", "PGUSER", Use::Own),
    ("password", "PGPASSWORD", Use::Own),
    ("passfile", "PGPASSFILE", Use::Own),
    ("service", "PGSERVICE", Use::Own),
    ("options", "PGOPTIONS", Use::Own),
    ("application_name", "PGAPPNAME", Use::Own),
    ("fallback_application_name", "", Use::Own),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Use::Own),
    ("sslmode", "PGSSLMODE", Use::Own),
    ("ssl", "", Use::Only(&["true"])),
    ("requiressl", "PGREQUIRESSL", Use::Only(&["0", "1"])),
    ("sslrootcert", "PGSSLROOTCERT", Use::Own),
    ("sslcrl", "PGSSLCRL", Use::Own),
    ("sslcert", "PGSSLCERT", Use::Own),
    ("sslkey", "PGSSLKEY", Use::Own),
    ("sslsni", "PGSSLSNI", Use::Own),
    (
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        Use::Own,
    ),
    (
        "ssl_max_protocol_version",
        "PGSSLMAXPROTOCOLVERSION",
        Use::Own,
    ),
    (
        "sslcertmode",
        "PGSSLCERTMODE",
        Use::Only(&["allow", "disable"]),
    ),
    ("sslnegotiation", "PGSSLNEGOTIATION", Use::Driver),
    ("channel_binding", "PGCHANNELBINDING", Use::Driver),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Use::Driver),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Use::Driver),
    ("tcp_user_timeout", "", Use::Driver),
    ("keepalives", "", Use::Driver),
    ("keepalives_idle", "", Use::Driver),
    ("keepalives_interval", "", Use::Driver),
    ("keepalives_count", "", Use::Driver),
    ("keepalives_retries", "", Use::Driver),
    (
        "gssencmode",
        "PGGSSENCMODE",
        Use::Only(&["disable", "prefer"]),
    ),
    ("replication", "", Use::Only(&["0", "false", "no", "off"])),
    ("require_auth", "PGREQUIREAUTH", Use::Only(&[])),
    ("requirepeer", "PGREQUIREPEER", Use::Only(&[])),
    ("sslcrldir", "PGSSLCRLDIR", Use::Only(&[])),
    ("sslpassword", "", Use::Only(&[])),
];

/// Parameters of libpq, other drivers and hosting services that change neither which ledger is
/// reached nor how securely.
const IGNORED: &[&str] = &[
    "binary_parameters",
    "client_encoding",
    "connection_limit",
    "default_query_exec_mode",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool",
    "pool_max_conn_idle_time",
    "pool_max_conn_lifetime",
    "pool_max_conns",
    "pool_min_conns",
    "pool_timeout",
    "prepareThreshold",
    "prepared_statement_cache_size",
    "prepared_statements",
    "socket_timeout",
    "sslcompression",
    "statement-cache-capacity",
    "statement_cache_capacity",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
];

/// The parameters of one connection. It has no `Debug`, because it may hold a password.
pub(crate) struct Parameters {
    /// Each value, and where it came from.
    values: HashMap<String, (String, &'static str)>,
    /// Where libpq looks for a user's files.
    home: Option<PathBuf>,
}

impl Parameters {
    /// The URL comes first, then the service that is named, then the environment.
    pub(super) fn read(url: &str, environment: Environment<'_>) -> Result<Self, LedgerError> {
        let home = if cfg!(windows) {
            environment("APPDATA").map(|directory| PathBuf::from(directory).join("postgresql"))
        } else {
            environment("HOME").map(PathBuf::from)
        };
        let mut parameters = Self {
            values: HashMap::new(),
            home,
        };
        for (name, value) in url::split(url)?.into_iter().rev() {
            parameters.fill(&name, value, "its URL");
        }
        let service = parameters.get("service").map(str::to_owned);
        if let Some(service) = service.or_else(|| environment("PGSERVICE"))
            && !service.is_empty()
        {
            let home = parameters.home.as_deref();
            for (name, value) in service_file::read(&service, home, environment)? {
                if !is_known(&name) {
                    return Err(unknown(&name, "its service file"));
                }
                parameters.fill(&name, value, "its service file");
            }
        }
        for (name, variable, usage) in PARAMETERS {
            if let Some(value) = Some(*variable)
                .filter(|variable| !variable.is_empty())
                .and_then(environment)
            {
                parameters.fill(name, value, variable);
            }
            if let (Use::Only(allowed), Some(value)) = (usage, parameters.get(name))
                && !allowed.contains(&value)
            {
                return Err(invalid(format_args!(
                    "`{name}` in {} asks for something that is not supported; remove it",
                    parameters.source(name)
                )));
            }
        }
        Ok(parameters)
    }

    /// Sets a parameter, unless it is set.
    fn fill(&mut self, name: &str, value: String, source: &'static str) {
        // Older spellings of `sslmode=require`.
        let (name, value) = match (name, value.as_str()) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require".to_owned()),
            _ => (name, value),
        };
        self.values
            .entry(name.to_owned())
            .or_insert((value, source));
    }

    /// An empty value means the default.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let (value, _) = self.values.get(name)?;
        (!value.is_empty()).then_some(value)
    }

    /// The meaning of a parameter that has a fixed set of values.
    pub(crate) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, LedgerError> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        if let Some((_, meaning)) = choices.iter().find(|(choice, _)| *choice == value) {
            return Ok(Some(*meaning));
        }
        let choices: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
        Err(invalid(format_args!(
            "`{name}` in {} must be one of {}",
            self.source(name),
            choices.join(", ")
        )))
    }

    /// The file that a parameter names, or else the user's default one, if that exists.
    pub(crate) fn file(&self, name: &str, on_unix: &str, on_windows: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| {
            let default = if cfg!(windows) { on_windows } else { on_unix };
            Some(self.home.as_ref()?.join(default)).filter(|path| path.exists())
        })
    }

    /// The parameters that tokio-postgres handles as libpq does.
    pub(super) fn driver_config(&self) -> Result<Config, LedgerError> {
        let mut settings = Vec::new();
        for (name, _, usage) in PARAMETERS {
            if let (Use::Driver, Some(value)) = (usage, self.get(name)) {
                let key = name.replace("keepalives_count", "keepalives_retries");
                let value = value.trim().replace('\\', r"\\").replace('\'', r"\'");
                let setting = format!("{key}='{value}'");
                // Each is parsed alone first, so that the error can say where it came from.
                let parsed = setting.parse::<Config>();
                parsed.map_err(|_| self.invalid_value(name))?;
                settings.push(setting);
            }
        }
        settings.join(" ").parse().map_err(invalid)
    }

    pub(super) fn invalid_value(&self, name: &str) -> LedgerError {
        let source = self.source(name);
        invalid(format_args!("`{name}` in {source} has an invalid value"))
    }

    fn source(&self, name: &str) -> &'static str {
        self.values
            .get(name)
            .map_or("its URL", |(_, source)| source)
    }
}

pub(super) fn is_known(name: &str) -> bool {
    IGNORED.contains(&name) || PARAMETERS.iter().any(|(known, ..)| *known == name)
}

pub(super) fn unknown(name: &str, source: &str) -> LedgerError {
    let remedy = match name {
        // Ignoring one of these would open a ledger in another schema.
        "schema" | "currentSchema" | "search_path" => {
            "choose a schema with options=-csearch_path%3DNAME"
        }
        _ => "correct or remove it",
    };
    invalid(format_args!(
        "{source} has the unknown parameter `{}`; {remedy}",
        name.escape_debug()
    ))
}

pub(super) fn invalid(problem: impl std::fmt::Display) -> LedgerError {
    LedgerError::new(LedgerErrorKind::InvalidLocation, problem)
}
