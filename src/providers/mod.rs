//! The model's side: a file per API dialect, and per way to sign in. This file picks the pair for a job.

mod dialects;
pub mod scripted;
mod sign_in;

use std::net::SocketAddr;

use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Failure, Result};
use crate::boundary::gateway::{BaseUrl, ModelUpstream};
use crate::trust::{ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN};
use dialects::anthropic::Anthropic;
use sign_in::static_key::{KeyHeader, StaticKey};

const API_KEY_HEADER: KeyHeader = KeyHeader::Named("x-api-key");

/// The provider that the job's variables name.
pub fn upstream_from_env(env: &Environment) -> Result<ModelUpstream> {
    for (variable, header) in [(ANTHROPIC_API_KEY, API_KEY_HEADER), (CLAUDE_CODE_OAUTH_TOKEN, KeyHeader::Bearer)] {
        if let Some(key) = StaticKey::from_env(env, variable, header)? {
            return Ok(ModelUpstream::new(Anthropic::from_env(env, variable)?, key));
        }
    }
    Err(Failure::invalid(format!("neither {ANTHROPIC_API_KEY} nor {CLAUDE_CODE_OAUTH_TOKEN} is set"))
        .with_fix("pass one to this step from your CI's secrets; `cordon dry-run` needs none"))
}

/// A scripted model on loopback, which takes any key.
pub fn scripted_upstream(address: SocketAddr) -> ModelUpstream {
    let dialect = Anthropic { base_url: BaseUrl::local(address), key_variable: ANTHROPIC_API_KEY };
    ModelUpstream::new(dialect, StaticKey::new(Secret::new("scripted-model-key"), API_KEY_HEADER))
}
