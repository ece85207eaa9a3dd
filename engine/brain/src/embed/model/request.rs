//! One HTTP request, on a thread of its own so that a silent server cannot hold up Ctrl-C.

use std::{
    io::Read,
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    thread,
    time::Duration,
};

use brainlake_sql::{Error, Result};
use brainlake_store::runtime::{self, interrupt};
use ureq::{
    Agent, Body,
    config::RedirectAuthHeaders,
    http::{HeaderMap, Response, StatusCode},
    tls::{RootCerts, TlsConfig},
};

const CHUNK_BYTES: u64 = 1 << 16;

/// What came of asking. The `Result` around it fails only if the call is interrupted.
type Answer<T> = Result<T, ureq::Error>;

pub(super) struct Request {
    pub url: String,
    /// It is not passed on in a redirect to another host.
    pub token: Option<String>,
    /// How long the server may say nothing.
    pub patience: Duration,
    /// Without it, this is a HEAD that follows no redirect.
    pub body: bool,
}

pub(super) struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    chunks: Receiver<Answer<Option<Vec<u8>>>>,
}

fn receive<T>(from: &Receiver<T>) -> Result<T> {
    runtime::check()?;
    let attempt = |slice| match from.recv_timeout(slice) {
        Err(RecvTimeoutError::Timeout) => None,
        outcome => Some(outcome),
    };
    interrupt::wait(attempt)?.map_err(Error::internal)
}

impl Request {
    fn call(self) -> Answer<Response<Body>> {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("brainlake/", env!("CARGO_PKG_VERSION")))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .max_redirects(if self.body { 10 } else { 0 })
            .http_status_as_error(false)
            .timeout_connect(Some(self.patience))
            .timeout_per_read(Some(self.patience));
        let agent = Agent::from(config.build());
        let request = if self.body { agent.get(self.url) } else { agent.head(self.url) };
        match self.token {
            Some(token) => request.header("authorization", format!("Bearer {}", token.trim())).call(),
            None => request.call(),
        }
    }

    /// The thread ends by itself once nobody is listening.
    pub(super) fn send(self) -> Result<Answer<Reply>> {
        let ((reply, replies), (chunk, chunks)) = (sync_channel(1), sync_channel(16));
        let run = move || {
            let (head, body) = match self.call() {
                Ok(response) => response.into_parts(),
                Err(cause) => return drop(reply.send(Err(cause))),
            };
            drop(reply.send(Ok(Reply { status: head.status, headers: head.headers, chunks })));
            let mut body = body.into_reader();
            loop {
                let mut bytes = Vec::new();
                let read = (&mut body).take(CHUNK_BYTES).read_to_end(&mut bytes);
                let more = matches!(read, Ok(1..));
                if chunk.send(read.map(|_| more.then_some(bytes)).map_err(Into::into)).is_err() || !more {
                    break;
                }
            }
        };
        thread::Builder::new().name("brainlake-hub".into()).spawn(run).map_err(Error::internal)?;
        receive(&replies)
    }
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The next part of the body, or none at its end.
    pub(super) fn more(&self) -> Result<Answer<Option<Vec<u8>>>> {
        receive(&self.chunks)
    }
}
