//! A host on loopback that speaks HTTP/1, HTTP/2 and TLS on one port, and records what reaches it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::RUNTIME;

/// An address that the site's certificate also names. Only the mock parent proxy knows the way there.
pub const BEHIND_THE_PROXY: &str = "192.0.2.10";

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub host: String,
    /// The path and the query.
    pub target: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// False if the body broke off.
    pub complete: bool,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub type Answer = Response<Vec<u8>>;

pub fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Answer {
    let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, *value));
    response.status(status).body(body.into()).unwrap()
}

struct State {
    handle: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    tls: TlsAcceptor,
}

pub struct Site {
    pub address: SocketAddr,
    pub ca_pem: String,
    state: Arc<State>,
}

impl Site {
    /// Answers "ok" to everything.
    pub fn plain() -> Self {
        Self::new(|_| answer(200, &[], "ok\n"))
    }

    pub fn new(handle: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(handle, false)
    }

    /// With one certificate that is its own CA, as `openssl req -x509` makes.
    pub fn self_signed() -> Self {
        Self::start(|_| answer(200, &[], "ok\n"), true)
    }

    fn start(handle: impl Fn(&Seen) -> Answer + Send + Sync + 'static, self_signed: bool) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let (ca_pem, tls) = identity(self_signed);
        let state = Arc::new(State { handle: Box::new(handle), seen: Mutex::default(), tls });
        let serving = Arc::clone(&state);
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(Arc::clone(&serving), stream));
            }
        });
        Self { address, ca_pem, state }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    /// Each request as `METHOD host/target`.
    pub fn lines(&self) -> Vec<String> {
        self.seen().iter().map(|seen| format!("{} {}{}", seen.method, seen.host, seen.target)).collect()
    }
}

fn identity(self_signed: bool) -> (String, TlsAcceptor) {
    let named =
        || CertificateParams::new(["*.example.com", "api.anthropic.com", BEHIND_THE_PROXY].map(String::from)).unwrap();
    let mut ca = named();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "The site's own CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let (leaf, key) = match self_signed {
        true => (ca.der().clone(), ca.key().serialize_der()),
        false => (named().signed_by(&key, &ca).unwrap().into(), key.serialize_der()),
    };
    #[allow(deprecated, reason = "it picks ring, the only provider that is built")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let mut config = config.with_single_cert(vec![leaf], PrivatePkcs8KeyDer::from(key).into()).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (ca.pem(), Arc::new(config).into())
}

async fn serve(state: Arc<State>, stream: TcpStream) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let service = hyper::service::service_fn(|request| record(Arc::clone(&state), request));
    let http = auto::Builder::new(TokioExecutor::new());
    let mut first = [0];
    stream.peek(&mut first).await?;
    match first {
        [0x16] => http.serve_connection(TokioIo::new(state.tls.accept(stream).await?), service).await,
        _ => http.serve_connection(TokioIo::new(stream), service).await,
    }
}

/// Records as the request arrives, so that one which breaks off is on the record too.
async fn record(state: Arc<State>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, mut body) = request.into_parts();
    let host = head.uri.host().or(head.headers.get("host").map(|host| host.to_str().unwrap())).unwrap().to_owned();
    let (method, target) = (head.method.to_string(), head.uri.path_and_query().unwrap().to_string());
    let seen =
        Seen { method, host, target, version: head.version, headers: head.headers, body: Vec::new(), complete: false };
    let index = {
        let mut all = state.seen.lock().unwrap();
        all.push(seen);
        all.len() - 1
    };
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return Ok(Response::default()) };
        state.seen.lock().unwrap()[index].body.extend(frame.into_data().unwrap_or_default());
    }
    state.seen.lock().unwrap()[index].complete = true;
    let seen = state.seen.lock().unwrap()[index].clone();
    let mut answer = (state.handle)(&seen);
    // hyper leaves this to its caller on HTTP/2.
    if seen.method == "HEAD" {
        let length = std::mem::take(answer.body_mut()).len();
        answer.headers_mut().insert("content-length", length.into());
    }
    Ok(answer.map(|body| Full::new(body.into())))
}
