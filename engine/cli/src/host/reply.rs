//! Carries an answer from the thread that makes it to the connection.
//!
//! A short answer goes out whole, so a failure can still become a refusal. A long one streams, and a
//! failure then breaks the connection, so that no client takes a part for the whole.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderName, HeaderValue, header},
    response::{IntoResponse, Response},
};
use brainlake::{Error, Stop};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use super::refusal::Refusal;

const CHUNK: usize = 256 << 10;

enum State {
    Unsent(oneshot::Sender<Response>, HangUp),
    /// `None` marks the end.
    Streaming(mpsc::Sender<Option<Bytes>>),
    Done,
}

/// Whatever of a response is dropped before its end sets the stop.
struct HangUp(Option<Stop>);

impl HangUp {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.iter().for_each(Stop::set);
    }
}

pub(super) struct Reply {
    /// Set when the client hangs up.
    pub gone: Stop,
    pub deadline: Option<Instant>,
    state: State,
    headers: HeaderMap,
    held: Vec<u8>,
    /// How long a client may take over one chunk.
    patience: Duration,
    runtime: Handle,
}

impl Reply {
    pub(super) fn new(patience: Duration) -> (Self, impl Future<Output = Response>) {
        let ((sender, receiver), gone) = (oneshot::channel(), Stop::default());
        let (state, headers) = (State::Unsent(sender, HangUp(Some(gone.clone()))), HeaderMap::new());
        let mut waiting = HangUp(Some(gone.clone()));
        let response = async move {
            let response = receiver.await;
            waiting.disarm();
            response.unwrap_or_else(|_| {
                Refusal::from(Error::internal("a request's thread ended")).into_response()
            })
        };
        (
            Self {
                gone,
                deadline: None,
                state,
                headers,
                held: Vec::new(),
                patience,
                runtime: Handle::current(),
            },
            response,
        )
    }

    pub(super) fn set_header(&mut self, name: HeaderName, value: &str) {
        self.headers.extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    }

    pub(super) fn set_type(&mut self, media_type: &str) {
        self.set_header(header::CONTENT_TYPE, media_type);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        match &self.state {
            State::Unsent(sender, _) => sender.is_closed(),
            State::Streaming(sender) => sender.is_closed(),
            State::Done => true,
        }
    }

    fn send(&mut self, chunk: Option<Bytes>) -> io::Result<()> {
        self.state = match std::mem::replace(&mut self.state, State::Done) {
            State::Unsent(head, hang_up) => {
                let (sender, receiver) = mpsc::channel::<Option<Bytes>>(2);
                let chunks = futures::stream::unfold(Some((receiver, hang_up)), async |open| {
                    let mut open = open?;
                    match open.0.recv().await {
                        Some(chunk) => Some((Ok(chunk?), Some(open))),
                        None => Some((Err(io::Error::other("the answer broke off")), None)),
                    }
                });
                drop(
                    head.send((std::mem::take(&mut self.headers), Body::from_stream(chunks)).into_response()),
                );
                State::Streaming(sender)
            }
            other => other,
        };
        let left = self
            .deadline
            .map_or(self.patience, |deadline| deadline.saturating_duration_since(Instant::now()));
        match &self.state {
            State::Streaming(sender) if self.runtime.block_on(sender.send_timeout(chunk, left)).is_ok() => {
                Ok(())
            }
            _ => {
                self.state = State::Done;
                Err(io::ErrorKind::BrokenPipe.into())
            }
        }
    }

    pub(super) fn finish(&mut self, outcome: Result<(), Refusal>) {
        if matches!(self.state, State::Streaming(_)) && outcome.is_ok() {
            drop(self.push().and_then(|()| self.send(None)));
        }
        if let State::Unsent(head, _) = std::mem::replace(&mut self.state, State::Done) {
            let whole = (std::mem::take(&mut self.headers), Body::from(std::mem::take(&mut self.held)));
            drop(head.send(outcome.map(|()| whole).into_response()));
        }
    }
}

/// Arrow's writers flush by themselves, so only [`Reply::push`] sends a chunk early.
impl Write for Reply {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.held.len() >= CHUNK {
            self.push()?;
        }
        let taken = bytes.len().min(CHUNK);
        self.held.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Reply {
    /// Sends the head, and what has been written so far.
    pub(super) fn push(&mut self) -> io::Result<()> {
        let chunk = std::mem::take(&mut self.held);
        self.send(Some(chunk.into()))
    }
}
