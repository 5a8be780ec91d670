//! The example, against a local server.

#[expect(dead_code, reason = "the example's `main` is not called here")]
#[path = "../../examples/language_model.rs"]
mod example;

use mapier_stream::Request;

use crate::peer::Peer;

#[tokio::test]
async fn the_example_prints_the_tokens_and_succeeds_only_on_a_whole_answer() {
    let token =
        |text| format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{text}\"}}}}]}}\n\n");
    let mut peer = Peer::tcp().await;
    for (ending, is_orderly, complaint) in [
        ("data: [DONE]\n\n", true, ""),
        (
            "event: error\ndata: {\"type\":\"overloaded\"}\n\n",
            true,
            "overloaded",
        ),
        ("data: {\"error\":{\"code\":502}}\n\n", true, "502"),
        (": thinking\n\n", true, "before [DONE]"),
        ("data: {\"cho", true, "middle of an event"),
        (": thinking\n\n", false, "broke off"),
    ] {
        let (request, mut printed) = (Request::post(&peer.url).unwrap(), Vec::new());
        let (outcome, ()) = tokio::join!(
            example::stream_answer(request, "small", "Hi", &mut printed),
            async {
                let mut call = peer.stream().await;
                assert!(String::from_utf8_lossy(&call.body).contains("\"Hi\""));
                call.send(token("Hel") + &token("lo")).await;
                if is_orderly {
                    call.finish(ending).await;
                } else {
                    call.send(ending).await;
                }
            }
        );
        assert_eq!(printed.trim_ascii(), b"Hello");
        assert_eq!(outcome.is_ok(), complaint.is_empty());
        assert!(
            outcome
                .err()
                .is_none_or(|error| error.to_string().contains(complaint))
        );
    }
    assert!(peer.has_no_caller());
}
