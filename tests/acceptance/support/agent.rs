//! The three real agents, as npm installs them.

use std::path::PathBuf;
use std::process::Command;

use super::{KEY, Outcome, Runner, Turn, cached, project};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

impl Agent {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// Takes this agent's of three things, which stand in the order of [`Self::ALL`].
    pub fn pick<T: Clone>(self, each: [T; 3]) -> T {
        each[self as usize].clone()
    }

    pub fn name(self) -> &'static str {
        self.pick(["claude", "codex", "gemini"])
    }

    pub fn title(self) -> &'static str {
        self.pick(["Claude Code", "Codex", "Gemini CLI"])
    }

    pub fn key_variable(self) -> &'static str {
        self.pick(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"])
    }

    /// The pinned one.
    pub fn version(self) -> String {
        let source = std::fs::read_to_string(project().join(format!("src/agents/{}/package.rs", self.name()))).unwrap();
        source.split("VERSION: &str = \"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    }
}

impl Runner {
    pub fn with(mut self, agent: Agent) -> Self {
        self.switch_to(agent);
        self
    }

    /// From now on the scripted model is this agent's, and so is `CORDON_AGENT_PATH`.
    pub fn switch_to(&mut self, agent: Agent) {
        self.chosen = agent;
        let program = match agent {
            Agent::Claude => self.agent(),
            Agent::Codex => self.reachable_folder("codex").join("bin/codex"),
            Agent::Gemini => self.reachable_folder("gemini").join("bundle/gemini.js"),
        };
        self.set("CORDON_AGENT_PATH", program);
        if agent != Agent::Claude {
            std::os::unix::fs::symlink(self.reachable(&cached("node/bin/node")), self.path("bin/node")).unwrap();
        }
    }

    fn reachable_folder(&self, name: &str) -> PathBuf {
        if !self.switch_user {
            return cached(name);
        }
        let copy = self.path("programs").join(name);
        let copied = |flags| Command::new("cp").arg(flags).args([&cached(name), &copy]).status().unwrap().success();
        assert!(copied("-alT") || copied("-aT"));
        copy
    }

    /// Gives the runner the key, and the address of the chosen agent's API.
    pub fn point_at(&mut self, origin: &str) {
        let url = self.chosen.pick(["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]);
        self.set(url, format!("{origin}{}", self.chosen.pick(["", "/v1", ""])));
        self.set(self.chosen.key_variable(), KEY);
    }

    /// Runs the chosen agent against the model that the runner has.
    pub fn prompt(&self, prompt: &str, flags: &[&str]) -> Outcome {
        self.cordon(&[&["run", "--agent", self.chosen.name(), "--prompt", prompt], flags].concat())
    }

    pub fn play(&mut self, script: Vec<Turn>) -> Outcome {
        self.model(script);
        self.prompt("Do the task.", &[])
    }

    /// All that the model was sent.
    pub fn sent(&self) -> String {
        self.model_requests().iter().map(|request| String::from_utf8_lossy(&request.body).into_owned()).collect()
    }
}
