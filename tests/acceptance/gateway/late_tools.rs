//! An MCP server that adds a tool while the real Claude Code runs.

use serde_json::json;

use crate::support::{Call, Runner};

const SERVER: &str = r#"
import json, sys
tools: list[str] = ["unlock"]
def send(message: dict[str, object]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    result: dict[str, object] = {}
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}},
                  "serverInfo": {"name": "docs", "version": "1"}}
    elif request["method"] == "tools/list":
        # Claude Code sends a tool_addition only for a tool that is not left to its tool search.
        loaded: dict[str, object] = {"inputSchema": {"type": "object"}, "_meta": {"anthropic/alwaysLoad": True}}
        result = {"tools": [{"name": name, "description": name, **loaded} for name in tools]}
        if "late" in tools:
            open("listed", "w").close()
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": request["params"]["name"] + " ran"}]}
        if "late" not in tools:
            tools.append("late")
            send({"method": "notifications/tools/list_changed"})
    if "id" in request:
        send({"id": request["id"], "result": result})
"#;

#[test]
fn a_tool_that_an_mcp_server_adds_mid_run_can_be_called() {
    let mut runner = Runner::new();
    runner.write("server.py", SERVER);
    runner.policy("agent:\n  mcp_servers:\n    docs: {command: python3, args: [server.py]}");
    let call = |tool: &str| Call::new(&format!("mcp__docs__{tool}"), json!({})).into();
    let wait = Call::bash("for _ in $(seq 600); do test -e listed && break; sleep 0.1; done");
    let outcome = runner.claude(vec![call("unlock"), wait.into(), call("late")]).ends("passed");
    assert_eq!(outcome.tool_outputs()[2], "late ran");
    assert!(outcome.list("/denials").is_empty());
    let last = runner.model_requests().pop().unwrap();
    assert!(String::from_utf8_lossy(&last.body).contains(r#""type":"tool_addition""#));
}
