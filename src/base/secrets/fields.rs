//! Redacts a whole value through its JSON form, so that no field can be forgotten.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{REDACTED, Scanner, Secrets};
use crate::base::verdict::{Result, Step};

pub fn redacted<T: Serialize + DeserializeOwned>(value: T, secrets: &Secrets) -> Result<T> {
    let step = "redact the report";
    let mut tree = serde_json::to_value(&value).or_boundary(step)?;
    let mut strings = Strings { secrets, all: secrets.scanner(), has_changed: false };
    strings.visit(&mut tree);
    if strings.has_changed { serde_json::from_value(tree).or_boundary(step) } else { Ok(value) }
}

struct Strings<'a> {
    secrets: &'a Secrets,
    /// Reads the strings one after the other, since an encoded secret can be spread over several.
    all: Scanner,
    has_changed: bool,
}

impl Strings<'_> {
    fn visit(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    self.redact(&mut key);
                    self.visit(&mut field);
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }

    fn redact(&mut self, text: &mut String) {
        if let Cow::Owned(redacted) = self.secrets.redact(text) {
            (*text, self.has_changed) = (redacted, true);
        }
        if !self.all.hits_in(format!("{text}\"").as_bytes()).is_empty() {
            (*text, self.has_changed) = (REDACTED.to_owned(), true);
        }
    }
}
