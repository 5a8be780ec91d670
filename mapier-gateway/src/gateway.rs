//! The crate's main type.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use mapier_commands::{Client, Error};
use tokio::net::TcpListener;

use crate::limits::MAX_CONNECTIONS;
use crate::state::GatewayState;
use crate::{Settings, router, server};

/// Offers a [`Client`] over HTTP. Clones and routers share one gateway, which lives as long as any of them.
///
/// To stop it, stop the client. New messages are then refused at once, while waits and streams go on
/// until the commands under way have their verdicts.
///
/// ```
/// use std::time::Duration;
/// use mapier_stream::{Connector, Request};
/// # use mapier_commands::{Account, Client, Ledger};
/// # use mapier_gateway::{Gateway, Settings, Token};
/// # use mapier_sandbox::{API_KEY, Sandbox};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// # let (account, ledger) = (Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
///
/// let token = Token::random();
/// let settings = Settings::new(token.clone());
/// let client = settings.prepare(Client::builder(account, ledger)).connect().await?;
/// let gateway = Gateway::start(client.clone(), settings).await?;
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// let url = format!("http://{}/v1/messages?wait=1m", listener.local_addr()?);
/// let server = tokio::spawn(async move { gateway.serve(listener).await });
///
/// // A caller in any language sends this request.
/// let message = r#"{"key": "order-2481", "conversation": "c", "text": "It has shipped."}"#;
/// let request = Request::post(&url)?.bearer(token.expose())?.body(message);
/// let caller = mapier_stream::Client::new(Connector::new());
/// let response = caller.send(&request, Duration::from_secs(70)).await?;
/// assert_eq!(serde_json::from_slice::<serde_json::Value>(response.body())?["verdict"], "done");
///
/// client.interrupt(Duration::from_secs(35)).await?;
/// server.await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Gateway(Arc<GatewayState>);

impl Gateway {
    /// Opens the event log and starts to follow it. The client's builder must have gone through
    /// [`Settings::prepare`], or the client may not send the messages that the gateway takes.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn start(client: Client, settings: Settings) -> Result<Self, Error> {
        Ok(Self(Arc::new(GatewayState::start(client, settings).await?)))
    }

    /// The routes, with the token check, for an application to mount in its own server.
    ///
    /// ```
    /// use mapier_stream::{Connector, Request};
    /// # use mapier_commands::{Account, Client, Ledger};
    /// # use mapier_gateway::{Gateway, Settings, Token};
    /// # use mapier_sandbox::{API_KEY, Sandbox};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let sandbox = Sandbox::start().await?;
    /// # let (account, ledger) = (Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
    /// # let token = Token::random();
    /// # let settings = Settings::new(token.clone());
    /// # let client = settings.prepare(Client::builder(account, ledger)).connect().await?;
    /// # let gateway = Gateway::start(client, settings).await?;
    ///
    /// let app = axum::Router::new().nest("/mapier", gateway.router());
    /// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// let url = format!("http://{}/mapier/v1/messages", listener.local_addr()?);
    /// tokio::spawn(async { axum::serve(listener, app).await });
    ///
    /// let (caller, limit) = (mapier_stream::Client::new(Connector::new()), std::time::Duration::from_secs(60));
    /// assert_eq!(caller.send(&Request::get(&url)?, limit).await?.status(), 401);
    /// assert_eq!(caller.send(&Request::get(&url)?.bearer(token.expose())?, limit).await?.status(), 200);
    /// # Ok(()) }
    /// ```
    pub fn router(&self) -> Router {
        router::router(&self.0)
    }

    /// Serves HTTP/1.1 until the client has stopped or [`close`](Self::close) is called.
    ///
    /// Unlike a mounted [`router`](Self::router), it limits the number of connections and the time
    /// for a request's headers, and its event stream takes less CPU for each reader.
    pub async fn serve(&self, listener: TcpListener) {
        let max_connections = || MAX_CONNECTIONS + self.0.open_streams();
        server::serve(
            listener,
            self.router(),
            max_connections,
            self.0.closed.subscribe(),
        )
        .await;
    }

    /// Ends every stream, answers every wait with the message as it is, and lets
    /// [`serve`](Self::serve) return. The client keeps running.
    ///
    /// ```
    /// # use mapier_commands::{Account, Client, Ledger};
    /// # use mapier_gateway::{Gateway, Settings, Token};
    /// # use mapier_sandbox::{API_KEY, Sandbox};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let sandbox = Sandbox::start().await?;
    /// # let (account, ledger) = (Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
    /// # let token = Token::random();
    /// # let settings = Settings::new(token.clone());
    /// # let client = settings.prepare(Client::builder(account, ledger)).connect().await?;
    /// # let gateway = Gateway::start(client, settings).await?;
    /// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let stop_signal = async {};
    /// tokio::join!(gateway.serve(listener), async {
    ///     stop_signal.await;
    ///     gateway.close();
    /// });
    /// # Ok(()) }
    /// ```
    pub fn close(&self) {
        self.0.closed.send_replace(true);
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("client", &self.0.client)
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
