//! The output schema, as far as Claude Code's `--json-schema` takes it. Cordon validates against the whole one.

use serde_json::{Map, Value};

/// Claude Code knows draft 7, and exits on any other keyword.
const PLAIN: &str = "$ref const default description enum examples exclusiveMaximum exclusiveMinimum maxItems maxLength \
    maxProperties maximum minItems minLength minProperties minimum multipleOf required title type uniqueItems";
const ONE_SCHEMA: [&str; 3] = ["additionalProperties", "items", "propertyNames"];
const MANY_SCHEMAS: [&str; 5] = ["allOf", "anyOf", "$defs", "definitions", "properties"];
/// One argument of a program may have 128 KiB.
const MAX_BYTES: usize = 100 << 10;

/// A schema that accepts at least what `schema` does. `None` if the answer must be asked for as text.
pub(super) fn for_the_tool(schema: &Value) -> Option<String> {
    // A tool's input is an object.
    let loosened = loosen(schema).filter(|loosened| loosened["type"] == "object")?;
    let is_resolved =
        |target: &str| target.strip_prefix('#').is_some_and(|pointer| loosened.pointer(pointer).is_some());
    let mut targets = Vec::new();
    references(&loosened, &mut targets);
    targets.into_iter().all(is_resolved).then(|| loosened.to_string()).filter(|text| text.len() <= MAX_BYTES)
}

fn loosen(schema: &Value) -> Option<Value> {
    let Value::Object(keywords) = schema else { return schema.is_boolean().then(|| schema.clone()) };
    let mut kept = Map::new();
    for (key, value) in keywords {
        let has = |other| keywords.contains_key(other);
        let (key, value) = match (key.as_str(), value) {
            // Each means something else without its partner.
            ("items", _) if has("prefixItems") || value.is_array() => continue,
            ("additionalProperties", _) if has("patternProperties") => continue,
            ("exclusiveMaximum" | "exclusiveMinimum", Value::Bool(_)) => continue,
            // Loosened alternatives may overlap.
            ("oneOf", Value::Array(all)) if !has("anyOf") => ("anyOf", all.iter().map(loosen).collect::<Option<_>>()?),
            (key, _) if PLAIN.split_whitespace().any(|plain| plain == key) => (key, value.clone()),
            (key, _) if ONE_SCHEMA.contains(&key) => (key, loosen(value)?),
            (key, Value::Array(all)) if MANY_SCHEMAS.contains(&key) => {
                (key, all.iter().map(loosen).collect::<Option<_>>()?)
            }
            (key, Value::Object(all)) if MANY_SCHEMAS.contains(&key) => {
                let all = all.iter().map(|(name, schema)| Some((name.clone(), loosen(schema)?)));
                (key, Value::Object(all.collect::<Option<_>>()?))
            }
            _ => continue,
        };
        kept.insert(key.to_owned(), value);
    }
    Some(Value::Object(kept))
}

fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    found.extend(value["$ref"].as_str());
    let children = value.as_object().into_iter().flat_map(Map::values).chain(value.as_array().into_iter().flatten());
    children.for_each(|child| references(child, found));
}
