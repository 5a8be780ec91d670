//! Shares the newest token, which a task of its own keeps fresh however slowly the stream is read.

use std::future::poll_fn;
use std::time::Duration;

use mapier_stream::{Clock, Renewal, RenewalStep, Request};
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
    /// Its number among the tokens, from 1.
    pub(crate) generation: u64,
    /// The generation of the token that began its chain of refreshes.
    login: u64,
}

#[derive(Debug, Default)]
struct State {
    /// Counts as running while a login is needed. Calls do not wait for a refresh.
    renewal: Renewal,
    latest: Option<Token>,
    /// Why no more tokens will come.
    error: Option<Error>,
}

impl State {
    fn store(&mut self, secret: SecretString, step: Step) {
        self.renewal.start();
        self.renewal.finish(true);
        let generation = self.renewal.generation();
        let refreshed = self.latest.as_ref().filter(|_| step == Step::Refresh);
        let token = Token {
            secret,
            generation,
            login: refreshed.map_or(generation, |token| token.login),
        };
        self.latest = Some(token);
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Tokens {
    api: Api,
    state: watch::Sender<State>,
}

impl Tokens {
    /// Tokens come for as long as [`Self::keep_fresh`] runs.
    pub(crate) fn new(api: Api) -> Self {
        let state = watch::Sender::default();
        Self { api, state }
    }

    /// Waits for a token.
    pub(crate) async fn current(&self) -> Result<Token, Error> {
        self.wait_for(|_| true).await
    }

    /// Waits for a login later than the token of this generation, or with `None` only for an error.
    pub(crate) async fn login_after(self, generation: Option<u64>) -> Result<(), Error> {
        let is_later = |token: &Token| generation.is_some_and(|used| token.login > used);
        self.wait_for(is_later).await.map(drop)
    }

    /// The server answered 401 to the token of this generation. Only the first 401 to the newest
    /// token starts a login.
    pub(crate) fn reject(&self, generation: u64) {
        self.state.send_if_modified(|state| {
            let is_first = state.renewal.after_rejection(generation) == RenewalStep::Start;
            if is_first {
                state.renewal.start();
            }
            is_first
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
            self.reject(token.generation);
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
                State {
                    error: Some(error), ..
                } => return Err(error.clone()),
                State {
                    latest: Some(token),
                    renewal,
                    ..
                } if !renewal.is_running() && test(token) => {
                    return Ok(token.clone());
                }
                _ => {}
            }
            // It cannot fail while this sender lives.
            _ = changes.changed().await;
        }
    }

    /// Drives a [`Session`], until it gives up.
    pub(crate) async fn keep_fresh(self, credentials: Credentials) {
        let mut session = Session::new(self.api.longest_token_life(), fastrand::u64(..));
        let mut clock = Clock::new();
        let mut changes = self.state.subscribe();
        let mut keepalives = JoinSet::new();
        loop {
            if changes.borrow_and_update().renewal.is_running() {
                session.handle_rejected();
            }
            tokio::select! {
                _ = changes.changed() => continue,
                () = poll_fn(|cx| clock.poll_until(cx, Some(session.poll_timeout()))) => {}
            }

            let (step, limit) = session.step(clock.now());
            let reply = match step {
                Step::Refresh => self.get("refreshToken", limit).await,
                Step::Login => self.log_in(&credentials, limit).await,
            };
            let (token_reply, issued) =
                match reply.and_then(|r| Ok((TokenReply::parse(&r)?, r.time))) {
                    Ok(token_reply) => token_reply,
                    Err(failure) => {
                        tracing::warn!(?step, %failure, "no token came");
                        match session.handle_failure(clock.now(), step, failure) {
                            Ok(()) => continue,
                            Err(error) => {
                                return self.state.send_modify(|state| state.error = Some(error));
                            }
                        }
                    }
                };

            tracing::debug!(?step, "a token came");
            let expires = token_reply.expires.as_str().unwrap_or_default();
            session.handle_token(clock.now(), issued, expires);
            let secret = token_reply.access_token.into();
            self.state.send_modify(|state| state.store(secret, step));
            if step == Step::Refresh && self.api.wants_keepalive() {
                while keepalives.try_join_next().is_some() {}
                let tokens = self.clone();
                // The vendor's documents do not say that it is needed, so a failure is ignored.
                keepalives.spawn(async move { tokens.get("stream/keepalive", limit).await });
            }
        }
    }

    /// Makes one GET with the newest token, without waiting for a login.
    async fn get(&self, path: &str, limit: Duration) -> Result<Reply, Failure> {
        let request = self.api.request(&Call::get(path))?;
        let token = self.state.borrow().latest.clone().ok_or(Failure::NoToken)?;
        self.send_with(&token, request, limit).await
    }

    async fn log_in(&self, credentials: &Credentials, limit: Duration) -> Result<Reply, Failure> {
        self.state.send_modify(|state| state.renewal.start());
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
struct TokenReply {
    access_token: String,
    /// Any JSON is accepted, so that an unexpected type does not make the token unreadable.
    #[serde(default)]
    expires: serde_json::Value,
}

impl TokenReply {
    fn parse(reply: &Reply) -> Result<Self, Failure> {
        // serde's message is left out, since it may quote the token.
        serde_json::from_slice(&reply.body).map_err(|_| Failure::Malformed("an access token"))
    }
}

#[cfg(test)]
mod tests;
