//! Reads the form and writes the results. Elements are named by their ids in `index.html`.

use std::error::Error;
use std::future::pending;
use std::pin::pin;

use futures_util::future::{Either, LocalBoxFuture, select};
use gloo_events::EventListener;
use mapier_fallback::BoxError;
use tokio::sync::{mpsc, oneshot};
use wasm_bindgen::{JsCast, UnwrapThrowExt};
use web_sys::{Document, Element, HtmlInputElement};

type Action = fn() -> LocalBoxFuture<'static, Result<(), BoxError>>;

/// Runs a button's action until another is clicked.
pub(crate) async fn run_on_click<const N: usize>(buttons: [(&str, Action); N]) {
    let (send, mut clicks) = mpsc::unbounded_channel();
    let _listeners = buttons.map(|(id, action)| {
        let (button, send) = (element(id), send.clone());
        _ = button.remove_attribute("disabled");
        EventListener::new(&button, "click", move |_| _ = send.send(action))
    });
    let mut clicked = clicks.recv().await;
    while let Some(action) = clicked {
        for id in ["status", "events", "jobs", "notes"] {
            set_text(id, "");
        }
        let running = async {
            if let Err(error) = action().await {
                note_error(&*error);
            }
            pending().await
        };
        let (running, next_click) = (pin!(running), pin!(clicks.recv()));
        let (Either::Left((next, _)) | Either::Right((next, _))) =
            select(running, next_click).await;
        clicked = next;
    }
}

/// Waits until the user has changed a field.
pub(crate) async fn changed(id: &str) {
    let (send, changed) = oneshot::channel();
    let _listener = EventListener::once(&element(id), "change", |_| _ = send.send(()));
    _ = changed.await;
}

pub(crate) fn input(id: &str) -> HtmlInputElement {
    element(id).unchecked_into()
}

pub(crate) fn value(id: &str) -> String {
    input(id).value()
}

pub(crate) fn set_text(id: &str, text: &str) {
    element(id).set_text_content(Some(text));
}

/// Adds an item to a list.
pub(crate) fn append(list: &str, text: &str) -> Element {
    let item = document().create_element("li").unwrap_throw();
    item.set_text_content(Some(text));
    element(list).append_child(&item).unwrap_throw();
    item
}

/// Shows an error with its causes.
pub(crate) fn note_error(error: &dyn Error) {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<String> = causes.map(ToString::to_string).collect();
    append("notes", &causes.join(": "));
}

fn element(id: &str) -> Element {
    document().get_element_by_id(id).unwrap_throw()
}

fn document() -> Document {
    web_sys::window()
        .and_then(|window| window.document())
        .unwrap_throw()
}
