//! A forge's answer, and the cause that it gives for an error.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::base::text::clip;
use crate::base::verdict::{Failure, Result};

pub struct Reply {
    /// The method and the path, for errors.
    pub request: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    pub fn json(self) -> Result<Value> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        Err(Failure::invalid(match self.body["no_answer"].as_str() {
            Some(cause) => format!("{} got no answer: {cause}", self.request),
            None => format!("{} answered {}: {}", self.request, self.status, clip(&self.message(), 500)),
        }))
    }

    /// Both forges put the cause in `message`, `error` or `errors`, as a string, a list or a map.
    pub fn message(&self) -> String {
        let parts = [&self.body["message"], &self.body["error"], &self.body["errors"]];
        let parts = parts.into_iter().chain(self.body.is_string().then_some(&self.body)).filter(|part| !part.is_null());
        parts.map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)).collect::<Vec<_>>().join(" ")
    }
}
