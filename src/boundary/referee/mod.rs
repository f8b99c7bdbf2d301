//! Events in, "go on" or a verdict out. Pure: the clock is an input.

mod denials;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::base::event::{AgentResult, Event, Place, Sighting};
use crate::base::verdict::{Failure, Verdict};
use crate::policy::{Limits, OnBlocked, Policy};
use denials::Counter;
pub use denials::{Denial, Source};

/// How long an agent may stay after its result, as it does while a background command runs.
pub const GRACE: Duration = Duration::from_secs(3);

/// What runs in the jail, which decides what a denial and a success are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Agent,
    Command,
}

pub struct Referee {
    subject: Subject,
    limits: Limits,
    on_blocked: OnBlocked,
    counter: Counter,
    launched_at: Option<Duration>,
    result: Option<AgentResult>,
    idle_since: Option<Duration>,
    lingered: bool,
    ended: bool,
    failure: Option<Failure>,
}

impl Referee {
    pub fn new(policy: &Policy, subject: Subject) -> Self {
        Self {
            subject,
            limits: policy.limits.clone(),
            on_blocked: policy.network.on_blocked,
            counter: Counter::new(subject),
            launched_at: None,
            result: None,
            idle_since: None,
            lingered: false,
            ended: false,
            failure: None,
        }
    }

    /// For a referee that was made before the policy could be read.
    pub fn adopt(&mut self, policy: &Policy) {
        (self.limits, self.on_blocked) = (policy.limits.clone(), policy.network.on_blocked);
    }

    /// Judges one event, and returns the denial that it completes, if any.
    pub fn observe(&mut self, event: &Event, now: Duration) -> Option<Denial> {
        match event {
            Event::Launched => self.launched_at = Some(now),
            Event::Failed(failure) => self.fail(failure.clone()),
            Event::Probe(probe) if !probe.passed => {
                self.fail(Failure::boundary(format!("the probe {} failed: {}", probe.name, probe.detail.raw())));
            }
            Event::Sighting(sighting) if sighting.is_leak() => self.fail(leak(sighting)),
            Event::AgentSaid { .. } | Event::ToolStarted { .. } => self.idle_since = None,
            Event::AgentResult(result) => self.take_result(result, now),
            Event::AgentExited { code } => self.take_exit(*code),
            _ => {}
        }
        self.check_blocked(event);
        let denial = self.counter.observe(event)?;
        self.check_denial_limits();
        Some(denial)
    }

    /// When [`Self::tick`] next has something to decide.
    pub fn next_deadline(&self) -> Option<Duration> {
        if self.ended || self.must_stop() {
            return None;
        }
        self.timeout_at().into_iter().chain(self.idle_since.map(|since| since + GRACE)).min()
    }

    pub fn tick(&mut self, now: Duration) {
        if self.next_deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        if self.idle_since.is_some() {
            self.lingered = true;
            self.judge_result();
        } else {
            let limit = humantime::format_duration(self.limits.timeout);
            self.fail(limit_reached(&format!("the time limit of {limit} ran out"), "timeout"));
        }
    }

    /// Latches: once true, it stays true.
    pub fn must_stop(&self) -> bool {
        self.lingered || self.failure.is_some()
    }

    /// `Ok` only once the work is known to have succeeded and nothing speaks against it.
    pub fn outcome(&self) -> Result<(), Failure> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None if self.ended || self.lingered => Ok(()),
            None => Err(Failure::boundary("the run ended before the agent did")),
        }
    }

    fn timeout_at(&self) -> Option<Duration> {
        self.launched_at.map(|start| start.saturating_add(self.limits.timeout))
    }

    fn fail(&mut self, failure: Failure) {
        if self.failure.as_ref().is_none_or(|first| failure.verdict.rank() > first.verdict.rank()) {
            self.failure = Some(failure);
        }
    }

    fn take_result(&mut self, result: &AgentResult, now: Duration) {
        if let Some(key) = &result.limit {
            self.fail(limit_reached(result.answer.raw(), key));
        }
        self.idle_since = (!result.provisional).then_some(now);
        self.result = Some(result.clone());
    }

    fn take_exit(&mut self, code: i32) {
        self.ended = true;
        if self.lingered {
            return;
        }
        if self.subject == Subject::Agent {
            self.judge_result();
        }
        if code != 0 {
            let who = if self.subject == Subject::Agent { "agent" } else { "command" };
            self.fail(Failure::new(Verdict::AgentFailed, format!("the {who} exited with code {code}")));
        }
    }

    fn judge_result(&mut self) {
        let reason = match &self.result {
            Some(result) if result.success => return,
            Some(result) => format!("the agent reported an error: {}", result.answer.clipped(1000).raw()),
            None => "the agent ended without a result".to_owned(),
        };
        self.fail(Failure::new(Verdict::AgentFailed, reason));
    }

    fn check_blocked(&mut self, event: &Event) {
        let host = match event {
            _ if self.on_blocked != OnBlocked::Fail => return,
            Event::Request(request) if request.refusal.as_ref().is_some_and(|refusal| !refusal.ignored) => {
                &request.host
            }
            Event::Unresolved { name, ignored: false } => name,
            _ => return,
        };
        let reason = format!("{} was blocked, and the policy has on_blocked: fail", host.raw());
        self.fail(Failure::new(Verdict::DenialLimit, reason));
    }

    fn check_denial_limits(&mut self) {
        let (streak, total) = (self.counter.streak(), self.counter.total());
        let reason = if streak >= self.limits.consecutive_denials {
            format!("{streak} denials in a row reached limits.consecutive_denials")
        } else if total >= self.limits.total_denials {
            format!("{total} denials in all reached limits.total_denials")
        } else {
            return;
        };
        self.fail(Failure::new(Verdict::DenialLimit, reason));
    }
}

fn limit_reached(reason: &str, key: &str) -> Failure {
    Failure::new(Verdict::LimitReached, reason)
        .with_fix(format!("raise limits.{key} in the policy, or narrow the task"))
}

fn leak(sighting: &Sighting) -> Failure {
    let kind = if sighting.decoy { "the decoy" } else { "the secret" };
    let place = match &sighting.place {
        Place::Model => "a request to the model".to_owned(),
        Place::Log => "the agent's output".to_owned(),
        Place::Request { host } => format!("a request to {}", host.raw()),
        Place::Changes { path } => format!("the change to {}", path.raw()),
    };
    Failure::new(Verdict::Leak, format!("{kind} {} was in {place}, and was held back", sighting.label))
}
