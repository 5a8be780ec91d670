//! The `Stream` implementation. Nothing here polls on a timer, so a lost wake-up is a hang.

use std::error::Error as _;

use futures_util::stream::{FusedStream, StreamExt};
use mapier_sandbox::metasys::{Fault, Route};
use metasys_stream::{Error, Event, Failure, MetasysStream};
use tokio::time::timeout;

use crate::support::{PATIENCE, builder, point, v6};

async fn next_value(stream: &mut MetasysStream) -> String {
    let mut values = stream.filter_map(|event| {
        std::future::ready(match event.unwrap() {
            Event::Update(update) => update.readings().next().map(|r| r.value.to_string()),
            _ => None,
        })
    });
    timeout(PATIENCE, values.next()).await.unwrap().unwrap()
}

#[tokio::test]
async fn it_subscribes_resumes_and_logs_in_again_while_it_is_polled() {
    let site = v6().start().await.unwrap();
    let mut stream = builder(&site).connect().await.unwrap();
    stream.subscribe(point(0));
    assert_eq!(next_value(&mut stream).await, "0");
    site.revoke_tokens();
    site.drop_connections();
    site.set_value("p0", "presentValue", 7);
    assert_eq!(next_value(&mut stream).await, "7");
    assert_eq!(site.count(Route::Login), 2);
}

#[tokio::test]
async fn it_ends_after_its_error_which_has_the_servers_answer_as_its_source() {
    let site = v6().start().await.unwrap();
    site.script(Route::Stream, [Fault::Status(503), Fault::Status(400)]);
    let mut stream = builder(&site).connect().await.unwrap();
    let items = timeout(PATIENCE, stream.by_ref().collect::<Vec<_>>()).await;
    assert!(stream.is_terminated());
    let [Ok(Event::Disconnected { .. }), Err(error)] = &items.unwrap()[..] else {
        panic!("expected a failed attempt, then the error");
    };
    assert!(matches!(error, Error::StreamRefused { status: 400, .. }));
    let cause: &Failure = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(cause.status(), Some(400));
    assert!(!error.to_string().contains("400"), "{error}");
}
