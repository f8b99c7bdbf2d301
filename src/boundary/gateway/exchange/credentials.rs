//! Which credential a request presents. Nobody else's gets through.

use http::header;
use http::request::Parts;

use super::head::parameters;
use crate::boundary::gateway::credential::{AuthHeader, Credential, is_credential_header};
use crate::boundary::gateway::shared::Shared;
use crate::policy::network::{Host, Refused};

const PARAMETERS: [&str; 7] =
    ["access_token", "private_token", "job_token", "oauth_token", "auth_token", "api_key", "apikey"];

/// The credential whose placeholder the request carries. Any that is neither ours nor the host's own is refused.
pub(super) fn presented<'a>(shared: &'a Shared, host: &Host, head: &Parts) -> Result<Option<&'a Credential>, Refused> {
    let foreign =
        |place: &str| Refused::forbidden(format!("{place} holds a credential that the policy did not provide"));
    let mut presented: Option<&Credential> = None;
    for (name, value) in head.headers.iter().filter(|(name, value)| is_credential_header(name) && !value.is_empty()) {
        let token = AuthHeader::read(value).map(|parsed| parsed.token).unwrap_or_default();
        match shared.setup.credentials.iter().find(|held| held.placeholder == token) {
            Some(held) if presented.is_some_and(|other| other.name != held.name) => {
                return Err(Refused::forbidden("the request carries two different credentials"));
            }
            Some(held) => presented = Some(held),
            None if shared.issued.knows(host, &token) => {}
            None => return Err(foreign(&format!("the {name} header"))),
        }
    }
    let cookies =
        head.headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let mut cookies = cookies.map(<[u8]>::trim_ascii).filter(|cookie| !cookie.is_empty());
    if cookies.any(|cookie| !shared.issued.knows(host, &String::from_utf8_lossy(cookie))) {
        return Err(foreign("the cookie header"));
    }
    let mut parameters = parameters(&head.uri).filter(|(name, _)| PARAMETERS.contains(&name.as_str()));
    match parameters.find(|(_, value)| !value.is_empty() && !shared.issued.knows(host, value)) {
        Some((name, _)) => Err(foreign(&format!("the query's {name}"))),
        None => Ok(presented),
    }
}
