//! What Cordon asks of GitHub's and GitLab's APIs. Every write can be repeated without a second effect.

mod api;
pub mod github;
pub mod gitlab;
mod reply;
mod retry;

use serde_json::Value;

use crate::base::verdict::Result;
use reply::Reply;

/// A write whose answer was lost may have happened, so each try looks before it writes.
const MAX_TRIES: u32 = 3;

/// A pull or merge request.
pub struct Proposal {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

pub trait Forge {
    /// The comments that start with `marker`, oldest first.
    async fn marked_comments(&self, thread: u64, marker: &str) -> Result<Vec<Value>>;
    /// Only among these: anyone can post a comment with the marker.
    async fn first_of_ours(&self, comments: Vec<Value>) -> Result<Option<Value>>;
    async fn write_comment(&self, thread: u64, existing: Option<u64>, body: &str) -> Result<Reply>;
    /// The address of a request from `branch`, whether it is open, closed or merged.
    async fn find_proposal(&self, branch: &str) -> Result<Option<String>>;
    async fn create_proposal(&self, proposal: &Proposal) -> Result<Reply>;
    fn address(proposal: &Value) -> Option<String>;
}

/// Posts `text` on the thread, or puts it in the place of our earlier comment with this marker.
pub async fn keep_comment(forge: &impl Forge, thread: u64, marker: &str, text: &str) -> Result<()> {
    let body = format!("{marker}\n{text}");
    let mut tries = 1;
    loop {
        let marked = forge.marked_comments(thread, marker).await?;
        let ours = if marked.is_empty() { None } else { forge.first_of_ours(marked).await? };
        let existing = ours.and_then(|comment| comment["id"].as_u64());
        let reply = forge.write_comment(thread, existing, &body).await?;
        let was_deleted = existing.is_some() && reply.status == http::StatusCode::NOT_FOUND;
        let is_unsure = existing.is_none() && reply.status.is_server_error();
        if tries == MAX_TRIES || !(was_deleted || is_unsure) {
            return reply.json().map(drop);
        }
        tokio::time::sleep(retry::backoff(tries)).await;
        tries += 1;
    }
}

/// Gives the request's address, also when another job opened it a moment earlier.
pub async fn propose<F: Forge>(forge: &F, proposal: &Proposal) -> Result<String> {
    let mut tries = 1;
    loop {
        let reply = forge.create_proposal(proposal).await?;
        let is_unsure = reply.status.is_server_error();
        let failure = match reply.json() {
            Ok(created) => return Ok(F::address(&created).unwrap_or_default()),
            Err(failure) => failure,
        };
        if is_unsure {
            tokio::time::sleep(retry::backoff(tries)).await;
        }
        match forge.find_proposal(&proposal.branch).await {
            Ok(Some(address)) => return Ok(address),
            Ok(None) if is_unsure && tries < MAX_TRIES => tries += 1,
            _ => return Err(failure),
        }
    }
}

fn is_marked(comment: &Value, marker: &str) -> bool {
    comment["body"].as_str().is_some_and(|body| body.starts_with(marker))
}
