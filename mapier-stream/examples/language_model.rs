//! Streams an answer from a language model's API in the `OpenAI` chat format.
//!
//! ```sh
//! export MODEL_URL=http://localhost:11434/v1/chat/completions MODEL=llama3 MODEL_API_KEY=unused
//! cargo run -p mapier-stream --example language_model -- "Hello"
//! ```

use std::io::Write;

use mapier_stream::{BoxError, EventSource, Request};
use serde_json::{Value, json};

/// Writes the answer as it comes. Succeeds only if the answer is whole.
pub(crate) async fn stream_answer(
    request: Request,
    model: &str,
    prompt: &str,
    out: &mut impl Write,
) -> Result<(), BoxError> {
    let body = json!({ "model": model, "stream": true, "messages": [{ "role": "user", "content": prompt }] });
    // A POST is one-shot: it is never repeated once it may have been billed.
    let source = EventSource::new(request.json_from(&body)?)?;
    let mut chunks = source.json::<Value>().until("[DONE]");
    while let Some(chunk) = chunks.next().await? {
        // Some services report a failure inside a chunk, and still send `[DONE]`.
        if !chunk["error"].is_null() {
            return Err(format!("the model failed: {}", chunk["error"]).into());
        }
        let text = chunk["choices"][0]["delta"]["content"].as_str();
        write!(out, "{}", text.unwrap_or("")).and_then(|()| out.flush())?;
    }
    Ok(writeln!(out)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let setting = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let request = Request::post(&setting("MODEL_URL")?)?.bearer(&setting("MODEL_API_KEY")?)?;
    stream_answer(request, &setting("MODEL")?, &prompt, &mut std::io::stdout()).await
}
