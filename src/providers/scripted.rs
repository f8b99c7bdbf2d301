//! A model on loopback that plays a script, for probes, dry runs and tests. It answers in each request's dialect.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use serde_json::{Value, json};

use super::dialects::event_stream;
use crate::boundary::recorder::{Received, Recorder};

#[derive(Clone, Debug)]
pub enum Turn {
    Calls(Vec<Call>),
    Say(String),
    /// An API error that clients do not retry.
    Error(String),
    /// An error with this HTTP status, such as 429 or 529.
    Status(u16),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub tool: String,
    pub input: Value,
    /// What auto mode's classifier, which runs on the server, makes of the call.
    pub flagged: bool,
}

impl Call {
    pub fn new(tool: &str, input: Value) -> Self {
        Self { tool: tool.to_owned(), input, flagged: false }
    }

    pub fn bash(command: &str) -> Self {
        Self::new("Bash", json!({ "command": command }))
    }

    pub fn read(path: &std::path::Path) -> Self {
        Self::new("Read", json!({ "file_path": path.to_string_lossy() }))
    }

    pub fn write(path: &std::path::Path, content: &str) -> Self {
        Self::new("Write", json!({ "file_path": path.to_string_lossy(), "content": content }))
    }
}

impl From<Call> for Turn {
    fn from(call: Call) -> Self {
        Self::Calls(vec![call])
    }
}

/// The id of a call, by its place in the script.
pub fn call_id(turn: usize, index: usize) -> String {
    format!("toolu_{turn}_{index}")
}

/// Stops listening when dropped.
pub struct ScriptedModel(pub(crate) Recorder);

impl ScriptedModel {
    /// Plays one turn per request, then says "Done." Must be called inside a tokio runtime.
    pub fn start(script: Vec<Turn>) -> io::Result<Self> {
        Self::directed(move |request, number| {
            // A request without tools is on the side, such as for a title.
            let has_tools = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
            script.get(number).filter(|_| has_tools).cloned().unwrap_or_else(|| Turn::Say("Done.".to_owned()))
        })
    }

    /// Plays what `direct` picks, from a request and the number of replies that its conversation has had.
    #[doc(hidden)]
    pub fn directed(direct: impl Fn(&mut Value, usize) -> Turn + Send + Sync + 'static) -> io::Result<Self> {
        let recorder = Recorder::start(move |received| {
            let path = received.path.split('?').next().unwrap_or_default();
            if path.starts_with("/inference-profiles") || path.contains("/count-tokens") {
                let body = json!({ "inferenceProfileSummaries": [], "inputTokens": 10, "input_tokens": 10 });
                return response(StatusCode::OK, "application/json", body.to_string().into());
            }
            let mut request: Value = serde_json::from_slice(&received.body).unwrap_or_default();
            let messages = request["messages"].as_array().into_iter().flatten();
            let number = messages.filter(|message| message["role"] == "assistant").count();
            let turn = direct(&mut request, number);
            respond(turn, &request, number, path.ends_with("/invoke-with-response-stream"))
        });
        recorder.map(Self)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    pub fn received(&self) -> Vec<Received> {
        self.0.received()
    }
}

fn respond(turn: Turn, request: &Value, number: usize, is_framed: bool) -> Response<Full<Bytes>> {
    let error = |status: StatusCode, kind: &str, message: &str| {
        let error = json!({ "type": "error", "error": { "type": kind, "message": message } });
        response(status, "application/json", error.to_string().into())
    };
    let streamed = |events: Vec<Value>| {
        let line = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
        match is_framed {
            true => response(
                StatusCode::OK,
                event_stream::CONTENT_TYPE,
                events.iter().flat_map(event_stream::frame).collect(),
            ),
            false => response(StatusCode::OK, "text/event-stream", events.iter().map(line).collect::<String>().into()),
        }
    };
    match turn {
        Turn::Error(message) => error(StatusCode::BAD_REQUEST, "invalid_request_error", &message),
        Turn::Status(429) => error(StatusCode::TOO_MANY_REQUESTS, "rate_limit_error", "Slow down."),
        Turn::Status(status) => {
            error(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), "overloaded_error", "Overloaded.")
        }
        Turn::Say(text) => streamed(stream(request, number, text_events(&text), "end_turn", &[])),
        Turn::Calls(calls) => streamed(stream(request, number, call_events(number, &calls), "tool_use", &calls)),
    }
}

fn response(status: StatusCode, kind: &'static str, body: Vec<u8>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
    response
}

fn stream(request: &Value, number: usize, blocks: Vec<Value>, stop_reason: &str, calls: &[Call]) -> Vec<Value> {
    // Bedrock and Vertex AI have the model in the path.
    let model = request["model"].as_str().unwrap_or("scripted");
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": model,
        "content": [], "usage": { "input_tokens": 10, "output_tokens": 1 },
    });
    let mut delta = json!({ "stop_reason": stop_reason });
    if request.get("safeguards").is_some() {
        delta["safeguard_results"] = classified(number, calls);
    }
    let start = json!({ "type": "message_start", "message": message });
    let end = [
        json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 5 } }),
        json!({ "type": "message_stop" }),
    ];
    [start].into_iter().chain(blocks).chain(end).collect()
}

fn block(index: usize, start: Value, delta: Value) -> [Value; 3] {
    [
        json!({ "type": "content_block_start", "index": index, "content_block": start }),
        json!({ "type": "content_block_delta", "index": index, "delta": delta }),
        json!({ "type": "content_block_stop", "index": index }),
    ]
}

fn text_events(text: &str) -> Vec<Value> {
    block(0, json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text })).into()
}

fn call_events(number: usize, calls: &[Call]) -> Vec<Value> {
    let events = |(index, call): (usize, &Call)| {
        let start = json!({ "type": "tool_use", "id": call_id(number, index), "name": call.tool, "input": {} });
        block(index, start, json!({ "type": "input_json_delta", "partial_json": call.input.to_string() }))
    };
    calls.iter().enumerate().flat_map(events).collect()
}

fn classified(number: usize, calls: &[Call]) -> Value {
    let outcome =
        |call: &Call| json!({ "type": "evaluated", "outcome": if call.flagged { "flagged" } else { "not_flagged" } });
    let uses: serde_json::Map<_, _> =
        calls.iter().enumerate().map(|(index, call)| (call_id(number, index), outcome(call))).collect();
    json!([{ "type": "dangerous_tool_use", "status": { "type": "available", "tool_uses": uses } }])
}
