//! Typed requests and messages.

use futures_util::TryStreamExt;
use mapier_stream::{ConfigError, Error, EventSource, JsonStream, Request};
use serde::Deserialize;

use crate::peer::{Peer, full_text, hasty};

#[derive(Debug, PartialEq, Deserialize)]
struct Count {
    n: u8,
}

/// The values of a one-shot stream with this body, and its error.
async fn decode(
    body: &str,
    configure: impl Fn(JsonStream<Count>) -> JsonStream<Count>,
) -> (Vec<u8>, Option<Error>) {
    let server = mapier_sandbox::Server::replaying(body).await.unwrap();
    let request = Request::post(&server.url())
        .unwrap()
        .bearer("sk-SECRET")
        .unwrap();
    let request = request.json_from(&["body SECRET"]).unwrap();
    let mut stream = configure(EventSource::new(request).unwrap().json());
    let mut values = Vec::new();
    let error = loop {
        match stream.try_next().await {
            Ok(Some(count)) => values.push(count.n),
            other => break other.err(),
        }
    };
    assert!(stream.next().await.unwrap().is_none());
    (values, error)
}

#[tokio::test]
async fn only_messages_with_data_come_and_nothing_after_the_marker() {
    let body = ": hi\n\ndata:\n\ndata: {\"n\":1}\n\ndata: [DONE] \n\ndata: {\"n\":2}\n\n";
    let (values, error) = decode(body, |it| it.until("[DONE]")).await;
    assert!(values == [1] && error.is_none());

    let body = "event: ping\ndata: x\n\nevent: count\ndata: {\"n\":1}\n\nevent: stop\ndata: x\n\n";
    let (values, error) = decode(body, |it| it.only("count").until_event("stop")).await;
    assert!(values == [1] && error.is_none());
}

#[tokio::test]
async fn an_end_without_the_marker_is_an_error_only_if_one_was_set() {
    let (values, error) = decode("data: {\"n\":1}\n\n", |it| it.until("[DONE]")).await;
    assert!(values == [1] && matches!(error, Some(Error::Unfinished { .. })));
    assert!(decode("data: {\"n\":1}\n\n", |it| it).await.1.is_none());
}

#[tokio::test]
async fn a_failure_or_a_wrong_message_stops_the_stream_with_its_text_and_no_secret() {
    for (message, has_source) in [
        (
            "event: error\ndata: {\"n\":1,\"why\":\"overloaded sk-SECRET\"}",
            false,
        ),
        ("data: {\"error\":\"overloaded\"}", true),
        ("data: {\"n\":\"body SECRET\",\"why\":\"overloaded\"}", true),
        ("data: {\"n\":\"overloaded sk-SECRET\"}", true),
    ] {
        let (values, error) = decode(&format!("{message}\n\ndata: {{\"n\":2}}\n\n"), |it| it).await;
        let error = error.unwrap();
        assert!(values.is_empty() && error.to_string().contains("overloaded"));
        assert_eq!(std::error::Error::source(&error).is_some(), has_source);
        assert!(!full_text(&error).contains("SECRET"));
    }
}

#[tokio::test]
async fn a_typed_stream_resumes_across_connections() {
    let mut peer = Peer::tcp().await;
    let source = peer.get().policy(hasty()).build().unwrap();
    let counts = source.json::<Count>().until("end").try_collect::<Vec<_>>();
    let (counts, ()) = tokio::join!(counts, async {
        peer.stream().await.send("id: 1\ndata: {\"n\":1}\n\n").await;
        let mut call = peer.stream().await;
        assert_eq!(call.header("last-event-id"), Some("1"));
        call.send("data: {\"n\":2}\n\ndata: end\n\n").await;
        call.closed().await;
    });
    assert_eq!(counts.unwrap(), [Count { n: 1 }, Count { n: 2 }]);
}

#[test]
fn a_value_that_cannot_be_json_is_refused() {
    let map = std::collections::HashMap::from([((1, 2), 3)]);
    let request = Request::post("http://localhost").unwrap();
    assert!(matches!(request.json_from(&map), Err(ConfigError::Json(_))));
}
