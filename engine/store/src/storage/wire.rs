//! One attempt at a request to a bucket, beneath object_store's retries.
//!
//! Left to itself, object_store gives a whole request one time limit however large it is, does not
//! send a listing again if its body breaks off, gives up on replies that S3 says to retry, and
//! reports only its last attempt.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{
    ClientConfigKey, ClientOptions, PutPayload,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
        ReqwestConnector,
    },
};

/// An upload's progress cannot be seen, so it gets the time limit again for each so many bytes.
const UPLOAD_STEP: usize = 4 << 20;
/// How many times the limit a store gets for copying a file, or for joining its parts.
const SLOW_WORK: u32 = 10;
/// The codes of a 400 that only say that the upload was disturbed.
const DISTURBED: [&str; 3] = ["RequestTimeout", "IncompleteBody", "BadDigest"];

/// Goes with a request, and is set if any attempt at it may yet take effect.
#[derive(Clone, Debug, Default)]
pub(super) struct Doubt(Arc<AtomicBool>);

impl Doubt {
    pub(super) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let timeout = options.get_config_value(&ClientConfigKey::Timeout);
        let silence = timeout.map_or(Ok(Duration::from_secs(30)), |text| humantime::parse_duration(&text));
        let silence = silence.map_err(|cause| object_store::Error::Generic {
            store: "S3",
            source: format!("timeout is not a length of time ({cause})").into(),
        })?;
        let client = ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(Wire { client, silence }))
    }
}

#[derive(Debug)]
struct Wire {
    client: HttpClient,
    /// How long the store may say nothing.
    silence: Duration,
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, HttpError>>,
) -> Result<T, HttpError> {
    let timed_out = |_| HttpError::new(HttpErrorKind::Timeout, io::Error::from(io::ErrorKind::TimedOut));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

impl Wire {
    /// Reads the whole reply, as all callers do, so that a body which breaks off fails the attempt.
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let has = |header: &str| request.headers().contains_key(header);
        let joins = request.method() == "POST"
            && request.uri().query().is_some_and(|query| query.contains("uploadId"));
        let steps = if joins || has("x-amz-copy-source") { SLOW_WORK } else { 1 };
        let silence = self.silence.saturating_mul(steps);
        let sending = self.silence.saturating_mul((request.body().content_length() / UPLOAD_STEP) as u32);
        let is_conditional = has("if-none-match");
        let reply = within(silence.saturating_add(sending), self.client.execute(request)).await?;
        let (mut head, body) = reply.into_parts();
        let (mut stream, mut pieces) = (body.bytes_stream(), Vec::new());
        let broke = |cause| HttpError::new(HttpErrorKind::Interrupted, cause);
        while let Some(piece) = within(silence, stream.try_next()).await.map_err(broke)? {
            pieces.push(piece);
        }
        let body = Bytes::from(PutPayload::from_iter(pieces));
        let is_passing = match head.status.as_u16() {
            400 => code(&String::from_utf8_lossy(&body)).is_some_and(|code| DISTURBED.contains(&code)),
            // Another request on the key was under way. object_store would say that the file exists.
            409 => !is_conditional,
            _ => false,
        };
        if is_passing {
            head.status = 408.try_into().unwrap_or(head.status);
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

#[async_trait]
impl HttpService for Wire {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let doubt = request.extensions().get::<Doubt>().cloned();
        let outcome = self.exchange(request).await;
        let is_unclear = match &outcome {
            Ok(reply) => matches!(reply.status().as_u16(), 502 | 504),
            Err(cause) => !matches!(cause.kind(), HttpErrorKind::Connect | HttpErrorKind::InvalidRequest),
        };
        doubt.filter(|_| is_unclear).into_iter().for_each(|doubt| doubt.0.store(true, Relaxed));
        outcome
    }
}

/// The code in the body of an error.
pub(super) fn code(body: &str) -> Option<&str> {
    Some(body.split_once("<Code>")?.1.split_once("</Code>")?.0)
}
