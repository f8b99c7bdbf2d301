//! Gemini CLI's user settings, from the policy. It skips an administrator's files in the jail, so none is used.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Gemini;
use super::package::PACKAGE;
use crate::agents::instructions::{self, Skills, install_guides};
use crate::agents::{briefing, shim};
use crate::boundary::agent::CONTEXT_VARIABLE;
use crate::boundary::gateway::mcp_url;
use crate::boundary::jail::plan::HOME;
use crate::boundary::jail::{Mount, Plan};

const PACKAGE_FOLDER: &str = "/.cordon/gemini-cli";
const WORKSPACE_LINK: &str = "/.cordon/checkout";
const NOWHERE: &str = "/.cordon/nowhere";
/// Without a model it would first ask another one which to take.
const DEFAULT_MODEL: &str = "pro";
/// Both run at the provider.
const TOOL_RULES: &str = "[[rule]]\ntoolName = ['google_web_search', 'web_fetch']\ndecision = 'deny'\npriority = 999\n";
const HOOK_TIMEOUT_MS: u32 = i32::MAX as u32;
const OWN_BRIEFING: &str = "A server that a later call needs must be started with is_background. Your file tools do not \
    edit build files, such as package.json, Cargo.toml or a Makefile, and do not see .gemini, .agents or anything \
    outside the workspace: use a shell command for those. A command is refused if it has a URL from an earlier output.";

pub(super) fn home() -> PathBuf {
    Path::new(HOME).join(".gemini")
}

pub(super) fn settings(gemini: &Gemini) -> Value {
    let (policy, paths) = (&gemini.policy, &gemini.paths);
    let servers = policy.agent.mcp_servers.iter().map(|(name, server)| {
        let mut entry = match server.url {
            Some(_) => json!({ "httpUrl": mcp_url(name) }),
            None => json!({ "command": server.command, "args": server.args, "env": server.env }),
        };
        entry["trust"] = true.into();
        (name.clone(), entry)
    });
    json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "privacy": { "usageStatisticsEnabled": false },
        "telemetry": { "enabled": false },
        "advanced": { "ignoreLocalEnv": true },
        "general": {
            "enableAutoUpdate": false,
            "enableAutoUpdateNotification": false,
            "topicUpdateNarration": false,
            "plan": { "enabled": false },
        },
        // The calls of subagents are missing from its events.
        "experimental": { "enableAgents": false },
        "model": { "maxSessionTurns": policy.limits.max_turns, "skipNextSpeakerCheck": true },
        // The other format replaces each `@name` in a guide with an error.
        "context": { "importFormat": "flat" },
        "skills": { "disabled": ["antigravity-support", "skill-creator"] },
        "tools": {
            "disableLLMCorrection": true,
            // The referee keeps the time.
            "shell": { "enableInteractiveShell": false, "inactivityTimeout": 0 },
        },
        "hooks": shim::hooks(&["BeforeTool", "AfterTool", "AfterAgent"], HOOK_TIMEOUT_MS, paths),
        "mcpServers": servers.collect::<Value>(),
    })
}

pub(super) fn install(gemini: &Gemini, plan: &mut Plan) {
    let Gemini { installation, policy, paths, workspace, instructions, output_schema, .. } = gemini;
    let own = instructions::folder(paths);
    let [guide, preload, rules] = ["guide.md", "preload.cjs", "rules.toml"].map(|name| own.join(name));
    plan.mounts.push(Mount::read_only(&installation.folder, PACKAGE_FOLDER));
    plan.show(&installation.node);

    let skills = Skills::of(instructions, paths);
    skills.install(plan);
    gemini.commands.install(&home().join("commands"), &skills, plan);
    let text = briefing::text(policy, output_schema.as_ref(), OWN_BRIEFING, &plan.briefing);
    let text = text + &install_guides(instructions, paths, plan);
    plan.add_file(&guide, text);
    plan.add_file(home().join("GEMINI.md"), "");
    plan.add_file(home().join("settings.json"), settings(gemini).to_string());
    plan.add_file(&rules, TOOL_RULES);
    plan.add_file(&preload, include_str!("preload.cjs"));
    let places = json!({ "home": paths.of(home()), "guide": paths.of(guide), "nowhere": paths.of(NOWHERE), "workspace": paths.of(workspace) });
    plan.add_file(own.join("preload.json"), places.to_string());

    // The preload has hidden whatever that trust would load.
    plan.set_variable("GEMINI_CLI_TRUST_WORKSPACE", "true");
    // A second process would start without the preload.
    plan.set_variable("GEMINI_CLI_NO_RELAUNCH", "true");
    for name in ["GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"] {
        plan.set_variable(name, paths.text(Path::new(NOWHERE).join("settings.json")));
    }

    let model =
        policy.agent.model.as_ref().or(plan.variables.get("GEMINI_MODEL")).map_or(DEFAULT_MODEL, String::as_str);
    let mut argv = vec![installation.node.to_string_lossy().into_owned(), format!("--require={}", paths.text(preload))];
    argv.extend([paths.text(Path::new(PACKAGE_FOLDER).join(PACKAGE.program)), format!("--model={model}")]);
    argv.extend(["--output-format=stream-json", "--yolo"].map(str::to_owned));
    argv.push(format!("--policy={}", paths.text(rules)));
    // Its file tools keep to these folders and the working directory.
    let context = plan.variables.get(CONTEXT_VARIABLE).map(Path::new);
    let trusted = [Skills::folder(paths), instructions::large_guides(paths)];
    let trusted = trusted.iter().filter(|folder| plan.files.keys().any(|file| file.starts_with(folder)));
    // By a link, since the flag would split the checkout's own path at a comma.
    plan.mounts.push(Mount::link(WORKSPACE_LINK, paths.of(workspace)));
    let readable = [Path::new(WORKSPACE_LINK)].into_iter().chain(trusted.map(PathBuf::as_path)).chain(context);
    argv.extend(readable.map(|folder| format!("--include-directories={}", paths.text(folder))));
    let links = vec![(paths.of(home().join("skills")), paths.of(Skills::folder(paths)))];
    let (version, deny_tools) = (Some(installation.version.clone()), policy.agent.deny_tools.clone());
    shim::install(
        &shim::Config { argv, version, links, deny_tools, output_schema: output_schema.clone() },
        paths,
        plan,
    );
}
