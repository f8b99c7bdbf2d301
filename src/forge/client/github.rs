//! GitHub's REST API, on github.com or an Enterprise server.

use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::api::{Api, encode};
use super::reply::Reply;
use super::{Forge, Proposal, is_marked};
use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Result, Step};

/// Who the job's own token acts as.
const ACTIONS_BOT: &str = "github-actions[bot]";

pub struct Client {
    api: Api,
    prefix: String,
    repository: String,
}

impl Client {
    pub fn new(env: &Environment, token: Secret) -> Result<Self> {
        let variable = |name| env.get(name).ok_or("it is not set").or_invalid(format!("read {name}"));
        let server = Url::parse(variable("GITHUB_API_URL")?).or_invalid("read GITHUB_API_URL")?;
        Ok(Self {
            api: Api::github(&server, token, env)?,
            prefix: server.path().trim_end_matches('/').to_owned(),
            repository: variable("GITHUB_REPOSITORY")?.to_owned(),
        })
    }

    fn path(&self, rest: &str) -> String {
        format!("{}/repos/{}/{rest}", self.prefix, self.repository)
    }

    /// `admin`, `write`, `read` or `none`: GitHub maps every other role to one of these.
    pub async fn permission(&self, login: &str) -> Result<String> {
        let answer = self.api.get(&self.path(&format!("collaborators/{}/permission", encode(login)))).await?.json()?;
        answer["permission"].as_str().map(str::to_owned).ok_or("it names no permission").or_invalid("read the answer")
    }

    /// An app's token may not ask `/user`, but GraphQL tells it who it is.
    async fn login(&self) -> Result<String> {
        let user = self.api.get(&format!("{}/user", self.prefix)).await?;
        if !user.status.is_client_error() {
            return Ok(user.json()?["login"].as_str().unwrap_or_default().to_owned());
        }
        let graphql = format!("{}/graphql", self.prefix.trim_end_matches("/v3"));
        let viewer = self.api.call(Method::POST, &graphql, Some(&json!({ "query": "{ viewer { login } }" }))).await?;
        let login = viewer.body["data"]["viewer"]["login"].as_str().unwrap_or(ACTIONS_BOT);
        Ok(format!("{}[bot]", login.trim_end_matches("[bot]")))
    }
}

impl Forge for Client {
    async fn marked_comments(&self, thread: u64, marker: &str) -> Result<Vec<Value>> {
        self.api.list(&self.path(&format!("issues/{thread}/comments")), "", |comment| is_marked(comment, marker)).await
    }

    async fn first_of_ours(&self, comments: Vec<Value>) -> Result<Option<Value>> {
        let login = self.login().await?;
        Ok(comments.into_iter().find(|comment| comment["user"]["login"] == login))
    }

    async fn write_comment(&self, thread: u64, existing: Option<u64>, body: &str) -> Result<Reply> {
        let (method, path) = match existing {
            Some(id) => (Method::PATCH, format!("issues/comments/{id}")),
            None => (Method::POST, format!("issues/{thread}/comments")),
        };
        self.api.call(method, &self.path(&path), Some(&json!({ "body": body }))).await
    }

    async fn find_proposal(&self, branch: &str) -> Result<Option<String>> {
        let owner = self.repository.split('/').next().unwrap_or_default();
        let query = format!("state=all&head={}&", encode(&format!("{owner}:{branch}")));
        let found = self.api.list(&self.path("pulls"), &query, |request| request["head"]["ref"] == branch).await?;
        Ok(found.iter().find_map(Self::address))
    }

    async fn create_proposal(&self, proposal: &Proposal) -> Result<Reply> {
        let Proposal { branch, base, title, body, is_draft } = proposal;
        let fields = json!({ "head": branch, "base": base, "title": title, "body": body, "draft": is_draft });
        self.api.call(Method::POST, &self.path("pulls"), Some(&fields)).await
    }

    fn address(proposal: &Value) -> Option<String> {
        proposal["html_url"].as_str().map(str::to_owned)
    }
}
