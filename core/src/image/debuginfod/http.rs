//! Downloads, within the limits that debuginfod-client-config(7) lets the environment set.

use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::Failure;

const TIMEOUT_SECONDS: u64 = 90;

pub struct Client {
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
    max_bytes: u64,
}

/// A file that a server has begun to send.
pub struct Body(ureq::BodyReader<'static>);

impl Client {
    pub fn from_environment() -> Self {
        let seconds = |name, default| limit(name, default).map(Duration::from_secs);
        let patience = seconds("DEBUGINFOD_TIMEOUT", TIMEOUT_SECONDS);
        // The system's authorities, since a company's server is often signed by its own.
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(roots.collect())))
            .unversioned_rustls_crypto_provider(cryptography.into());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("auxtrace/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_recv_response(patience)
            .timeout_per_read(patience)
            .timeout_global(seconds("DEBUGINFOD_MAXTIME", 0));
        let file = env::var_os("DEBUGINFOD_HEADERS_FILE");
        let headers = file.and_then(|it| fs::read_to_string(it).ok()).unwrap_or_default();
        let headers = headers.lines().filter_map(|line| line.split_once(':'));
        Self {
            agent: config.build().into(),
            headers: headers.map(|(name, it)| (name.trim().into(), it.trim().into())).collect(),
            max_bytes: limit("DEBUGINFOD_MAXSIZE", 0).unwrap_or(u64::MAX),
        }
    }

    pub(super) fn get(&self, url: &str) -> Result<Body, Failure> {
        let request = self.agent.get(url);
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let body = request.call()?.into_body();
        if body.content_length().is_some_and(|bytes| bytes > self.max_bytes) {
            return Err(ureq::Error::BodyExceedsLimit(self.max_bytes).into());
        }
        // ureq refuses a body that reaches its limit.
        Ok(Body(body.into_with_config().limit(self.max_bytes.saturating_add(1)).reader()))
    }
}

impl Body {
    pub(super) fn copy_to(mut self, file: &mut File) -> Result<(), Failure> {
        io::copy(&mut self.0, file).map(drop).map_err(|error| ureq::Error::from(error).into())
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::{BodyExceedsLimit, Io, StatusCode, Timeout};
        match error {
            StatusCode(404) => Self::Absent,
            BodyExceedsLimit(_) => Self::File("it is larger than DEBUGINFOD_MAXSIZE".into()),
            Timeout(ureq::Timeout::Global) => {
                Self::File("it takes longer than DEBUGINFOD_MAXTIME".into())
            }
            Timeout(_) => Self::Server("it was silent for longer than DEBUGINFOD_TIMEOUT".into()),
            Io(error) => Self::Server(error.to_string()),
            error => Self::Server(error.to_string()),
        }
    }
}

/// Zero or less means that there is none.
fn limit(name: &str, default: u64) -> Option<u64> {
    let given = env::var(name).ok().and_then(|it| it.trim().parse::<i64>().ok());
    given.map_or(Some(default), |it| it.try_into().ok()).filter(|&it| it != 0)
}
