//! The bounds on work: how many requests run and wait, how large they are, and how long a read takes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, HttpBody},
    response::Response,
};
use brainlake::{Error, ErrorKind, Result, Stop};
use futures::{StreamExt, future::poll_fn};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::AbortHandle,
    time::timeout,
};

use super::{
    refusal::{Refusal, busy},
    reply::Reply,
};

/// A body of the largest size counts as so many requests more, which bounds the memory of them all.
const WEIGHT_OF_LARGEST: usize = 16;
/// How long the rest of a refused body is taken in, so that its sender gets to read the refusal.
const DRAINING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub body: usize,
    pub time: Duration,
    pub requests: usize,
    pub waiting: usize,
    pub feeds: usize,
}

pub(super) struct Work {
    pub bounds: Bounds,
    running: Arc<Semaphore>,
    waiting: Semaphore,
    feeds: Arc<Semaphore>,
}

/// A request that has its turn, on a thread of its own.
pub(super) struct Job {
    pub reply: Reply,
    turn: OwnedSemaphorePermit,
    /// Set when its time is up.
    late: Stop,
    timer: AbortHandle,
    began: Instant,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

async fn next_bytes(body: &mut Body) -> Option<Result<axum::body::Bytes, axum::Error>> {
    let frame = poll_fn(|context| std::pin::Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

pub(super) async fn drain(body: Body) {
    let rest = body.into_data_stream().take_while(|piece| std::future::ready(piece.is_ok()));
    drop(timeout(DRAINING, rest.count()).await);
}

impl Work {
    pub(super) fn new(bounds: Bounds) -> Self {
        let [running, feeds] = [bounds.requests, bounds.feeds].map(|count| Arc::new(Semaphore::new(count)));
        Self { bounds, running, waiting: Semaphore::new(bounds.waiting), feeds }
    }

    /// How many turns are taken, how many requests wait, and how many feeds are open.
    pub(super) fn load(&self) -> [usize; 3] {
        let Bounds { requests, waiting, feeds, .. } = self.bounds;
        [(requests, &*self.running), (waiting, &self.waiting), (feeds, &*self.feeds)]
            .map(|(all, places)| all - places.available_permits())
    }

    /// Waits for a request's turn, and only then takes in its body.
    pub(super) async fn admit(&self, body: &mut Body) -> Result<(OwnedSemaphorePermit, Vec<u8>)> {
        let (Bounds { body: most, time, requests, .. }, length) = (self.bounds, body.size_hint());
        let too_large = |size: usize| {
            let message = format!("the body has {size} bytes or more, and the limit is {most}");
            let error =
                Error::new(ErrorKind::LimitExceeded, message, "send it in parts, or raise --max-body");
            error.with("limit", most as i64).with("actual", size as i64)
        };
        let size = match length.exact().map_or(most, |size| size as usize) {
            size if size > most => return Err(too_large(size)),
            size => size,
        };
        let weight = (1 + size.saturating_mul(WEIGHT_OF_LARGEST) / most).min(requests) as u32;
        let turn = match Arc::clone(&self.running).try_acquire_many_owned(weight) {
            Ok(turn) => turn,
            Err(_) => {
                let _place = self.waiting.try_acquire().map_err(|_| busy("too many requests are waiting"))?;
                let turn = timeout(time, Arc::clone(&self.running).acquire_many_owned(weight)).await;
                turn.map_err(|_| busy("the request waited too long for its turn"))?
                    .map_err(Error::internal)?
            }
        };
        let read = async {
            let mut bytes = Vec::with_capacity(length.lower() as usize);
            while let Some(piece) = next_bytes(body).await {
                let piece = piece.map_err(|cause| {
                    Error::argument(format!("the body broke off: {cause}"), "send it again")
                })?;
                if bytes.len() + piece.len() > most {
                    return Err(too_large(bytes.len() + piece.len()));
                }
                bytes.extend_from_slice(&piece);
            }
            Ok(bytes)
        };
        let slow = |_| Error::argument(format!("the body did not arrive within {time:?}"), "send it again");
        Ok((turn, timeout(time.max(DRAINING), read).await.map_err(slow)??))
    }

    /// Runs `work` on a thread, and gives its response as soon as that has a head.
    pub(super) async fn run(
        &self,
        turn: OwnedSemaphorePermit,
        work: impl FnOnce(&mut Job) -> Result<(), Refusal> + Send + 'static,
    ) -> Response {
        let ((reply, response), late, time) =
            (Reply::new(self.bounds.time), Stop::default(), self.bounds.time);
        let (began, alarm) = (Instant::now(), late.clone());
        let timer = tokio::spawn(async move {
            tokio::time::sleep(time).await;
            alarm.set();
        });
        let mut job = Job { reply, turn, late, timer: timer.abort_handle(), began };
        tokio::task::spawn_blocking(move || {
            let outcome = work(&mut job);
            job.reply.finish(outcome);
        });
        response.await
    }

    /// Gives a job's turn back, in exchange for a place among the feeds.
    pub(super) fn make_feed(&self, job: &mut Job) -> Result<()> {
        job.turn =
            Arc::clone(&self.feeds).try_acquire_owned().map_err(|_| busy("too many feeds are open"))?;
        Ok(())
    }

    /// Runs a read, which stops when its client hangs up or its time is up.
    pub(super) fn timed(&self, job: &mut Job, read: impl FnOnce(&mut Reply) -> Result<()>) -> Result<()> {
        let (time, gone) = (self.bounds.time, job.reply.gone.clone());
        job.reply.deadline = Some(job.began + time);
        job.late.govern(|| gone.govern(|| read(&mut job.reply))).map_err(|error| match error.kind() {
            ErrorKind::Interrupted | ErrorKind::Closed | ErrorKind::Storage
                if job.began.elapsed() >= time =>
            {
                let message = format!("the read took more than {time:?}");
                Error::new(ErrorKind::LimitExceeded, message, "narrow it, or raise --timeout")
                    .with("timeout_ms", time.as_millis() as i64)
            }
            _ if job.reply.is_abandoned() => busy("the client hung up"),
            _ => error,
        })
    }

    /// Returns once nothing is running or waiting.
    pub(super) async fn finished(&self) {
        drop(self.running.acquire_many(self.bounds.requests as u32).await);
        drop(self.feeds.acquire_many(self.bounds.feeds as u32).await);
    }
}
