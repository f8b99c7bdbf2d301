//! The live log: a line for each event that a person watching the job cares about.

use crate::base::console::{Line, Tone};
use crate::base::event::{Event, ToolOutcome};
use crate::base::text::{Untrusted, inert};
use crate::boundary::referee::Denial;

pub fn event(event: &Event) -> Option<Line> {
    let (tone, label, text) = match event {
        Event::Launched => (Tone::Faint, "cordon", "every probe passed; starting the work".to_owned()),
        Event::AgentStarted { version, model } => {
            (Tone::Faint, "agent", format!("version {}, model {}", version.raw(), model.raw()))
        }
        Event::AgentSaid { text } => (Tone::Plain, "agent", text.raw().to_owned()),
        Event::ToolStarted { tool, input, .. } => (Tone::Strong, "tool", format!("{} {}", tool.raw(), head(input))),
        Event::ToolFinished { outcome: ToolOutcome::Succeeded, output, .. } => (Tone::Faint, "output", head(output)),
        Event::ToolFinished { outcome: ToolOutcome::Failed, output, .. } => (Tone::Warning, "failed", head(output)),
        Event::UpstreamFailed { host, cause } => (Tone::Warning, "network", format!("{}: {}", host.raw(), cause.raw())),
        Event::ModelRetry { attempt, delay_ms, cause } => {
            (Tone::Warning, "model", format!("{}; retry {attempt} in {:.1} s", cause.raw(), *delay_ms as f64 / 1000.0))
        }
        Event::Background { tasks } => {
            let tasks: Vec<String> = tasks.iter().map(head).collect();
            let running = if tasks.is_empty() { "nothing".to_owned() } else { tasks.join("; ") };
            (Tone::Faint, "agent", format!("in the background: {running}"))
        }
        Event::BackgroundStopped { task } => (Tone::Faint, "agent", format!("stopped: {}", head(task))),
        Event::Warning { text } => (Tone::Warning, "warning", text.raw().to_owned()),
        _ => return None,
    };
    (!text.trim().is_empty()).then(|| labelled(tone, label, &text))
}

pub fn denial(denial: &Denial) -> Line {
    labelled(Tone::Bad, "denied", &format!("{}: {}", denial.subject.raw(), denial.reason.raw()))
}

fn head(text: &Untrusted) -> String {
    const MAX_LINES: usize = 6;
    let clipped = text.clipped(800);
    let lines: Vec<&str> = clipped.raw().lines().collect();
    let cut = if lines.len() > MAX_LINES { "\n…" } else { "" };
    lines[..lines.len().min(MAX_LINES)].join("\n") + cut
}

/// Every line gets the margin, so that the agent's words cannot pass for Cordon's.
fn labelled(tone: Tone, label: &str, text: &str) -> Line {
    Line::new(tone, format!("{label:>7} | {}", inert(text.trim_end()).replace('\n', "\n        | ")))
}
