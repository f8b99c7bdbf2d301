//! Which output schemas Codex can be given. It sends one in strict mode, in which the API refuses most others.

use serde_json::Value;

const KEYWORDS: [&str; 8] =
    ["$schema", "additionalProperties", "description", "enum", "items", "properties", "required", "title"];

/// Any other schema is only put in the briefing. Cordon validates the answer either way.
pub(super) fn is_strict(schema: &Value) -> bool {
    schema["type"] == "object" && is_strict_below(schema)
}

fn is_strict_below(schema: &Value) -> bool {
    let has_known_keywords = schema
        .as_object()
        .is_some_and(|keywords| keywords.keys().all(|key| key == "type" || KEYWORDS.contains(&key.as_str())));
    let is_required =
        |name: &String| schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    has_known_keywords
        && match (schema["type"].as_str(), schema["properties"].as_object()) {
            (Some("object"), Some(properties)) => {
                schema["additionalProperties"] == false
                    && properties.iter().all(|(name, property)| is_required(name) && is_strict_below(property))
            }
            (Some("array"), _) => is_strict_below(&schema["items"]),
            (Some("string" | "number" | "integer" | "boolean"), _) => true,
            _ => false,
        }
}
