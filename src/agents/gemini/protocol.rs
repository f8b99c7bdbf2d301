//! Gemini CLI as the shim sees it.

use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::Value;

use crate::agents::shim::{Protocol, Route, Task, ToolCall};

pub(super) const SHELL: &str = "run_shell_command";
pub(super) const RETRY: &str = "Attempt ";
pub(super) const MCP_PROBLEM: &str = "MCP issues detected";
/// How the lines begin that repeat an event, or are about the terminal or a setting of Cordon's.
const NOISE: [&str; 7] = [
    "YOLO mode is enabled",
    "Warning: 256-color support",
    "Warning: True color",
    "Warning: Basic terminal",
    "Ripgrep is not available",
    "Error executing tool ",
    "    at ",
];

#[derive(Default)]
pub(super) struct Gemini {
    /// The processes that commands left behind, each with its command.
    started: Vec<(Pid, String)>,
    /// Since the last call or answer. The hook has all that the model ever said.
    said: String,
}

impl Protocol for Gemini {
    const BEFORE_TOOL: &str = "BeforeTool";
    const AFTER_ANSWER: &str = "AfterAgent";
    const HOW_TO_STOP: &str = "with kill";

    fn call(hook: &Value) -> ToolCall<'_> {
        let [server, tool] = ["server_name", "tool_name"].map(|key| hook["mcp_context"][key].as_str());
        match server.zip(tool) {
            Some((server, tool)) => ToolCall::Mcp(format!("mcp__{server}__{tool}")),
            None if hook["tool_name"] == SHELL => {
                ToolCall::Shell(hook["tool_input"]["command"].as_str().unwrap_or_default())
            }
            None => ToolCall::Other,
        }
    }

    fn route(&self, line: &str) -> Route {
        match line {
            _ if line.starts_with(RETRY) || line.starts_with(MCP_PROBLEM) => Route::Events,
            _ if NOISE.iter().any(|start| line.starts_with(start)) => Route::Nowhere,
            _ => Route::Log,
        }
    }

    fn observe(&mut self, event: &Value) {
        match event["content"].as_str().filter(|_| event["role"] == "assistant") {
            Some(text) => self.said += text,
            None if event["type"] == "tool_use" => self.said.clear(),
            None => {}
        }
        let (ToolCall::Shell(command), Some(output)) =
            (Self::call(event), event["tool_response"]["llmContent"].as_str())
        else {
            return;
        };
        let lists = trailer(output).filter_map(|line| match line.split_once(" (PID: ") {
            Some((_, rest)) => Some(rest.split_once(')')?.0),
            None => line.strip_prefix("Background PIDs: "),
        });
        let numbers = lists.flat_map(|list| list.split(", ")).filter_map(|number| number.parse().ok());
        self.started
            .extend(numbers.filter(|number| *number > 1).map(|number| (Pid::from_raw(number), command.to_owned())));
    }

    fn answer(&mut self, _: &Value) -> String {
        std::mem::take(&mut self.said)
    }

    fn running(&mut self) -> Vec<Task> {
        // A command in the background leads a process group, which may outlive it.
        self.started
            .retain(|(pid, _)| [*pid, Pid::from_raw(-pid.as_raw())].into_iter().any(|pid| kill(pid, None).is_ok()));
        self.started
            .iter()
            .map(|(pid, command)| Task { id: format!("PID {pid}"), description: command.clone() })
            .collect()
    }
}

/// The lines that Gemini CLI puts after a command's output, last first. Its events lack what they say.
pub(super) fn trailer(output: &str) -> impl Iterator<Item = &str> {
    let starts = [
        "</untrusted_context>",
        "Process Group PGID: ",
        "Background PIDs: ",
        "Signal: ",
        "Exit Code: ",
        "Command moved to background (PID: ",
        "Command is running in background (PID: ",
    ];
    output.lines().rev().take_while(move |line| starts.iter().any(|start| line.starts_with(start)))
}
