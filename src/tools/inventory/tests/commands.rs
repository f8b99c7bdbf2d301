use super::{WORKFLOW, inventory, places, rules, workflow_running};
use crate::tools::inventory::{Agent, Boundary, Site};

fn site(script: &str, files: &[(&str, &str)]) -> Site {
    let mut found = inventory(&[&[(WORKFLOW, workflow_running(script).as_str())], files].concat());
    assert_eq!(found.sites.len(), 1, "{script}");
    found.sites.remove(0)
}

#[test]
fn an_agent_is_found_however_it_is_started() {
    for (script, agent) in [
        ("claude -p 'fix it'", Agent::ClaudeCode),
        ("git diff | claude", Agent::ClaudeCode),
        ("cd app && CI=1 sudo -u ci timeout -k 5 10m ~/.local/bin/claude --print x 2>&1 | tee log", Agent::ClaudeCode),
        ("npx -y @anthropic-ai/claude-code@2.1.0 -p \"${{ github.event.issue.title }}\"", Agent::ClaudeCode),
        ("answer=\"$(claude -p \"it's $(cat task)\")\"", Agent::ClaudeCode),
        ("if ! `claude -p x`; then exit 1; fi", Agent::ClaudeCode),
        ("bash -ec 'claude -p x'", Agent::ClaudeCode),
        ("bash <<EOF\nclaude -p x\nEOF", Agent::ClaudeCode),
        ("AGENT=claude\n$AGENT -p x", Agent::ClaudeCode),
        ("pnpm dlx @openai/codex exec x", Agent::Codex),
        ("codex --model m exec - < task.md", Agent::Codex),
        ("gemini --prompt=x", Agent::Gemini),
        ("gemini \"review this\"", Agent::Gemini),
        ("copilot -p x", Agent::Copilot),
        ("gh copilot -p x", Agent::Copilot),
        ("cordon run --prompt x", Agent::ClaudeCode),
        ("cordon run -- npx @openai/codex exec x", Agent::Codex),
        ("cordon run -- ./my-agent", Agent::Command),
    ] {
        assert_eq!(site(script, &[]).agent, agent, "{script}");
    }
}

#[test]
fn a_mention_of_an_agent_is_no_finding() {
    let script = "# claude -p x\necho claude -p x # codex exec\necho 'one\nclaude -p x'\n\
        cat > notes <<'END'\nclaude --dangerously-skip-permissions\nEND\n\
        npm install -g @anthropic-ai/claude-code @openai/codex\nsudo -u claude ls\ncommand -v claude\n\
        claude --version\nclaude mcp list\ncodex login --with-api-key\ngemini extensions list\n\
        copilot svc deploy\ngrep -r gemini . > claude\ndocker build -t claude .\ndocker run --name claude img true\n\
        case $x in\nclaude) echo ;;\nesac\nagents=(claude codex)\nclaude() { :; }\ncordon dry-run\ncordon policy check";
    let workflow = workflow_running(script) + "      - name: claude -p x\n        uses: acme/claude-lint@v1\n";
    assert_eq!(places(&inventory(&[(WORKFLOW, &workflow), ("README.yml", "run: claude -p x")])), [""; 0]);
}

#[test]
fn the_line_is_the_commands_own() {
    let workflow = workflow_running("echo claude -p x\n\nclaude -p x\nclaude \\\n  -p y")
        + "      - run: >\n          codex\n          exec z\n      - run: \"gemini -p \\\"x\\\"\"\n";
    let lines: Vec<usize> = inventory(&[(WORKFLOW, &workflow)]).sites.iter().map(|site| site.line).collect();
    assert_eq!(lines, [8, 9, 12, 14]);
}

#[test]
fn a_shell_script_in_the_repository_is_followed_once() {
    let files = [("ci/a.sh", "./ci/a.sh\n$GITHUB_WORKSPACE/ci/b"), ("ci/b", "#!/usr/bin/env bash\nclaude -p x\n")];
    let found = site("bash ci/a.sh", &files);
    assert_eq!((found.file.as_str(), found.line, found.workflow.as_str()), ("ci/b", 2, WORKFLOW));
}

#[test]
fn prompts_switched_off_are_flagged_unless_a_boundary_stands() {
    for script in [
        "claude -p x --dangerously-skip-permissions",
        "claude -p x --permission-mode=bypassPermissions",
        "claude -p x --allowedTools Read Edit,Bash",
        "FLAGS='--verbose --dangerously-skip-permissions'\nclaude $FLAGS -p x",
        "codex exec --sandbox danger-full-access x",
        "codex exec --yolo x",
        "gemini --approval-mode yolo -p x",
        "copilot --allow-all-tools -p x",
    ] {
        assert_eq!(rules(&site(script, &[])), ["prompts-off"], "{script}");
    }
    for (script, boundary) in [
        ("claude -p 'never use --dangerously-skip-permissions' --allowedTools 'Bash(npm test)'", Boundary::None),
        ("codex exec --full-auto x", Boundary::AgentSandbox),
        ("docker run --rm -v .:/w img claude -p x --dangerously-skip-permissions", Boundary::Other),
        ("srt 'claude -p x --dangerously-skip-permissions'", Boundary::Other),
        ("cordon run -- codex exec --yolo x", Boundary::Cordon),
    ] {
        let found = site(script, &[]);
        assert_eq!((found.reach.boundary, rules(&found)), (boundary, vec![]), "{script}");
    }
}

#[test]
fn a_sandbox_with_an_open_network_is_flagged() {
    for script in ["gemini --yolo --sandbox -p x", "codex exec -c sandbox_workspace_write.network_access=true x"] {
        assert_eq!(rules(&site(script, &[])), ["broad-writable-host"], "{script}");
    }
}

#[test]
fn claude_codes_own_sandbox_is_judged_by_its_settings() {
    let judged = |sandbox: &str| {
        let settings = format!("// Ours.\n{{\"sandbox\": {{\"enabled\": true, {sandbox}}}}}");
        site("claude -p x --dangerously-skip-permissions", &[(".claude/settings.json", &settings)])
    };
    let tight = r#""allowUnsandboxedCommands": false, "#;
    assert_eq!(rules(&judged("")), ["prompts-off"]);
    for (more, expected) in [
        (r#""excludedCommands": ["git push origin main", "terraform fmt *"]"#, vec![]),
        (r#""excludedCommands": ["docker *", "curl", "git:*"]"#, vec!["broad-excluded-commands"; 3]),
        (r#""network": {"allowedDomains": ["docs.example.com"]}"#, vec![]),
        (r#""network": {"allowedDomains": ["GitHub.com", "*.workers.dev"]}"#, vec!["broad-writable-host"; 2]),
    ] {
        assert_eq!(rules(&judged(&format!("{tight}{more}"))), expected, "{more}");
    }
}

#[test]
fn under_cordon_the_policy_says_what_is_in_reach() {
    let policy = "version: 1\nenv: {pass: [CI, NPM_TOKEN]}\n\
        network: {allow: [a.example.com, {host: '*.example.org', methods: [POST]}]}";
    let found = site("cordon run --policy ci/p.yml --prompt x", &[("ci/p.yml", policy)]);
    assert_eq!(found.reach.network, "the model, a.example.com (read-only), *.example.org (POST)");
    assert_eq!(found.secrets, ["NPM_TOKEN"]);
    assert_eq!(rules(&found), ["broad-writable-host"]);
}

#[test]
fn under_cordon_the_flag_or_else_the_policy_names_the_agent() {
    let agent =
        |flags| site(&format!("cordon run {flags}"), &[("cordon.yml", "version: 1\nagent: {name: codex}")]).agent;
    let found = ["--prompt x", "--agent gemini --prompt x", "--agent=claude --prompt x", "-- make"].map(agent);
    assert_eq!(found, [Agent::Codex, Agent::Gemini, Agent::ClaudeCode, Agent::Command]);
}

#[test]
fn a_program_that_cannot_be_read_is_listed() {
    let found = inventory(&[(WORKFLOW, &workflow_running("./ci/agent")), ("ci/agent", "#!/bin/sh\nclaude -p x\n\0")]);
    assert!(found.unread[0].reason.starts_with("ci/agent:3:") && !found.unread[0].error);
}
