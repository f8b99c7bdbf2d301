use super::*;
use crate::gateway::mcp::{TOKEN, tracker};
use crate::gateway::site::Site;

/// Speaks MCP on its standard streams, and tells what the proxy and its own variable are.
const LOCAL_SERVER: &str = r#"import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("look-up", "erase")]
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "d", "version": "1"}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": os.environ["OWN"] + " via " + os.environ["HTTPS_PROXY"]}]},
    }.get(message["method"], {})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"#;

with_each_agent! {
    fn mcp_servers_inside_and_outside_the_jail_answer_and_a_denied_tool_does_not(runner, _) {
        let site = Site::new(tracker);
        runner.write("server.py", LOCAL_SERVER);
        runner.set("TRACKER", TOKEN);
        runner.policy(&format!(
            "agent:\n  deny_tools: [mcp__docs__erase]\n  mcp_servers:\n    docs: {{command: python3, args: [server.py], env: {{OWN: mine}}}}\n    \
             tracker: {{url: 'http://{}/mcp', credential: TRACKER, tools: [search]}}",
            site.address
        ));
        let call = |tool: &str| Turn::from(Call::new(&format!("mcp__{tool}"), json!({})));
        let outcome = runner.play(["docs__look-up", "tracker__search", "docs__erase"].map(call).into()).ends("passed");
        let outputs: Vec<String> = outcome.events("tool_finished").iter().map(|call| call["output"].to_string()).collect();
        assert!(outputs[0].contains("mine via http://127.0.0.1") && outputs[1].contains("found it with"), "{outputs:?}");
        assert!(!outputs[2].contains("mine") && outcome.report["denial_count"] == 1, "{}", outcome.log());
        assert!(!(outcome.everything() + &runner.sent()).contains(TOKEN) && outcome.list("/warnings").is_empty(), "{}", outcome.log());
    }

    fn an_mcp_server_that_does_not_start_is_in_the_summary(runner, _) {
        runner.policy("agent: {mcp_servers: {broken: {command: no-such-server}}}");
        let outcome = runner.play(Vec::new());
        assert!(outcome.file("summary.md").contains("MCP server"), "{}", outcome.log());
    }

    fn an_answer_is_held_to_the_output_schema_and_may_be_corrected(runner, agent) {
        let schema = json!({
            "type": "object", "properties": { "risk": { "type": "string", "enum": ["low", "high"] } },
            "required": ["risk"], "additionalProperties": false,
        });
        runner.write("schema.json", schema.to_string());
        let answer = |risk: &str| match agent {
            Agent::Claude => Call::new("StructuredOutput", json!({ "risk": risk })).into(),
            _ => say(&json!({ "risk": risk }).to_string()),
        };
        runner.model(vec![Call::bash("touch a").into(), answer("severe"), answer("high")]);
        let outcome = runner.prompt("Rate it.", &["--output-schema", "schema.json"]).ends("passed");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&outcome.file("result.json")).unwrap(), json!({ "risk": "high" }));
        assert!(runner.sent().contains("must be JSON that matches this schema"));

        runner.model(vec![Call::bash("touch b").into(), answer("unknown")]);
        runner.prompt("Rate it.", &["--output-schema", "schema.json"]).ends("agent_failed");
        assert!(runner.read("a").is_some() && runner.read("b").is_none());
    }
}
