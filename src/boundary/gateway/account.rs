//! Where the model is, and the key that stays outside the jail.

use std::net::SocketAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderName, HeaderValue, header};
use url::Url;

use super::credential::is_credential_header;
use crate::base::host::Environment;
use crate::base::secrets::{Mask, Secret};
use crate::base::verdict::{Failure, Result};
use crate::policy::network::{Host, Refused};
use crate::trust::{ANTHROPIC_API_KEY as API_KEY, CLAUDE_CODE_OAUTH_TOKEN as OAUTH_TOKEN};

const VENDOR: &str = "api.anthropic.com";

#[derive(Clone)]
pub struct ModelUpstream {
    pub(super) host: Host,
    pub(super) port: u16,
    /// With any path prefix, and no trailing slash.
    base: String,
    variable: &'static str,
    key: Secret,
    pub(super) mask: Option<Arc<Mask>>,
}

impl ModelUpstream {
    pub fn from_env(env: &Environment) -> Result<Self> {
        let set = |name: &'static str| Some((name, env.get(name)?.trim())).filter(|(_, key)| !key.is_empty());
        let (variable, key) = set(API_KEY).or_else(|| set(OAUTH_TOKEN)).ok_or_else(|| {
            Failure::invalid(format!("neither {API_KEY} nor {OAUTH_TOKEN} is set"))
                .with_fix("pass one to this step from your CI's secrets; `cordon dry-run` needs none")
        })?;
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::invalid(format!("{variable} holds white space or a character that no key has"))
                .with_fix("store the key again, on one line"));
        }
        let base =
            env.get("ANTHROPIC_BASE_URL").map_or_else(|| format!("https://{VENDOR}"), |base| base.trim().to_owned());
        let (url, host, port) = parse_base(&base).map_err(|cause| {
            Failure::invalid(format!("ANTHROPIC_BASE_URL {cause}"))
                .with_fix("set it to an https URL such as https://llm.example.com, or unset it")
        })?;
        let key = Secret::new(key);
        Ok(Self {
            host,
            port,
            base: url.as_str().trim_end_matches('/').to_owned(),
            variable,
            mask: Mask::new(&key),
            key,
        })
    }

    /// A scripted model on loopback, which takes any key.
    pub fn scripted(address: SocketAddr) -> Self {
        Self {
            host: address.ip().into(),
            port: address.port(),
            base: format!("http://{address}"),
            variable: API_KEY,
            key: Secret::new("scripted-model-key"),
            mask: None,
        }
    }

    pub(super) fn variable(&self) -> &'static str {
        self.variable
    }

    /// The vendor's host counts too when the model is elsewhere, since any account can store data there.
    pub(super) fn is_at(&self, host: &Host) -> bool {
        host.as_str() == VENDOR || (*host == self.host && !host.is_loopback())
    }

    /// Points a request at the model, and puts the real key where the placeholder was.
    pub(super) fn address(&self, head: &mut Parts) -> std::result::Result<(), Refused> {
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        head.uri =
            format!("{}{target}", self.base).try_into().map_err(|_| Refused::forbidden("the URL is not valid"))?;
        let offered: Vec<HeaderName> = head.headers.keys().filter(|name| is_credential_header(name)).cloned().collect();
        for name in offered {
            head.headers.remove(name);
        }
        let (name, value) = match self.variable {
            OAUTH_TOKEN => (header::AUTHORIZATION, format!("Bearer {}", self.key.expose())),
            _ => (HeaderName::from_static("x-api-key"), self.key.expose().to_owned()),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| Refused::forbidden("the model's key is not valid"))?;
        value.set_sensitive(true);
        head.headers.insert(name, value);
        Ok(())
    }
}

/// The errors do not quote the URL, which may hold a password.
fn parse_base(base: &str) -> std::result::Result<(Url, Host, u16), String> {
    let url = Url::parse(base).map_err(|error| format!("is not a URL: {error}"))?;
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
    Ok((url, host, port))
}
