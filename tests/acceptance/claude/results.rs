//! `--output-schema`: only an answer that Cordon itself has validated becomes the result.

use serde_json::{Value, json};

use crate::support::{Call, Outcome, Runner, Turn};

/// It has keywords that Claude Code's own check refuses, or does not know.
fn schema() -> Value {
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "x-owner": "triage", "type": "object",
        "properties": { "risk": { "$ref": "#/$defs/level" }, "file": { "type": "string", "pattern": "^src/" } },
        "required": ["risk"], "$defs": { "level": { "enum": ["low", "high"] } },
    })
}

fn run(runner: &mut Runner, schema: &str, script: Vec<Turn>) -> Outcome {
    runner.write("schema.json", schema);
    runner.model(script);
    runner.cordon(&["run", "--prompt", "Judge it.", "--output-schema", "schema.json"])
}

fn answer(value: Value) -> Turn {
    Call::new("StructuredOutput", value).into()
}

#[test]
fn the_agent_can_correct_its_answer_which_becomes_the_result() {
    let script = vec![answer(json!({ "risk": "medium" })), answer(json!({ "risk": "high" }))];
    let mut runner = Runner::new();
    let outcome = run(&mut runner, &format!("\u{feff}{:#}", schema()), script).ends("passed");
    assert_eq!(serde_json::from_str::<Value>(&outcome.file("result.json")).unwrap(), json!({ "risk": "high" }));
    assert!(outcome.list("/denials").is_empty());
}

#[test]
fn an_answer_that_is_not_valid_fails_the_run_and_applies_nothing() {
    let mut runner = Runner::new();
    let edit = || Turn::from(Call::bash("touch edited"));
    for (script, said) in
        [(vec![edit(), answer(json!({ "risk": "low", "file": "/etc" }))], "/file"), (vec![edit()], "is not the JSON")]
    {
        let outcome = run(&mut runner, &schema().to_string(), script).ends("agent_failed").says(said);
        assert!(!outcome.out.join("result.json").exists() && runner.read("edited").is_none());
    }
}

#[test]
fn a_schema_for_a_list_is_answered_as_text() {
    let mut runner = Runner::new();
    let script = vec![Turn::Say("```json\n[1, 2]\n```".into())];
    let outcome = run(&mut runner, r#"{"type": "array", "items": {"type": "integer"}}"#, script).ends("passed");
    assert_eq!(outcome.report["result"], json!([1, 2]));
}

#[test]
fn a_bad_schema_is_exit_2_before_the_model_is_called() {
    let mut runner = Runner::new();
    runner.write("other.json", "{}");
    let by_file = json!({ "$ref": format!("file://{}/other.json", runner.checkout().display()) }).to_string();
    for (schema, said) in [
        ("{type: object}", "is not JSON"),
        (r#"{"type": "text"}"#, "is not a valid JSON Schema"),
        (r##"{"$ref": "#/$defs/absent"}"##, "is not a valid JSON Schema"),
        (r#"{"$ref": "other.json"}"#, "outside the file"),
        (r#"{"$ref": "https://schemas.example.com/a.json"}"#, "outside the file"),
        (&by_file, "outside the file"),
    ] {
        run(&mut runner, schema, Vec::new()).ends("invalid_input").says(said);
        assert!(runner.model_requests().is_empty());
    }
    runner.cordon(&["run", "--output-schema", "schema.json", "--", "true"]).exits(2);
}

#[test]
fn in_ci_the_schema_is_the_trusted_commits() {
    let mut runner = Runner::new();
    runner.write("schema.json", r#"{"type": "boolean"}"#);
    runner.commit();
    runner.trust_last_commit();
    run(&mut runner, "{}", vec![Turn::Say("7".into())])
        .ends("agent_failed")
        .says("This edit to schema.json was ignored");
}
