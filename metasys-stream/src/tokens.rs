//! Shares the newest token, which a task of its own keeps fresh however slowly the stream is read.

use std::future::poll_fn;
use std::time::Duration;

use mapier_stream::{Clock, Request};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::api::Api;
use crate::machine::{Call, Reply};
use crate::session::{Session, Step};
use crate::{Error, Failure};

/// The limit on a call, and on the wait for its token.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(crate) struct Credentials {
    pub(crate) username: String,
    pub(crate) password: SecretString,
}

#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub(crate) secret: SecretString,
    /// Its place among the tokens, from 1.
    pub(crate) serial: u64,
    /// The serial of the token that began its chain of refreshes.
    login: u64,
}

#[derive(Debug)]
enum State {
    LoggingIn,
    Ready(Token),
    Failed(Error),
}

#[derive(Debug, Clone)]
pub(crate) struct Tokens {
    api: Api,
    state: watch::Sender<State>,
}

impl Tokens {
    /// Tokens come for as long as [`Self::keep_fresh`] runs.
    pub(crate) fn new(api: Api) -> Self {
        let state = watch::Sender::new(State::LoggingIn);
        Self { api, state }
    }

    /// Waits for a token.
    pub(crate) async fn current(&self) -> Result<Token, Error> {
        self.wait_for(|_| true).await
    }

    /// Waits for a login later than the token with this serial, or without one only for an error.
    pub(crate) async fn login_after(self, serial: Option<u64>) -> Result<(), Error> {
        let is_later = |token: &Token| serial.is_some_and(|serial| token.login > serial);
        self.wait_for(is_later).await.map(drop)
    }

    /// Says that the server answered 401 to a token. If there is a newer one, nothing happens.
    pub(crate) fn reject(&self, serial: u64) {
        self.state.send_if_modified(|state| {
            let is_current = matches!(state, State::Ready(token) if token.serial == serial);
            if is_current {
                *state = State::LoggingIn;
            }
            is_current
        });
    }

    /// Makes a call with the newest token, and after a 401 once more with the next.
    pub(crate) async fn call(self, call: Call) -> Result<Reply, Failure> {
        let request = self.api.request(&call)?;
        match self.send(request.clone()).await {
            Err(failure) if failure.status() == Some(401) => self.send(request).await,
            outcome => outcome,
        }
    }

    async fn send(&self, request: Request) -> Result<Reply, Failure> {
        let Ok(Ok(token)) = tokio::time::timeout(CALL_TIMEOUT, self.current()).await else {
            return Err(Failure::NoToken);
        };
        let outcome = self.send_with(&token, request, CALL_TIMEOUT).await;
        if outcome.as_ref().is_err_and(|f| f.status() == Some(401)) {
            self.reject(token.serial);
        }
        outcome
    }

    async fn send_with(
        &self,
        token: &Token,
        request: Request,
        limit: Duration,
    ) -> Result<Reply, Failure> {
        let request = request.bearer(token.secret.expose_secret())?;
        self.api.send(&request, limit).await
    }

    async fn wait_for(&self, test: impl Fn(&Token) -> bool) -> Result<Token, Error> {
        let mut changes = self.state.subscribe();
        loop {
            match &*changes.borrow_and_update() {
                State::Ready(token) if test(token) => return Ok(token.clone()),
                State::Failed(error) => return Err(error.clone()),
                _ => {}
            }
            // It cannot fail while this sender lives.
            _ = changes.changed().await;
        }
    }

    /// Drives a [`Session`], until it gives up.
    pub(crate) async fn keep_fresh(self, credentials: Credentials) {
        let mut session = Session::new(fastrand::u64(..));
        let mut clock = Clock::new();
        let mut changes = self.state.subscribe();
        let mut latest: Option<Token> = None;
        let mut keepalives = JoinSet::new();
        loop {
            if matches!(*changes.borrow_and_update(), State::LoggingIn) {
                session.handle_rejected();
            }
            tokio::select! {
                _ = changes.changed() => continue,
                () = poll_fn(|cx| clock.poll_until(cx, Some(session.poll_timeout()))) => {}
            }

            let (step, limit) = session.step(clock.now());
            let refreshed = latest.as_ref().filter(|_| step == Step::Refresh);
            let reply = match refreshed {
                Some(token) => self.get("refreshToken", token, limit).await,
                None => self.log_in(&credentials, limit).await,
            };
            let (granted, issued) = match reply.and_then(|r| Ok((Granted::parse(&r)?, r.time))) {
                Ok(granted) => granted,
                Err(failure) => {
                    tracing::warn!(?step, %failure, "no token came");
                    match session.handle_failure(clock.now(), step, failure) {
                        Ok(()) => continue,
                        Err(error) => return drop(self.state.send_replace(State::Failed(error))),
                    }
                }
            };

            tracing::debug!(?step, "a token came");
            let expires = granted.expires.as_str().unwrap_or_default();
            session.handle_token(clock.now(), issued, expires);
            let serial = latest.as_ref().map_or(1, |token| token.serial + 1);
            let token = Token {
                secret: granted.access_token.into(),
                serial,
                login: refreshed.map_or(serial, |token| token.login),
            };
            self.state.send_replace(State::Ready(token.clone()));
            if step == Step::Refresh && self.api.wants_keepalive() {
                while keepalives.try_join_next().is_some() {}
                let (tokens, token) = (self.clone(), token.clone());
                // Nothing says that it is needed, so its outcome counts for nothing.
                keepalives
                    .spawn(async move { tokens.get("stream/keepalive", &token, limit).await });
            }
            latest = Some(token);
        }
    }

    async fn get(&self, path: &str, token: &Token, limit: Duration) -> Result<Reply, Failure> {
        let request = self.api.request(&Call::get(path))?;
        self.send_with(token, request, limit).await
    }

    async fn log_in(&self, credentials: &Credentials, limit: Duration) -> Result<Reply, Failure> {
        self.state.send_replace(State::LoggingIn);
        let Credentials { username, password } = credentials;
        let body =
            serde_json::json!({ "username": username, "password": password.expose_secret() });
        let request = self.api.request(&Call::post("login", &body))?;
        let mut outcome = self.api.send(&request, limit).await;
        // The server's words may quote the password.
        if let Err(Failure::Status { message, .. }) = &mut outcome {
            message.clear();
        }
        outcome
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Granted {
    access_token: String,
    /// An expiry of another type must not cost the token.
    #[serde(default)]
    expires: serde_json::Value,
}

impl Granted {
    fn parse(reply: &Reply) -> Result<Self, Failure> {
        // serde's message is left out, since it may quote the token.
        serde_json::from_slice(&reply.body).map_err(|_| Failure::Malformed("an access token"))
    }
}

#[cfg(test)]
mod tests;
