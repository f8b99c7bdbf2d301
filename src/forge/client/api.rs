//! JSON over HTTP for both forges: proxies, private CAs, retries and paging.

use std::error::Error;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use octocrab::Octocrab;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use super::reply::Reply;
use super::retry::{self, MAX_WAIT};
use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Failure, Result, Step};
use crate::trust::RootsFor;

const MAX_TRIES: u32 = 4;
const MAX_PAGES: usize = 100;
const MAX_REPLY_BYTES: usize = 128 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

type AnyError = Box<dyn Error + Send + Sync>;

pub struct Api {
    transport: Transport,
    token: Secret,
}

enum Transport {
    Github(Box<Octocrab>),
    Gitlab { client: reqwest::Client, origin: String },
}

impl Api {
    /// Paths count from the server's root, since GitHub Enterprise has its two APIs under different prefixes.
    pub fn github(server: &Url, token: Secret, env: &Environment) -> Result<Self> {
        let builder = Octocrab::builder().personal_token(header_safe(&token)?.to_owned());
        let builder = builder.base_uri(server.origin().ascii_serialization()).or_invalid("use GITHUB_API_URL")?;
        let crab = builder.build_with_reqwest(client(env)?).or_invalid("prepare the client for GitHub")?;
        Ok(Self { transport: Transport::Github(crab.into()), token })
    }

    pub fn gitlab(server: &Url, token: Secret, env: &Environment) -> Result<Self> {
        header_safe(&token)?;
        Ok(Self {
            transport: Transport::Gitlab { client: client(env)?, origin: server.origin().ascii_serialization() },
            token,
        })
    }

    /// An error status is a reply too. So is a lost answer, which comes back as 502.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let request = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let mut tries = 1;
        loop {
            let (status, headers, bytes) = self.send(method.clone(), path, body).await.unwrap_or_else(lost_answer);
            tracing::debug!(request, %status, tries, "called the forge");
            let text = String::from_utf8_lossy(&bytes).replace(self.token.expose().trim(), "[redacted]");
            let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
            let reply = Reply { request: request.clone(), status, headers, body };
            match retry::wait_before_retry(&method, &reply, tries, SystemTime::now()) {
                Some(wait) if wait > MAX_WAIT => {
                    let reason = format!("{request} is rate-limited for another {} s", wait.as_secs());
                    return Err(Failure::invalid(reason).with_fix("run the job again after that"));
                }
                Some(wait) if tries < MAX_TRIES => tokio::time::sleep(wait).await,
                _ => return Ok(reply),
            }
            tries += 1;
        }
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        self.call(Method::GET, path, None).await
    }

    /// The wanted items of every page.
    pub async fn list(&self, path: &str, query: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let (mut query, mut found) = (format!("{query}per_page=100"), Vec::new());
        for _ in 0..MAX_PAGES {
            let reply = self.get(&format!("{path}?{query}")).await?;
            let next = next_query(&reply.headers, &query);
            let Value::Array(items) = reply.json()? else {
                return Err(Failure::invalid(format!("GET {path} did not answer with a list")));
            };
            found.extend(items.into_iter().filter(&is_wanted));
            let Some(next) = next else { return Ok(found) };
            query = next;
        }
        Err(Failure::invalid(format!("GET {path} has more than {MAX_PAGES} pages")))
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Answer {
        match &self.transport {
            Transport::Github(crab) => {
                let request = http::Request::builder().method(method).uri(path);
                let request = request.header(http::header::ACCEPT, "application/vnd.github+json");
                collect(crab.execute(crab.build_request(request, body)?).await?).await
            }
            Transport::Gitlab { client, origin } => {
                let mut token = HeaderValue::from_str(self.token.expose().trim())?;
                token.set_sensitive(true);
                let mut request = client.request(method, format!("{origin}{path}")).header("private-token", token);
                if let Some(body) = body {
                    request = request.json(body);
                }
                collect(http::Response::<reqwest::Body>::from(request.send().await?)).await
            }
        }
    }
}

type Answer = std::result::Result<(StatusCode, HeaderMap, Bytes), AnyError>;

async fn collect<B: hyper::body::Body<Error: Into<AnyError>>>(response: http::Response<B>) -> Answer {
    let (head, body) = response.into_parts();
    Ok((head.status, head.headers, Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes()))
}

fn lost_answer(error: AnyError) -> (StatusCode, HeaderMap, Bytes) {
    let root = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source()).last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    (StatusCode::BAD_GATEWAY, HeaderMap::new(), serde_json::json!({ "no_answer": cause }).to_string().into())
}

/// Takes only the query of the next page's address, so that no reply can send the token elsewhere.
fn next_query(headers: &HeaderMap, current: &str) -> Option<String> {
    let header = |name: &str| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
    if let Some(page) = header("x-next-page") {
        return Some(format!("{}&page={}", current.split("&page=").next().unwrap_or(current), encode(page)));
    }
    let next = header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(Url::parse(next.split_once('>')?.0).ok()?.query()?.to_owned())
}

/// For one segment of a path, or one value of a query.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn header_safe(token: &Secret) -> Result<&str> {
    let token = token.expose().trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(
            Failure::invalid("the forge's token holds spaces or other odd characters").with_fix("store it again")
        );
    }
    Ok(token)
}

/// Takes its proxy from the usual variables. It follows no redirect, since that could carry the token away.
fn client(env: &Environment) -> Result<reqwest::Client> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for file in RootsFor::Forge.files(env) {
        roots.add_parsable_certificates(rustls_native_certs::load_certs_from_paths(Some(&file), None).certs);
    }
    #[allow(deprecated, reason = "the same provider as the gateway's")]
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().or_invalid("prepare TLS")?.with_root_certificates(roots);
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("cordon/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_TIMEOUT)
        .build()
        .or_invalid("prepare the client for the forge")
}
