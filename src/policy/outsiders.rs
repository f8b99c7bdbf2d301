//! What is left of a policy in a run that someone without write access started.

use super::{Caches, Files, Network, Policy};

/// It runs at the model's provider, and reaches the web from there.
const WEB_SEARCH: &str = "WebSearch";

impl Policy {
    /// The run reaches the model alone. `network` and `files` list what stays, so that a new key is left out.
    #[must_use]
    pub(crate) fn for_an_outsider(&self) -> Self {
        let mut policy = self.clone();
        let Network { deny, ignore, resolve, ca_certs, on_blocked, .. } = policy.network;
        policy.network = Network { deny, ignore, resolve, ca_certs, on_blocked, ..Network::default() };
        let Files { hide, protect, unprotect, folder, .. } = policy.files;
        // An empty list, so that the summary does not suggest caches that this run cannot have.
        let caches = Caches::Folders(Vec::new());
        policy.files = Files { hide, protect, unprotect, folder, caches, ..Files::default() };
        policy.env.pass.clear();
        policy.agent.mcp_servers.clear();
        policy.agent.allow_tools.retain(|rule| !rule.starts_with(WEB_SEARCH));
        policy.agent.deny_tools.push(WEB_SEARCH.to_owned());
        policy
    }
}
