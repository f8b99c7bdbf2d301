//! OpenAI's Responses API, which LLM gateways serve too.

mod inference;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method, Response, StatusCode, Uri};
use serde_json::{Value, json};

use super::errors::json_response;
use super::meter::{Counts, TextMeter};
use super::{outline, routing};
use crate::base::event::Usage;
use crate::base::verdict;
use crate::boundary::gateway::{BaseUrl, Dialect, Inference, Meter, Operation};
use crate::policy::Agent;
use crate::policy::network::Host;
use crate::providers::variables::{Variables, parse_url};
use crate::trust::OPENAI_API_KEY;

const VENDOR_HOST: &str = "api.openai.com";
pub const BASE_URL: &str = "OPENAI_BASE_URL";

/// The base URL includes the API's version, as OpenAI's clients have it.
pub struct Responses(pub BaseUrl);

pub fn from_variables(variables: &Variables) -> verdict::Result<Responses> {
    parse_url(BASE_URL, variables.get(BASE_URL).unwrap_or(&format!("https://{VENDOR_HOST}/v1"))).map(Responses)
}

impl Dialect for Responses {
    fn base_url(&self) -> &BaseUrl {
        &self.0
    }

    fn is_vendor_host(&self, host: &Host) -> bool {
        // The regions are subdomains.
        host.as_str().strip_suffix(VENDOR_HOST).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    fn variables(&self, endpoint: &str, placeholder: &str) -> Vec<(String, String)> {
        vec![(BASE_URL.to_owned(), format!("{endpoint}/v1")), (OPENAI_API_KEY.to_owned(), placeholder.to_owned())]
    }

    fn check_head(&self, head: &Parts, _: &Agent) -> Result<Inference, String> {
        if (&head.method, head.uri.path(), head.uri.query()) != (&Method::POST, "/v1/responses", None) {
            return Err("the model endpoint passes only POST /v1/responses".to_owned());
        }
        let url = self.0.join(&Uri::from_static("/responses"))?;
        Ok(Inference { url, operation: Operation::Generate, needs_placeholder: true })
    }

    fn is_routing_header(&self, name: &HeaderName) -> bool {
        routing::is_routing_header(name)
    }

    fn check_body(&self, _: &Parts, body: &[u8], _: &Agent) -> Result<(), String> {
        inference::check(&outline::read(body)?)
    }

    fn model(&self, _: &str, body: &[u8]) -> Option<String> {
        outline::read(body).ok()?["model"].as_str().map(str::to_owned)
    }

    fn meter(&self, _: &HeaderMap) -> Box<dyn Meter> {
        Box::<TextMeter<Tally>>::default()
    }

    fn error(&self, status: StatusCode, message: &str) -> Response<Bytes> {
        let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
        json_response(status, &json!({ "error": { "type": kind, "message": message } }))
    }
}

/// Cached tokens are part of the input's count, and reasoning is part of the output's.
#[derive(Default)]
struct Tally(Option<Usage>);

impl Counts for Tally {
    fn read(&mut self, event: &[u8]) {
        // Most events are a few words of text, and not worth parsing.
        if !["\"usage\"", "\"error\""].iter().any(|word| memchr::memmem::find(event, word.as_bytes()).is_some()) {
            return;
        }
        let Ok(event) = serde_json::from_slice::<Value>(event) else { return };
        let response = event.get("response").unwrap_or(&event);
        let [input, output] = ["input_tokens", "output_tokens"].map(|name| response["usage"][name].as_u64());
        // An answer that is only an error has used no tokens, which is a count too.
        if input.or(output).is_some() || response["error"].is_object() || event["type"] == "error" {
            self.0.get_or_insert_default().raise_to(input.unwrap_or(0), output.unwrap_or(0));
        }
    }

    fn usage(&self) -> Option<Usage> {
        self.0
    }
}
