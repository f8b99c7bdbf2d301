//! A key that the job holds in a variable, sent as it is with every request.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Failure, Result, Step};
use crate::boundary::gateway::{Signer, SignerSecrets, Signing, Unsigned};

/// Where in a request the key goes.
#[derive(Clone, Copy)]
pub enum KeyHeader {
    Bearer,
    /// The whole value of this header, whose name is in lower case.
    Named(&'static str),
}

pub struct StaticKey {
    key: Secret,
    header: KeyHeader,
}

impl StaticKey {
    pub fn new(key: Secret, header: KeyHeader) -> Self {
        Self { key, header }
    }

    /// `None` if the variable is unset or blank.
    pub fn from_env(env: &Environment, variable: &str, header: KeyHeader) -> Result<Option<Self>> {
        let Some(key) = env.get(variable).map(str::trim).filter(|key| !key.is_empty()) else { return Ok(None) };
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::invalid(format!("{variable} holds white space or a character that no key has"))
                .with_fix("store the key again, on one line"));
        }
        Ok(Some(Self::new(Secret::new(key), header)))
    }
}

impl Signer for StaticKey {
    fn initial_secrets(&self) -> Vec<Secret> {
        vec![self.key.clone()]
    }

    fn sign<'a>(&'a self, _: Unsigned<'a>, _: &'a SignerSecrets) -> Signing<'a> {
        let (name, value) = match self.header {
            KeyHeader::Bearer => ("authorization", format!("Bearer {}", self.key.expose())),
            KeyHeader::Named(name) => (name, self.key.expose().to_owned()),
        };
        let value = HeaderValue::try_from(value).or_invalid("put the model's key in a header");
        Box::pin(async move { Ok(HeaderMap::from_iter([(HeaderName::from_static(name), value?)])) })
    }
}
