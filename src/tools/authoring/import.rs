//! Converts a sandbox-runtime config, or Claude Code's `sandbox` block, into a policy that grants no more.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::suggest::entry;
use super::{comment, scalar};
use crate::base::document::{decode, parse_json};
use crate::base::verdict::{Failure, Result};
use crate::policy::network::{HostPattern, Rule, Service};
use crate::trust::parse_policy;

const SECTIONS: &[&str] = &["sandbox", "permissions", "network", "tlsTerminate", "filesystem", "credentials"];
const SANDBOX_KEYS: &[&str] = &["sandbox", "network", "filesystem", "credentials", "excludedCommands", "enabled"];

/// Keys that ask for what Cordon always does, with the value that does so.
const ALWAYS_SO: &[(&str, bool)] = &[
    ("enabled", true),
    ("failIfUnavailable", true),
    ("autoAllowBashIfSandboxed", true),
    ("allowUnsandboxedCommands", false),
    ("enableWeakerNestedSandbox", false),
    ("enableWeakerNetworkIsolation", false),
    ("network.strictAllowlist", true),
    ("network.allowManagedDomainsOnly", true),
    ("network.allowLocalBinding", true),
];

pub struct Imported {
    /// A whole policy, with the notes as comments.
    pub yaml: String,
    /// Each key that was not carried over as it stood, and why.
    pub notes: Vec<String>,
}

pub fn import(file: &str, bytes: &[u8]) -> Result<Imported> {
    let source = parse_json(file, &decode(file, bytes)?)?;
    if !SANDBOX_KEYS.iter().any(|key| source.get(key).is_some()) {
        let reason =
            format!("{file} is neither a sandbox-runtime config nor Claude Code settings with a `sandbox` block");
        return Err(Failure::invalid(reason));
    }
    let mut draft = Draft::default();
    draft.section(file, "", &source)?;
    draft.settle();
    let yaml = draft.render();
    parse_policy("the imported policy", yaml.as_bytes())?;
    Ok(Imported { yaml, notes: draft.notes })
}

/// The error says why an entry is not carried over.
type Carried = std::result::Result<(), String>;

#[derive(Default)]
struct Draft {
    allow: Vec<Rule>,
    /// Every other list of the policy, by section and key.
    lists: BTreeMap<&'static str, BTreeMap<&'static str, Vec<String>>>,
    /// Variables and the hosts that they are for.
    credentials: Vec<(String, String)>,
    /// The ports on which `deniedDomains` refuses every host; `None` is all of them.
    closed_ports: Vec<Option<u16>>,
    unreadable: Vec<String>,
    notes: Vec<String>,
}

impl Draft {
    fn section(&mut self, file: &str, path: &str, section: &Value) -> Result<()> {
        let misshapen = |path: &str, shape| Failure::invalid(format!("{file}: `{path}` must be {shape}"));
        for (key, value) in section.as_object().ok_or_else(|| misshapen(path, "an object"))? {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let name = path.strip_prefix("sandbox.").unwrap_or(&path);
            if value.is_null() || key == "$schema" {
                continue;
            } else if SECTIONS.contains(&key.as_str()) {
                self.section(file, &path, value)?;
            } else if let Some(carry) = carrier(name) {
                for item in value.as_array().ok_or_else(|| misshapen(&path, "a list"))? {
                    let text = [item, &item["path"], &item["name"]].into_iter().find_map(Value::as_str);
                    let text = text.ok_or_else(|| misshapen(&path, "a list of strings, paths or names"))?.trim();
                    if let Err(why) = carry(self, text, item) {
                        self.notes.push(format!("Not carried over: {path} `{text}`: {why}"));
                    }
                }
            } else if ALWAYS_SO.iter().any(|&(key, so)| key == name && *value == so) {
                self.notes.push(format!("Not needed: {path}: Cordon always works this way"));
            } else {
                self.notes.push(format!("Not carried over: {path}: {}", why_not(name)));
            }
        }
        Ok(())
    }

    /// Adds to a list, if a policy may hold that entry.
    fn add(&mut self, section: &'static str, key: &'static str, value: &str) -> Carried {
        let trial = json!({ "version": 1, section: { key: [value] } }).to_string();
        parse_policy("", trial.as_bytes()).map_err(|failure| failure.reason.trim_start_matches(":1: ").to_owned())?;
        let list = self.lists.entry(section).or_default().entry(key).or_default();
        list.extend((!list.iter().any(|listed| listed == value)).then(|| value.to_owned()));
        Ok(())
    }

    fn allowed_host(&mut self, text: &str, _: &Value) -> Carried {
        let rule: Rule = text.parse()?;
        if !["localhost", "127.0.0.1", "[::1]"].contains(&rule.host.name().as_str()) {
            self.allow.extend((!self.allow.contains(&rule)).then_some(rule));
            return Ok(());
        }
        let service: Service = text.parse().map_err(|_| "list each port of the runner under network.services")?;
        self.add("network", "services", &service.to_string())
    }

    fn denied_host(&mut self, text: &str, _: &Value) -> Carried {
        if text == "*" || text.starts_with("*:") {
            self.closed_ports.push(text.strip_prefix("*:").and_then(|port| port.parse().ok()));
            return Err("Cordon refuses whatever is not allowed".into());
        }
        self.add("network", "deny", &text.parse::<HostPattern>()?.to_string())
    }

    fn unreadable(&mut self, path: &str, _: &Value) -> Carried {
        if is_on_the_runner(path) {
            self.unreadable.push(path.into());
            return Err(
                "the jail lacks the runner's files anyway, but for system folders, toolchains and files.read".into()
            );
        }
        self.add("files", "hide", &anchored(path)?)
    }

    fn readable(&mut self, path: &str, _: &Value) -> Carried {
        if !is_on_the_runner(path) {
            return Err("the whole checkout is readable, but for files.hide".into());
        }
        self.add("files", "read", path)
    }

    fn unwritable(&mut self, path: &str, _: &Value) -> Carried {
        if is_on_the_runner(path) {
            return Err("nothing outside the checkout can be changed anyway".into());
        }
        self.add("files", "protect", &anchored(path)?)
    }

    fn variable(&mut self, name: &str, item: &Value) -> Carried {
        let hosts = item["injectHosts"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let before = self.credentials.len();
        self.credentials.extend(hosts.filter(|_| item["mode"] == "mask").map(|host| (name.into(), host.into())));
        match self.credentials.len() > before {
            true => Ok(()),
            false => Err("the jail does not get this variable unless a rule names it as its `credential`".into()),
        }
    }

    /// Applies what depends on more than one key.
    fn settle(&mut self) {
        self.drop_overridden_hosts();
        self.attach_credentials();
        self.drop_exposing_reads();
        if !self.allow.is_empty() {
            self.notes.push(
                "Narrowed: allowedDomains: hosts are read-only, on ports 443 and 80; add `methods` to write".into(),
            );
        }
        if self.lists.get("files").is_some_and(|files| files.contains_key("hide")) {
            self.notes
                .push("Check: denyRead: files.hide covers untracked files; git's history shows tracked ones".into());
        }
    }

    fn drop_overridden_hosts(&mut self) {
        let is_closed =
            |ports: &[u16]| self.closed_ports.iter().any(|port| port.is_none_or(|port| ports.contains(&port)));
        let hosts = self.allow.extract_if(.., |rule| is_closed(&rule.ports())).map(|rule| rule.host.to_string());
        let services = self.lists.get_mut("network").and_then(|network| network.get_mut("services"));
        let is_closed_service =
            |text: &mut String| text.parse().is_ok_and(|service: Service| is_closed(&[service.port]));
        let services = services.into_iter().flat_map(|services| services.extract_if(.., is_closed_service));
        let note = |host| format!("Not carried over: allowedDomains `{host}`: a `*` in deniedDomains overrides it");
        self.notes.extend(hosts.chain(services).map(note));
    }

    fn attach_credentials(&mut self) {
        for (name, host) in std::mem::take(&mut self.credentials) {
            let trial = json!({ "version": 1, "network": { "allow": [{ "host": host, "credential": name }] } });
            let rule = parse_policy("", trial.to_string().as_bytes()).ok().and_then(|mut it| it.network.allow.pop());
            match rule.filter(|rule| self.allow.iter().any(|allowed| allowed.host == rule.host)) {
                Some(rule) => {
                    self.allow.retain(|plain| plain.host != rule.host || plain.credential.is_some());
                    self.allow.push(rule);
                }
                None => {
                    self.notes.push(format!("Not carried over: envVars `{name}` for {host}: add that rule by hand"))
                }
            }
        }
    }

    fn drop_exposing_reads(&mut self) {
        let Some(read) = self.lists.get_mut("files").and_then(|files| files.get_mut("read")) else { return };
        let exposes = |path: &mut String| {
            let folder = format!("{}/", path.trim_end_matches('/'));
            self.unreadable.iter().any(|denied| denied.starts_with(&folder))
        };
        let note = |path| format!("Not carried over: allowRead `{path}`: a denied path lies inside it");
        self.notes.extend(read.extract_if(.., exposes).map(note));
    }

    fn render(&self) -> String {
        let mut sections: BTreeMap<&str, String> = BTreeMap::new();
        if !self.allow.is_empty() {
            sections.insert("network", format!("  allow:\n{}", self.allow.iter().map(entry).collect::<String>()));
        }
        for (section, lists) in &self.lists {
            for (key, values) in lists.iter().filter(|(_, values)| !values.is_empty()) {
                let items: String = values.iter().map(|value| format!("    - {}\n", scalar(value))).collect();
                sections.entry(section).or_default().push_str(&format!("  {key}:\n{items}"));
            }
        }
        let notes = self.notes.iter().map(|note| comment(0, note));
        let sections = sections.iter().map(|(name, body)| format!("{name}:\n{body}"));
        notes.chain(["version: 1\n".into()]).chain(sections).collect()
    }
}

fn carrier(key: &str) -> Option<fn(&mut Draft, &str, &Value) -> Carried> {
    Some(match key {
        "network.allowedDomains" => Draft::allowed_host,
        "network.deniedDomains" => Draft::denied_host,
        "network.tlsTerminate.extraCaCertPaths" => |draft, path, _| draft.add("network", "ca_certs", path),
        "filesystem.denyRead" | "credentials.files" => Draft::unreadable,
        "filesystem.allowRead" => Draft::readable,
        "filesystem.denyWrite" => Draft::unwritable,
        "filesystem.allowWrite" => |_, path, _| match path.trim_end_matches('/') {
            "." | "/tmp" => Ok(()),
            path if is_on_the_runner(path) => Err("only the checkout, /tmp and a throwaway home can be written".into()),
            _ => Err("the whole checkout can be written; list what may not change under files.protect".into()),
        },
        "credentials.envVars" => Draft::variable,
        "permissions.deny" => |draft, rule, _| draft.add("agent", "deny_tools", rule),
        _ => return None,
    })
}

fn why_not(key: &str) -> &'static str {
    match key.rsplit('.').next().unwrap_or(key) {
        "excludedCommands" | "allowUnsandboxedCommands" | "enabled" | "disabled" => "no command runs outside the jail",
        "allowUnixSockets" | "allowAllUnixSockets" => {
            "the runner's sockets never enter the jail, and those made inside it work"
        }
        "httpProxyPort" | "socksProxyPort" | "mitmProxy" | "parentProxy" => "set HTTPS_PROXY on the runner instead",
        "excludeDomains" => "give such a host `tunnel: true`, which leaves it uninspected",
        "ignoreViolations" => "to leave a refused host uncounted, list it under network.ignore",
        "enableWeakerNestedSandbox" => "where namespaces cannot nest, set agent.builtin_sandbox to off",
        "allow" => "shell commands and edits are allowed already; list other tools under agent.allow_tools",
        _ => "a policy has nothing like it",
    }
}

fn is_on_the_runner(path: &str) -> bool {
    path.starts_with(['/', '~'])
}

/// A path from the project's root, as a `.gitignore` pattern.
fn anchored(path: &str) -> std::result::Result<String, String> {
    match path.trim_start_matches("./") {
        "" | "." => Err("name the paths inside the checkout".into()),
        path if path.starts_with("**/") => Ok(path.into()),
        path => Ok(format!("/{path}")),
    }
}
