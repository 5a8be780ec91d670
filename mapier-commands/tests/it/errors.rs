//! Errors keep their causes in `source()`, and do not repeat them.

use std::error::Error as StdError;

use mapier_commands::{Account, Client, Error, Ledger, ResponseError};
use mapier_sandbox::{API_KEY, Refusal, Sandbox};

fn assert_cause_is_kept_and_not_repeated(error: &dyn StdError, words: &str) {
    let cause = error.source().expect("it has a source");
    let mut causes = std::iter::successors(Some(cause), |&cause| cause.source());
    assert!(causes.any(|it| it.to_string().contains(words)), "{error:?}");
    assert!(!error.to_string().contains(words), "{error}");
}

#[tokio::test]
async fn a_file_that_is_no_database_gives_the_drivers_error_as_its_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "This is a letter. ".repeat(100)).unwrap();
    let error = Error::from(Ledger::open(file.path()).await.unwrap_err());
    assert_cause_is_kept_and_not_repeated(&error, "not a database");
    assert!(format!("{error:#}").contains("not a database"), "{error:#}");
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_refused_connection_gives_the_io_error_among_its_causes() {
    // Bound and not listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("postgres://user@{}/db", socket.local_addr().unwrap());
    let error = Ledger::open(url).await.unwrap_err();
    assert_cause_is_kept_and_not_repeated(&error, "refused");
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    assert!(causes.any(<dyn StdError>::is::<std::io::Error>));
}

#[tokio::test]
async fn a_stream_that_has_ended_gives_the_streams_error_as_its_source() {
    let sandbox = Sandbox::start().await.unwrap();
    sandbox.refuse_next_streams((0..100).map(|_| Refusal::new(400)));
    let account = Account::new(&sandbox.url(), API_KEY).unwrap();
    let client = Client::connect(account, Ledger::memory()).await.unwrap();
    let error = client.ready().await.unwrap_err();
    assert_cause_is_kept_and_not_repeated(&error, "400");
    assert!(error.source().unwrap().is::<ResponseError>());
}
