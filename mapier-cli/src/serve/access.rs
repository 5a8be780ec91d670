//! Who can reach the gateway: its token and its address.

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use mapier_gateway::Token;
use tokio::net::{TcpListener, TcpSocket};

use crate::exit::Usage;
use crate::output::note;

const TOKEN_VARIABLE: &str = "MAPIER_SERVE_TOKEN";
/// The listen backlog. When a gateway stops, all its readers come to another at once. Past the usual 128, each would
/// wait a second or more for its SYN to be sent again.
const BACKLOG: u32 = 4096;

/// The gateway's token, and where it came from.
pub(super) struct ServeToken {
    token: Token,
    is_generated: bool,
}

impl ServeToken {
    /// Generates a token only if standard error is a terminal, so that it does not end up in a log.
    pub(super) fn from_env() -> Result<Self, Usage> {
        let (token, is_generated) = match std::env::var_os(TOKEN_VARIABLE) {
            Some(text) => {
                let token = Token::new(&text.to_string_lossy());
                (
                    token.map_err(|error| {
                        Usage(format!("{TOKEN_VARIABLE} cannot be used: {error}"))
                    })?,
                    false,
                )
            }
            None if std::io::stderr().is_terminal() => (Token::random(), true),
            None => {
                return Err(Usage(format!(
                    "{TOKEN_VARIABLE} is not set, and whoever can call the gateway can send messages; \
                     set it to a secret, such as the output of `openssl rand -hex 24`"
                )));
            }
        };
        Ok(Self {
            token,
            is_generated,
        })
    }

    pub(super) fn token(&self) -> Token {
        self.token.clone()
    }

    /// Shows a generated token, and warns if the address is not loopback.
    pub(super) fn announce(&self, address: SocketAddr) {
        if self.is_generated {
            note::info(format_args!(
                "The token for this run is {}; set {TOKEN_VARIABLE} to keep one",
                self.token.expose()
            ));
        }
        if !address.ip().is_loopback() {
            note::warning(format_args!(
                "listening on {address} without TLS, so the token and messages cross the network \
                 unencrypted; put a proxy with TLS in front"
            ));
        }
    }
}

/// Takes a port alone and `localhost` too. No other name is looked up.
pub(super) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .strip_prefix("localhost:")
        .unwrap_or(text)
        .parse::<u16>();
    (port
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse()))
    .map_err(
        |_| "write a port, or an IP address and a port, such as 8788, 0.0.0.0:8788 or [::1]:8788",
    )
}

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    // Lets a restart have the port at once. On Windows it would let another program take it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The URL at which this machine reaches a listener.
pub(super) fn url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
