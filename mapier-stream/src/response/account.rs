use http::Method;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{ConfigError, Connector, Request};

/// Where Mapier is, how to reach it, and as whom.
///
/// ```
/// # use mapier_stream::Account;
/// let account = Account::new("http://127.0.0.1:8080/", "sk-secret")?;
/// assert_eq!(account.base_url(), "http://127.0.0.1:8080");
/// assert!(!format!("{account:?}").contains("sk-secret"));
/// # Ok::<(), mapier_stream::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Account {
    base_url: String,
    api_key: SecretString,
    name: Option<String>,
    connector: Connector,
}

impl Account {
    /// The live service.
    pub const LIVE_URL: &'static str = "https://api.mapier.ai";

    /// An account with no name, reached with the default [`Connector`].
    ///
    /// # Errors
    /// Fails if the URL or the key is malformed. White space around them is ignored.
    pub fn new(base_url: &str, api_key: &str) -> Result<Self, ConfigError> {
        let api_key = match api_key.trim() {
            "" => return Err(ConfigError::MissingApiKey),
            key if key.contains(|c: char| c.is_whitespace() || c.is_control()) => {
                return Err(ConfigError::InvalidApiKey);
            }
            key => key.into(),
        };
        let base_url = normalise(base_url).ok_or(ConfigError::InvalidBaseUrl)?;
        Ok(Self {
            base_url,
            api_key,
            name: None,
            connector: Connector::new(),
        })
    }

    /// Reads `MAPIER_API_KEY`, `MAPIER_BASE_URL` and `MAPIER_ACCOUNT`. Only the key is required.
    ///
    /// # Errors
    /// As [`new`](Self::new). An empty base URL is an error: it must not select the live service.
    pub fn from_env() -> Result<Self, ConfigError> {
        let read = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let base_url = read("MAPIER_BASE_URL").unwrap_or_else(|| Self::LIVE_URL.to_owned());
        let account = Self::new(&base_url, &read("MAPIER_API_KEY").unwrap_or_default())?;
        Ok(account.with_name(&read("MAPIER_ACCOUNT").unwrap_or_default()))
    }

    /// Names the account, so that a ledger still knows it under a new API key. Empty means no name.
    #[must_use]
    pub fn with_name(self, name: &str) -> Self {
        let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        Self { name, ..self }
    }

    /// Sets how Mapier is reached: CAs, proxy, HTTP version.
    #[must_use]
    pub fn with_connector(self, connector: Connector) -> Self {
        Self { connector, ..self }
    }

    /// The base URL in a normal form: no secret, no default port, no final slash.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The API key.
    pub fn api_key(&self) -> &SecretString {
        &self.api_key
    }

    /// The account's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// How Mapier is reached.
    pub fn connector(&self) -> &Connector {
        &self.connector
    }

    /// An authenticated request for `path`, which starts with a slash.
    ///
    /// # Errors
    /// Fails if the request does not pass [`Connector::check`].
    pub fn request(&self, method: Method, path: &str) -> Result<Request, ConfigError> {
        let request = Request::new(method, &format!("{}{path}", self.base_url))?
            .bearer(self.api_key.expose_secret())?;
        self.connector.check(&request)?;
        Ok(request)
    }
}

fn normalise(base_url: &str) -> Option<String> {
    let url = Url::parse(base_url).ok()?;
    let plain = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let is_usable = matches!(url.scheme(), "http" | "https") && plain == url.as_str();
    is_usable.then(|| plain.trim_end_matches('/').to_owned())
}
