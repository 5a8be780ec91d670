//! The crate's tests, through its public interface.

mod reconnector;

#[cfg(feature = "http")]
#[path = "."]
mod over_http {
    pub(crate) mod peer;

    mod answers;
    mod certificates;
    mod client;
    mod compression;
    mod cookies;
    #[cfg(feature = "json")]
    mod json;
    #[cfg(feature = "json")]
    mod language_model;
    mod liveness;
    mod one_shot;
    mod own_client;
    mod proxies;
    mod redirects;
    mod responses;
    mod resuming;
    mod reuse;
    mod secrets;
    mod tls;
    mod tls_server;
}

#[cfg(feature = "mapier")]
#[path = "."]
mod mapier {
    mod heartbeats;
    mod merge;
    mod response_stream;
    mod simulation;
}

#[cfg(feature = "http")]
use over_http::peer;

fn secs(seconds: u64) -> std::time::Duration {
    std::time::Duration::from_secs(seconds)
}

fn millis(milliseconds: u64) -> std::time::Duration {
    std::time::Duration::from_millis(milliseconds)
}
