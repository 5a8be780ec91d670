//! Streams an answer from a language model's API in the `OpenAI` chat format.
//!
//! ```sh
//! export MODEL_URL=http://localhost:11434/v1/chat/completions MODEL=llama3 MODEL_API_KEY=unused
//! cargo run -p mapier-stream --no-default-features --features http --example language_model -- "Hello"
//! ```

use std::io::Write;

use mapier_stream::{BoxError, Event, EventSource, Request};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let setting = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let prompt = std::env::args()
        .nth(1)
        .ok_or("give the prompt as an argument")?;
    let request = Request::post(&setting("MODEL_URL")?)?.bearer(&setting("MODEL_API_KEY")?)?;
    stream_answer(request, &setting("MODEL")?, &prompt, &mut std::io::stdout()).await
}

/// Writes the answer as it comes. Succeeds only if the answer is whole.
pub(crate) async fn stream_answer(
    request: Request,
    model: &str,
    prompt: &str,
    out: &mut impl Write,
) -> Result<(), BoxError> {
    let body = json!({ "model": model, "stream": true, "messages": [{ "role": "user", "content": prompt }] });
    // A POST is one-shot: it is never repeated once it may have been billed.
    let mut source = EventSource::builder(request.json(body.to_string())).build()?;
    while let Some(event) = source.next().await? {
        let Event::Message(message) = event else {
            continue;
        };
        if message.data() == "[DONE]" {
            return Ok(writeln!(out)?);
        }
        let chunk: Value = serde_json::from_str(message.data())?;
        // After the 200, a failure can only come as an event.
        if message.name() == "error" || !chunk["error"].is_null() {
            return Err(format!("the model failed: {chunk}").into());
        }
        write!(
            out,
            "{}",
            chunk["choices"][0]["delta"]["content"]
                .as_str()
                .unwrap_or_default()
        )?;
        out.flush()?;
    }
    Err("the stream ended before [DONE], so the answer is incomplete".into())
}
