//! Redacts a whole value through its JSON form, so that no field can be forgotten.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Secrets;
use crate::base::verdict::{Result, Step};

pub fn redacted<T: Serialize + DeserializeOwned>(value: T, secrets: &Secrets) -> Result<T> {
    let step = "redact the report";
    if let Cow::Borrowed(_) = secrets.redact(&serde_json::to_string(&value).or_boundary(step)?) {
        return Ok(value);
    }
    let mut tree = serde_json::to_value(value).or_boundary(step)?;
    redact_strings(&mut tree, secrets);
    serde_json::from_value(tree).or_boundary(step)
}

fn redact_strings(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_strings(item, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact_strings(field, secrets)),
        _ => {}
    }
}
