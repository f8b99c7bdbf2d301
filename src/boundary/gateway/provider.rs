//! What a model provider fills in: the dialect of its API, and the signing of a request.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode, Uri};
use url::Url;

use super::tasks::locked;
use crate::base::secrets::{Mask, Secret, Secrets};
use crate::base::verdict;
use crate::policy::Agent;
use crate::policy::network::Host;

/// One model API: which of its requests are inference, and where they go. Each `Err` is a reason for a refusal.
///
/// For every dialect alike, the gateway checks the placeholder, searches for secrets and counts requests.
pub trait Dialect: Send + Sync {
    fn base_url(&self) -> &BaseUrl;

    /// Whether the vendor serves its API at this host. No rule reaches one, since any account can store data there.
    fn is_vendor_host(&self, host: &Host) -> bool;

    /// The variables that point an agent at `endpoint`, with `placeholder` as its key.
    fn variables(&self, endpoint: &str, placeholder: &str) -> Vec<(String, String)>;

    /// Checks the method, path, query and headers.
    fn check_head(&self, head: &Parts) -> Result<Inference, String>;

    /// Checks that the body has the provider fetch, run and store nothing but what `agent` allows.
    /// It gets the head too, because a path may have a body format of its own.
    fn check_body(&self, head: &Parts, body: &[u8], agent: &Agent) -> Result<(), String>;

    /// An error of the gateway's, in the shape that this API's clients understand.
    fn error(&self, status: StatusCode, message: &str) -> Response<Bytes>;
}

/// A request whose head has passed.
pub struct Inference {
    /// Where it is sent.
    pub url: Uri,
    /// False for a call that the agent makes with no key at all. A key that is not the run's is refused either way.
    pub needs_placeholder: bool,
}

/// One way to prove to the provider who is asking. It runs outside the jail, for several requests at once.
pub trait Signer: Send + Sync {
    /// The secrets that it holds from the start. The run already searches for them; answers are masked for them too.
    fn initial_secrets(&self) -> Vec<Secret>;

    /// The headers to set on the request. A secret that it obtains goes to `secrets` before it is used or quoted.
    fn sign<'a>(&'a self, request: Unsigned<'a>, secrets: &'a SignerSecrets) -> Signing<'a>;
}

pub type Signing<'a> = Pin<Box<dyn Future<Output = verdict::Result<HeaderMap>> + Send + 'a>>;

/// A request exactly as it will be sent, without the placeholder. `Host` is the URL's.
#[allow(dead_code, reason = "a static key is the same for every request")]
pub struct Unsigned<'a> {
    pub method: &'a Method,
    pub url: &'a Uri,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// The secrets that a signer has used in this run.
pub struct SignerSecrets {
    of_the_run: Arc<Secrets>,
    masks: Mutex<Vec<(Secret, Option<Arc<Mask>>)>>,
}

impl SignerSecrets {
    pub(super) fn new(of_the_run: Arc<Secrets>, model: Option<&ModelUpstream>) -> Self {
        let initial = model.iter().flat_map(|model| model.signer.initial_secrets());
        Self { of_the_run, masks: Mutex::new(initial.map(|secret| (secret.clone(), Mask::new(&secret))).collect()) }
    }

    /// From now on the secret is searched for, redacted, and masked in the model's answers. A repeat does nothing.
    #[cfg_attr(not(test), allow(dead_code, reason = "a static key mints nothing"))]
    pub fn register(&self, label: &str, secret: &Secret) -> verdict::Result<()> {
        let mut masks = locked(&self.masks);
        if masks.iter().all(|(known, _)| known != secret) {
            self.of_the_run.add(label, secret.clone())?;
            masks.push((secret.clone(), Mask::new(secret)));
        }
        Ok(())
    }

    pub(super) fn masks(&self) -> Vec<Arc<Mask>> {
        locked(&self.masks).iter().filter_map(|(_, mask)| mask.clone()).collect()
    }
}

/// The provider behind the model endpoint.
#[derive(Clone)]
pub struct ModelUpstream {
    pub(super) dialect: Arc<dyn Dialect>,
    pub(super) signer: Arc<dyn Signer>,
}

impl ModelUpstream {
    pub(crate) fn new(dialect: impl Dialect + 'static, signer: impl Signer + 'static) -> Self {
        Self { dialect: Arc::new(dialect), signer: Arc::new(signer) }
    }

    pub(super) fn is_at(&self, host: &Host) -> bool {
        self.dialect.is_vendor_host(host) || (*host == self.dialect.base_url().host && !host.is_loopback())
    }
}

/// A URL to which a key may be sent: https, or plain HTTP on loopback.
pub struct BaseUrl {
    pub(super) host: Host,
    pub(super) port: u16,
    /// With any path prefix, and no trailing slash.
    text: String,
}

impl BaseUrl {
    /// The errors do not quote the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("is not a URL: {error}"))?;
        let (Some(Ok(host)), Some(port), "http" | "https") =
            (url.host_str().map(str::parse::<Host>), url.port_or_known_default(), url.scheme())
        else {
            return Err("is not an http or https URL".to_owned());
        };
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err("has a user, a password, a query or a fragment".to_owned());
        }
        if url.scheme() == "http" && !host.is_loopback() {
            return Err(format!("would send the key to {host} in plain HTTP, which is allowed only to loopback"));
        }
        Ok(Self { host, port, text: url.as_str().trim_end_matches('/').to_owned() })
    }

    /// For a server of Cordon's own, on loopback.
    pub fn local(address: std::net::SocketAddr) -> Self {
        Self { host: address.ip().into(), port: address.port(), text: format!("http://{address}") }
    }

    /// The path and query of `target`, below this URL.
    pub fn join(&self, target: &Uri) -> Result<Uri, String> {
        let target = target.path_and_query().map_or("", |target| target.as_str());
        format!("{}{target}", self.text).try_into().map_err(|_| "the URL is not valid".to_owned())
    }
}
