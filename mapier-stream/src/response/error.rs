use std::error::Error;
use std::fmt;

use crate::Cause;

/// Why a [`ResponseStream`](crate::ResponseStream) has stopped for good.
///
/// ```
/// # use {mapier_sandbox::{API_KEY, CONVERSATION, Sandbox}, mapier_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// let mut stream = ResponseStream::start(&Account::new(&sandbox.url(), "a-wrong-key")?)?;
/// assert!(matches!(stream.next().await, Err(ResponseError::Unauthenticated)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ResponseError {
    /// HTTP 401.
    Unauthenticated,
    /// The stream has never been open, and the reply points to a wrong setting.
    Failed(Box<Cause>),
    /// The task that reads the lanes is gone.
    RuntimeGone,
}

impl fmt::Display for ResponseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unauthenticated => {
                "Mapier rejected the API key (HTTP 401); check MAPIER_API_KEY, then start again"
            }
            Self::Failed(_) => {
                "Mapier's response stream cannot be opened; check MAPIER_BASE_URL and any proxy"
            }
            Self::RuntimeGone => {
                "the runtime of the response stream has shut down; start a new stream"
            }
        })
    }
}

// A derived `source` would return the box, which does not downcast to `Cause`.
impl Error for ResponseError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed(cause) => Some(cause.as_ref()),
            Self::Unauthenticated | Self::RuntimeGone => None,
        }
    }
}
