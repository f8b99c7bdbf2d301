//! Decides what counts as a denial, and keeps the streak and the total.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Subject;
use crate::base::event::{Event, Refusal, Request, Route, ToolOutcome};
use crate::base::text::Untrusted;

/// Bounds memory. Past it every refusal looks new, which only counts more.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub source: Source,
    /// The request or the tool call.
    pub subject: Untrusted,
    pub reason: Untrusted,
    /// The policy line that would allow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<Untrusted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Gateway,
    /// The agent's own permission layer.
    Agent,
}

struct Call {
    tool: Untrusted,
    input: Untrusted,
}

pub(super) struct Counter {
    subject: Subject,
    streak: u32,
    total: u32,
    calls: HashMap<Untrusted, Call>,
    seen: HashSet<(Untrusted, Untrusted)>,
    /// Refusals since the last call finished. Calls overlap, so the next one to finish takes them.
    new_refusal: Option<Denial>,
    repeated_refusal: Option<Denial>,
}

impl Counter {
    pub fn new(subject: Subject) -> Self {
        let (calls, seen) = Default::default();
        Self { subject, streak: 0, total: 0, calls, seen, new_refusal: None, repeated_refusal: None }
    }

    pub fn streak(&self) -> u32 {
        self.streak
    }

    pub fn total(&self) -> u32 {
        self.total
    }

    pub fn observe(&mut self, event: &Event) -> Option<Denial> {
        match event {
            Event::Request(request) => self.request(request),
            Event::ToolStarted { id, tool, input } => {
                if self.calls.len() < MAX_REMEMBERED {
                    self.calls.insert(id.clone(), Call { tool: tool.clone(), input: input.clone() });
                }
                None
            }
            Event::ToolFinished { id, outcome, .. } => {
                let denial = self.finish_call(id, outcome);
                self.in_streak(denial)
            }
            // A call that was cut short still shows what was refused during it.
            Event::JailEnded => self.new_refusal.take().map(|denial| self.in_total(denial)),
            _ => None,
        }
    }

    fn request(&mut self, request: &Request) -> Option<Denial> {
        let denial = match &request.refusal {
            Some(refusal) if refusal.ignored => return None,
            refusal => refusal.as_ref().map(|refusal| refused_request(request, refusal)),
        };
        if self.subject == Subject::Command {
            return self.in_streak(denial);
        }
        let denial = denial?;
        let key = (request.host.clone(), denial.reason.clone());
        let is_new = !self.seen.contains(&key);
        if self.seen.len() < MAX_REMEMBERED {
            self.seen.insert(key);
        }
        if self.calls.is_empty() {
            return is_new.then(|| self.in_total(denial));
        }
        let slot = if is_new { &mut self.new_refusal } else { &mut self.repeated_refusal };
        slot.get_or_insert(denial);
        None
    }

    fn finish_call(&mut self, id: &Untrusted, outcome: &ToolOutcome) -> Option<Denial> {
        let call = self.calls.remove(id).unwrap_or_else(|| Call { tool: "a tool".into(), input: "".into() });
        match outcome {
            ToolOutcome::Rejected { by } => Some(rejected_call(&call, by.raw())),
            ToolOutcome::Unavailable => Some(rejected_call(&call, "unavailable")),
            ToolOutcome::Succeeded | ToolOutcome::Failed => {
                let repeated = self.repeated_refusal.take().filter(|_| *outcome == ToolOutcome::Failed);
                self.new_refusal.take().or(repeated)
            }
        }
    }

    /// Extends the streak with a denial, or ends it without one.
    fn in_streak(&mut self, denial: Option<Denial>) -> Option<Denial> {
        self.streak = if denial.is_some() { self.streak.saturating_add(1) } else { 0 };
        denial.map(|denial| self.in_total(denial))
    }

    fn in_total(&mut self, denial: Denial) -> Denial {
        self.total = self.total.saturating_add(1);
        denial
    }
}

fn refused_request(request: &Request, refusal: &Refusal) -> Denial {
    let (method, host, path) = (request.method.raw(), request.host.raw(), request.path.raw());
    let usual_port = matches!(request.port, 80 | 443) || request.route == Route::Model;
    let port = if usual_port { String::new() } else { format!(":{}", request.port) };
    Denial {
        source: Source::Gateway,
        subject: format!("{method} {host}{port}{path}").into(),
        reason: refusal.reason.clone(),
        fix: refusal.fix.as_ref().map(|entry| format!("network.allow: [{}]", entry.raw()).into()),
    }
}

fn rejected_call(call: &Call, by: &str) -> Denial {
    let tool = call.tool.raw();
    let (reason, fix) = match by {
        "dont_ask" => ("no rule allows this call", Some(format!("agent.allow_tools: [{}]", narrowest_rule(call)))),
        "rule" => ("a deny rule matches this call", Some("remove the rule from agent.deny_tools".to_owned())),
        "auto_mode" => ("auto mode's classifier flagged this call", None),
        "hook" => ("a managed hook refused this call", None),
        "unavailable" => {
            ("the tool is not available", Some(format!("remove {tool} from agent.deny_tools, if it is there")))
        }
        _ => ("the agent's permission layer refused this call", None),
    };
    let subject = format!("{tool} {}", call.input.clipped(200).raw());
    Denial {
        source: Source::Agent,
        subject: subject.trim_end().into(),
        reason: reason.into(),
        fix: fix.map(Into::into),
    }
}

fn narrowest_rule(call: &Call) -> String {
    let input = call.input.raw();
    let rule = match call.tool.raw() {
        // The jail's `/etc` is made of links, and a rule for a link does not cover its target.
        "Read" if input.starts_with('/') && !input.starts_with("/etc/") => format!("Read(/{input})"),
        "Write" | "Edit" | "NotebookEdit" if input.starts_with('/') => format!("Edit(/{input})"),
        "WebFetch" => match url::Url::parse(input).ok().as_ref().and_then(url::Url::host_str) {
            Some(host) => format!("WebFetch(domain:{host})"),
            None => "WebFetch".to_owned(),
        },
        tool => tool.to_owned(),
    };
    serde_json::Value::from(rule).to_string()
}
