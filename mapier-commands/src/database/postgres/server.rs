//! One of the servers that a URL lists.

use std::fmt;
use std::net::IpAddr;

/// One entry of the list of hosts.
pub(super) struct Server {
    /// A name, an IP address or a socket's directory.
    pub(super) host: String,
    /// `hostaddr`, which is used in place of a look-up.
    pub(super) ip: Option<IpAddr>,
    pub(super) port: u16,
}

impl Server {
    pub(super) fn is_socket(&self) -> bool {
        cfg!(unix) && self.ip.is_none() && self.host.starts_with('/')
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.ip.or_else(|| self.host.parse().ok()) {
            Some(ip) => ip.to_canonical().is_loopback(),
            None => self.host.eq_ignore_ascii_case("localhost"),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host.replace('/', "%2F"), self.port)
        }
    }
}
