//! Successful responses that are not event streams.

use mapier_stream::{Cause, Error, Event, Request};

use crate::peer::{Peer, full_text, hasty, read};

const JSON: &str = "Content-Type: application/json\r\nMcp-Session-Id: 7\r\n";

fn accepting_json(peer: &Peer) -> Request {
    let request = Request::post(&peer.url).unwrap();
    request
        .header("accept", "application/json, text/event-stream")
        .unwrap()
}

#[tokio::test]
async fn json_that_the_request_accepts_is_one_message() {
    let mut peer = Peer::tcp().await;
    let mut source = peer.source(accepting_json(&peer)).build().unwrap();
    let (opened, ()) = tokio::join!(source.next(), async {
        let mut call = peer.accept().await;
        call.start(200, JSON).await;
        call.send("{\r").await;
        call.finish("\n\n  \"id\": 1\r\n}").await;
    });
    assert!(
        matches!(opened, Ok(Some(Event::Opened { headers })) if headers["mcp-session-id"] == "7")
    );
    assert_eq!(source.status_line().unwrap().1, 200);
    let message = source.next().await.unwrap().unwrap().message().unwrap();
    assert_eq!(message.data(), "{\n\n  \"id\": 1\n}");
    assert!(source.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_json_answer_is_bounded_and_never_passes_cut() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.source(accepting_json(&peer)).max_event_size(100));
    peer.accept()
        .await
        .reply(200, JSON, &"[1,\n".repeat(100))
        .await;
    assert!(matches!(reader.error().await, Error::EventTooLarge(_)));

    let mut reader = read(peer.source(accepting_json(&peer)));
    let mut call = peer.accept().await;
    call.start(200, JSON).await;
    call.send("{\n").await;
    drop(call);
    assert!(matches!(reader.error().await, Error::Cut(_)));
}

#[tokio::test]
async fn an_empty_202_is_a_clean_end() {
    let mut peer = Peer::tcp().await;
    let mut source = peer.post().build().unwrap();
    let (opened, ()) = tokio::join!(source.next(), async {
        peer.accept().await.reply(202, "", "").await;
    });
    assert!(matches!(opened, Ok(Some(Event::Opened { .. }))));
    assert_eq!(source.status_line().unwrap().1, 202);
    assert!(source.next().await.unwrap().is_none());
}

#[tokio::test]
async fn json_that_was_not_asked_for_is_an_error_that_holds_the_reply() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.post());
    peer.accept()
        .await
        .reply(200, JSON, r#"{"error":"set stream"}"#)
        .await;
    let error = reader.error().await;
    let reply = error.refusal().unwrap();
    assert_eq!(reply.status(), 200);
    assert_eq!(reply.headers()["mcp-session-id"], "7");
    assert_eq!(reply.body(), br#"{"error":"set stream"}"#);
    assert!(error.to_string().contains("set stream"));
}

#[tokio::test]
async fn text_in_place_of_events_is_shown_without_secrets() {
    let mut peer = Peer::tcp().await;
    for body in [
        "{\"error\":\"bad key sk-SECRET\"}",
        "{\"error\":\"bad key sk-SECRET\"}\n\n",
        ": wait\n\n{\n  \"error\": \"bad key sk-SECRET\"\n}\n",
        "bad key sk-SECRET",
        "data: a\n\n{\"error\":\"bad key sk-SECRET\"}\n\n",
    ] {
        let request = Request::post(&peer.url)
            .unwrap()
            .bearer("sk-SECRET")
            .unwrap();
        let mut reader = read(peer.source(request));
        peer.stream().await.finish(body).await;
        if body.starts_with("data") {
            assert_eq!(reader.data().await, "a");
        }
        let shown = full_text(&reader.error().await);
        assert!(
            shown.contains("bad key [secret]") && !shown.contains("SECRET"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_reconnecting_source_shows_stray_text_and_goes_on() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()));
    peer.stream()
        .await
        .finish(r#"{"error":"overloaded"}"#)
        .await;
    assert!(
        reader
            .disconnect()
            .await
            .0
            .to_string()
            .contains("overloaded")
    );
    peer.stream()
        .await
        .finish("data: a\n\nunknown: field\n\n")
        .await;
    assert_eq!(reader.data().await, "a");
    assert!(matches!(reader.disconnect().await.0, Cause::Ended));
}
