//! Anthropic's Messages API.

mod inference;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, header};

use crate::base::host::Environment;
use crate::base::verdict::{self, Failure};
use crate::boundary::gateway::{BaseUrl, Dialect, Inference};
use crate::policy::Agent;
use crate::policy::network::Host;

const VENDOR_HOST: &str = "api.anthropic.com";
const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// Each is matched whole, because `/v1/messages/batches` stores what it is sent.
const PATHS: [&str; 2] = ["/v1/messages", "/v1/messages/count_tokens"];

pub struct Anthropic {
    pub base_url: BaseUrl,
    /// The variable that holds the placeholder. The agent tells the kind of key by it.
    pub key_variable: &'static str,
}

impl Anthropic {
    pub fn from_env(env: &Environment, key_variable: &'static str) -> verdict::Result<Self> {
        let text = env.get(BASE_URL).map_or_else(|| format!("https://{VENDOR_HOST}"), |text| text.trim().to_owned());
        let base_url = BaseUrl::parse(&text).map_err(|cause| {
            Failure::invalid(format!("{BASE_URL} {cause}"))
                .with_fix("set it to an https URL such as https://llm.example.com, or unset it")
        })?;
        Ok(Self { base_url, key_variable })
    }
}

impl Dialect for Anthropic {
    fn base_url(&self) -> &BaseUrl {
        &self.base_url
    }

    fn is_vendor_host(&self, host: &Host) -> bool {
        host.as_str() == VENDOR_HOST
    }

    fn variables(&self, endpoint: &str, placeholder: &str) -> Vec<(String, String)> {
        vec![(BASE_URL.to_owned(), endpoint.to_owned()), (self.key_variable.to_owned(), placeholder.to_owned())]
    }

    fn check_head(&self, head: &Parts) -> Result<Inference, String> {
        let is_inference = head.method == Method::POST
            && PATHS.contains(&head.uri.path())
            && matches!(head.uri.query(), None | Some("beta=true"));
        if !is_inference {
            return Err("the model endpoint passes only POST /v1/messages and its count_tokens".to_owned());
        }
        Ok(Inference { url: self.base_url.join(&head.uri)?, needs_placeholder: true })
    }

    fn check_body(&self, _: &Parts, body: &[u8], agent: &Agent) -> Result<(), String> {
        let lists_search = |tools: &[String]| tools.iter().any(|tool| tool == "WebSearch");
        inference::check(body, lists_search(&agent.allow_tools) && !lists_search(&agent.deny_tools))
    }

    fn error(&self, status: StatusCode, message: &str) -> Response<Bytes> {
        let kind = if status == StatusCode::FORBIDDEN { "permission_error" } else { "api_error" };
        let error = serde_json::json!({ "type": "error", "error": { "type": kind, "message": message } });
        let mut response = Response::new(error.to_string().into());
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
