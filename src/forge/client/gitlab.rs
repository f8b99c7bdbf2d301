//! GitLab's REST API, on gitlab.com or a self-managed server.

use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::api::{Api, encode};
use super::reply::Reply;
use super::{Forge, Proposal, is_marked};
use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Result, Step};

pub struct Client {
    api: Api,
    prefix: String,
    project: String,
}

impl Client {
    /// `project` is the variable that holds the project's number.
    pub fn new(env: &Environment, token: Secret, project: &str) -> Result<Self> {
        let variable = |name| env.get(name).ok_or("it is not set").or_invalid(format!("read {name}"));
        let server = Url::parse(variable("CI_API_V4_URL")?).or_invalid("read CI_API_V4_URL")?;
        let prefix = server.path().trim_end_matches('/').to_owned();
        Ok(Self { api: Api::gitlab(&server, token, env)?, prefix, project: encode(variable(project)?) })
    }

    fn requests(&self) -> String {
        format!("{}/projects/{}/merge_requests", self.prefix, self.project)
    }
}

impl Forge for Client {
    async fn marked_comments(&self, thread: u64, marker: &str) -> Result<Vec<Value>> {
        let notes = format!("{}/{thread}/notes", self.requests());
        self.api.list(&notes, "sort=asc&", |note| note["system"] != true && is_marked(note, marker)).await
    }

    async fn first_of_ours(&self, comments: Vec<Value>) -> Result<Option<Value>> {
        let user = self.api.get(&format!("{}/user", self.prefix)).await?.json()?;
        Ok(comments.into_iter().find(|note| user["id"].is_u64() && note["author"]["id"] == user["id"]))
    }

    async fn write_comment(&self, thread: u64, existing: Option<u64>, body: &str) -> Result<Reply> {
        let notes = format!("{}/{thread}/notes", self.requests());
        let (method, path) =
            existing.map_or_else(|| (Method::POST, notes.clone()), |id| (Method::PUT, format!("{notes}/{id}")));
        self.api.call(method, &path, Some(&json!({ "body": body }))).await
    }

    async fn find_proposal(&self, branch: &str) -> Result<Option<String>> {
        // Anyone can give a fork's branch the same name.
        let is_ours = |request: &Value| {
            request["source_branch"] == branch && request["source_project_id"] == request["target_project_id"]
        };
        let query = format!("state=all&source_branch={}&", encode(branch));
        Ok(self.api.list(&self.requests(), &query, is_ours).await?.iter().find_map(Self::address))
    }

    async fn create_proposal(&self, proposal: &Proposal) -> Result<Reply> {
        let fields = json!({
            "source_branch": proposal.branch,
            "target_branch": proposal.base,
            "title": format!("{}{}", if proposal.is_draft { "Draft: " } else { "" }, proposal.title),
            "description": proposal.body,
            "remove_source_branch": true,
        });
        self.api.call(Method::POST, &self.requests(), Some(&fields)).await
    }

    fn address(proposal: &Value) -> Option<String> {
        proposal["web_url"].as_str().map(str::to_owned)
    }
}
